#include "executor/survey.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/oids.h"
#include "executor/enlist.h"
#include "executor/large_text.h"
#include "gather/code.h"

namespace shoal::executor {
namespace {

using gather::Effort;

constexpr std::size_t kLargestInlineCut = 4096;

Error cannot_gather(std::string detail) {
  return unsupported(
             "cannot run this statement across shards",
             "Restrict every sharded table to one shard key value, or simplify the statement.")
      .detail(std::move(detail));
}

// As opposed to one that the statement would meet on one server too.
bool is_about_plan(const Error& error) {
  const std::string_view code = error.sqlstate();
  return code == "0A000" || code == "54011" || (code.starts_with("42") && code != "42501");
}

// A whole row of a table becomes a record, which reads the same.
bool is_same_type(const wire::Field& wanted, const wire::Field& found) {
  return wanted.type == found.type || found.type == oid::kRecord || found.type == oid::kRecordArray;
}

struct Bound {
  std::string sql;
  std::vector<Oid> types;
};

class Surveyor {
 public:
  Surveyor(Context& context, const Portal& portal, transaction::Participant& home)
      : context_(context), portal_(portal), home_(home), original_(portal.statement->description) {}

  Task<std::shared_ptr<Survey>> run(bool may_merge) {
    if (home_.begun) home_.connection->send_quietly("SAVEPOINT shoal_survey");
    for (auto effort = Effort::everything;;
         effort = static_cast<Effort>(static_cast<int>(effort) + 1)) {
      co_await make_plan(effort);
      auto failure = co_await failure_of(examine(may_merge));
      if (!failure) break;
      for (const char field : {'P', 'p', 'q'}) failure->erase(field);
      if (failure->sqlstate() == "42501" && !survey_->plan.checks.empty())
        co_await refuse_replaced_view(failure->what());
      if (!is_about_plan(*failure)) throw std::move(*failure);
      if (effort == Effort::columns) {
        throw failure->sqlstate() == "0A000" && !failure->get('H').empty()
            ? std::move(*failure)
            : cannot_gather(failure->what());
      }
      co_await recover();
    }
    if (home_.begun) co_await home_.connection->query("RELEASE shoal_survey");
    survey_->merge_id = context_.participants().cluster().unique_number();
    survey_->input_id = context_.participants().cluster().unique_number();
    co_return std::move(survey_);
  }

 private:
  Task<> recover() {
    co_await home_.connection->settle(std::chrono::seconds(1));
    if (home_.begun) co_await transaction::run_on({&home_}, "ROLLBACK TO shoal_survey");
  }

  // EXPLAIN raises the error of one server, if the statement as written lacks a right too.
  Task<> refuse_replaced_view(std::string denial) {
    co_await recover();
    const Bound explain{"EXPLAIN " + portal_.statement->sql, original_->parameters};
    co_await rows_of(explain);
    throw unsupported("cannot run a view across shards with its owner's rights",
                      "Grant the role SELECT on the whole view and on the tables that it reads, "
                      "or restrict the view to one shard key value.")
        .detail("With the view replaced by its definition: " + denial + ".");
  }

  // Parameters after the client's are NULL.
  Task<Rows> rows_of(const Bound& query) {
    std::vector<Value> values = portal_.bind.values;
    values.resize(query.types.size());
    send_request(*home_.connection, portal_.catalog(), {{query.sql, query.types}, values},
                 context_.client);
    co_return (co_await home_.connection->result()).rows;
  }

  Task<> make_plan(Effort effort) {
    survey_ = std::make_shared<Survey>();
    planner::Context planning = context_.statements.scope()->context();
    planning.catalog = portal_.statement->catalog;
    const auto work = [&] {
      survey_->plan = gather::plan(portal_.statement->sql, planning, effort);
      gather::check_code(survey_->plan, portal_.plan().effects, *planning.catalog);
    };
    if (portal_.statement->sql.size() > kLargestInlineCut) {
      co_await offload_parsing(context_.borrower.signal.loop(), portal_.statement->sql, work);
    } else {
      work();
    }
  }

  Task<> examine(bool may_merge) {
    const gather::Plan& plan = survey_->plan;
    for (const std::string& check : plan.checks) co_await home_.connection->query(check);
    for (const gather::Input& input : plan.inputs) {
      Bound bound = input.step ? bind(input.step->sql, input.step->split)
                               : Bound{input.sql, original_->parameters};
      survey_->step_sql.push_back(input.step ? bound.sql : "");
      const Description description = co_await describe(bound.sql, bound.types);
      ShippedColumns& columns = survey_->inputs.emplace_back();
      if (plan.ends_in_write && &input == &plan.inputs.back()) {
        check_result(description);
      } else if (!description.rows.empty()) {
        for (const wire::Field& field : wire::read_fields(description.rows)) {
          columns.push_back(
              {std::string(field.name), field.type, static_cast<std::int32_t>(field.modifier)});
        }
        if (may_merge && find_orders()) co_return;
        if (input.step && input.step->shape) bound = bind(*input.step->shape);
        co_await find_shipping(bound, columns);
        if (!plan.checks.empty() && !input.step) {
          // A right that the role lacks is to show here, where it can be traced to a view.
          bound.sql = "SELECT * FROM (" + bound.sql + ") AS input LIMIT 0";
          co_await rows_of(bound);
        }
      }
    }
    find_orders();
    survey_->is_complete = true;
    if (plan.ends_in_write) co_return;
    Bound finish = bind(plan.finish);
    check_result(co_await describe(finish.sql, finish.types));
    survey_->finish_sql = std::move(finish.sql);
  }

  // Gives each input that the text reads its parameters, in the inputs' order.
  Bound bind(const gather::Template& text, std::optional<std::size_t> last = {}) const {
    Bound bound{"", original_->parameters};
    std::map<std::size_t, std::size_t> firsts;
    const auto add = [&](std::size_t input) {
      firsts[input] = bound.types.size();
      for (const ShippedColumn& column : survey_->inputs.at(input))
        bound.types.push_back(column.parameter_type());
    };
    for (const std::size_t input : text.inputs()) {
      if (input != last) add(input);
    }
    if (last) add(*last);
    if (bound.types.size() + survey_->plan.links.size() > kMaxParameters) {
      throw Error("54000", "cannot gather more than 65535 columns and parameters");
    }
    bound.sql = text.fill(
        [&](std::size_t input) { return select_shipped(survey_->inputs[input], firsts[input]); });
    return bound;
  }

  void check_result(const Description& found) const {
    if (original_->rows.empty() && found.rows.empty()) return;
    if (!std::ranges::equal(wire::read_fields(original_->rows), wire::read_fields(found.rows),
                            is_same_type)) {
      throw cannot_gather("Its columns would have other types.");
    }
  }

  Task<Description> describe(std::string_view sql, std::span<const Oid> types) {
    return context_.statements.ask_shard(home_.connection->shard(), portal_.catalog(),
                                         {sql, types});
  }

  OidTranslator oids(OidTranslator::Direction direction) const {
    return {portal_.catalog(), home_.connection->shard(), direction};
  }

  bool find_orders() {
    if (!survey_->plan.merge) return false;
    const bool same_bytes =
        context_.transaction.profile()->get("client_encoding") == portal_.catalog().encoding;
    std::vector<types::Order> orders;
    for (const gather::SortKey& key : survey_->plan.merge->keys) {
      const ShippedColumn& column = survey_->inputs.front().at(key.column);
      orders.push_back(types::order_of(column.type, column.sorts_by_bytes && same_bytes));
      if (orders.back() == nullptr) return false;
    }
    survey_->orders = std::move(orders);
    return true;
  }

  // The join never runs the input. It only lends its columns' collations to a row of NULLs.
  Task<> find_shipping(const Bound& input, ShippedColumns& columns) {
    if (columns.empty()) throw cannot_gather("A part of it has no columns.");
    std::vector<Oid> types;
    std::vector<std::int32_t> modifiers;
    std::vector<std::string> names, collations, declared;
    for (const ShippedColumn& column : columns) {
      types.push_back(oids(OidTranslator::Direction::from_home).type(column.type));
      modifiers.push_back(column.modifier);
      names.push_back(fmt::format("c{}", names.size()));
      collations.push_back(
          fmt::format("pg_catalog.pg_collation_for({}::pg_catalog.text)", names.back()));
      declared.push_back(fmt::format("pg_catalog.pg_typeof({})", names.back()));
    }
    Bound query{"", input.types};
    query.sql = fmt::format(
        "SELECT shipping.* FROM (SELECT) AS one LEFT JOIN ({}) AS input ({}) ON false, "
        "shoal.shipping_of('{{{}}}', '{{{}}}', ARRAY[{}], ARRAY[{}]) AS shipping",
        input.sql, fmt::join(names, ", "), fmt::join(types, ","), fmt::join(modifiers, ","),
        fmt::join(declared, ", "), fmt::join(collations, ", "));
    const Rows rows = co_await rows_of(query);
    for (std::size_t i = 0; i < columns.size(); ++i) read_shipping(rows.at(i), columns[i]);
  }

  void read_shipping(const Row& row, ShippedColumn& column) const {
    column.type_sql = row.at(0).value_or("");
    if (row.at(1) == "t")
      throw cannot_gather("Values of type " + column.type_sql + " cannot be sent between shards.");
    column.domain = row.at(2).value_or("");
    column.array_type = oids(OidTranslator::Direction::to_home)
                            .type(static_cast<Oid>(std::stoul(row.at(3).value_or("0"))));
    column.collation = row.at(4).value_or("");
    column.sorts_by_bytes = row.at(5) == "t";
    if (const auto& setting = row.at(6)) {
      throw unsupported(
          fmt::format("cannot send values of type {} between shards exactly", column.type_sql),
          fmt::format("Reset {}.", *setting));
    }
    if (const auto& schema = row.at(7)) {
      throw unsupported(
          fmt::format("cannot send values of type {} between shards without naming it",
                      column.domain.empty() ? column.type_sql : column.domain),
          fmt::format("Grant the role USAGE on schema {}.", *schema));
    }
  }

  Context& context_;
  const Portal& portal_;
  transaction::Participant& home_;
  std::shared_ptr<const Description> original_;
  std::shared_ptr<Survey> survey_;
};

}  // namespace

Task<std::shared_ptr<Survey>> survey(Context& context, const Portal& portal, bool may_merge) {
  std::shared_ptr<Survey> known = portal.statement->survey;
  if (known && (may_merge || known->is_complete)) co_return known;
  const transaction::Group home = co_await enlist(context, portal, {finisher_of(context, portal)});
  known = co_await Surveyor(context, portal, *home.front()).run(may_merge);
  co_return portal.statement->survey = known;
}

void plan_without_statistics(Context& context, transaction::Participant& member,
                             const Survey& survey) {
  backend::Settings off{{"jit", "off"}};
  // A function would keep the plans that it made meanwhile.
  if (!survey.plan.runs_user_code) off["enable_nestloop"] = "off";
  backend::Settings before;
  const backend::Settings& session = context.transaction.profile()->settings;
  for (const auto& [name, value] : off)
    before[name] = session.contains(name) ? session.at(name) : std::nullopt;
  member.connection->send_quietly(backend::set_config_sql(off, true));
  member.connection->send_quietly_afterwards(backend::set_config_sql(before, true));
}

std::uint64_t prepared_id(const Survey& survey, const Portal& portal, std::uint64_t id) {
  // The client's unnamed statement would be planned for its values each time.
  const bool keeps_plan =
      portal.bind.values.empty() || portal.named_statement || portal.plan().generic_plan_is_safe;
  return survey.has_run && keeps_plan && !portal.plan().reads_clock_when_parsed ? id : 0;
}

}  // namespace shoal::executor
