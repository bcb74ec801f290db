#include "executor/fetch.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/oids.h"
#include "executor/cut.h"
#include "executor/enlist.h"
#include "executor/fan_out.h"
#include "executor/large_text.h"
#include "executor/moving_keys.h"
#include "executor/residency.h"
#include "executor/turns.h"
#include "planner/route.h"

namespace shoal::executor {
namespace {

// Where each reading's columns lie in the rows of a UNION ALL of them. Readings share the slots of
// each type, and a first column says whose row it is.
class Layout {
 public:
  Layout(const Survey& survey, const std::vector<Reading>& readings, Parameters parameters)
      : readings_(readings), parameters_(std::move(parameters)) {
    for (const Reading& reading : readings) {
      std::vector<std::size_t>& columns = columns_.emplace_back(slots_.size(), kUnused);
      for (std::size_t i = 0; i < reading.columns.size(); ++i) {
        const ShippedColumn& column = survey.inputs[reading.input][reading.columns[i]];
        std::size_t slot = 0;
        while (slot < slots_.size() &&
               (columns[slot] != kUnused || slots_[slot]->type != column.type))
          ++slot;
        if (slot == slots_.size()) {
          slots_.push_back(&column);
          columns.push_back(kUnused);
        }
        columns[slot] = i;
      }
    }
    if (is_tagged()) formats_.push_back(1);
    for (const ShippedColumn* slot : slots_) {
      formats_.push_back(slot->as_text() ? 0 : 1);
      if (is_tagged() && !nulls_.contains(slot->type)) nulls_[slot->type] = null_of(*slot);
    }
  }

  const Parameters& parameters() const { return parameters_; }
  wire::Formats formats() const { return formats_; }

  std::string sql(const std::vector<std::size_t>& readings) const {
    if (!is_tagged() && std::ranges::none_of(slots_, is_xml)) return readings_.front().sql;
    std::vector<std::string> arms;
    arms.reserve(readings.size());
    for (const std::size_t reading : readings) arms.push_back(arm(reading));
    return fmt::format("{}", fmt::join(arms, " UNION ALL "));
  }

  // Returns the bytes that it has kept.
  std::size_t take(std::string_view row, std::vector<Fetched>& to) const {
    row.remove_prefix(2);
    const std::size_t reading = is_tagged() ? load_big<std::uint32_t>(&pop_value(row)[4]) : 0;
    std::size_t size = 0;
    for (const std::size_t column : columns_.at(reading)) {
      const std::string_view value = pop_value(row);
      if (column == kUnused) continue;
      to[reading][column].add(value);
      size += value.size();
    }
    return size;
  }

 private:
  static constexpr std::size_t kUnused = SIZE_MAX;

  bool is_tagged() const { return readings_.size() > 1; }
  // Its output functions drop the declaration, which a cast to text keeps.
  static bool is_xml(const ShippedColumn* slot) { return slot->type == oid::kXml; }

  // The role may have no right to the schema of a user's type, which a parameter need not name.
  std::string null_of(const ShippedColumn& slot) {
    if (slot.type < oid::kFirstUserOid) return "NULL::" + slot.type_sql;
    return fmt::format("${}", parameters_.add_null(slot.type) + 1);
  }

  std::string arm(std::size_t reading) const {
    const std::vector<std::size_t>& columns = columns_[reading];
    std::vector<std::string> values;
    if (is_tagged()) values.push_back(std::to_string(reading));
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
      const bool used = slot < columns.size() && columns[slot] != kUnused;
      values.push_back(used ? fmt::format("c{}", columns[slot]) : nulls_.at(slots_[slot]->type));
      if (is_xml(slots_[slot])) values.back() += "::pg_catalog.text";
    }
    // Only a CTE can hold a write.
    return fmt::format(
        fmt::runtime(is_tagged() ? "SELECT {0} FROM ({1}) AS reading ({2})"
                                 : "WITH reading ({2}) AS ({1}) SELECT {0} FROM reading"),
        fmt::join(values, ", "), readings_[reading].sql,
        gather::column_list(readings_[reading].columns.size()));
  }

  const std::vector<Reading>& readings_;
  Parameters parameters_;
  std::vector<const ShippedColumn*> slots_;
  std::map<Oid, std::string> nulls_;
  std::vector<std::vector<std::size_t>> columns_;  // By reading and slot.
  std::vector<std::uint16_t> formats_;
};

Error too_much(std::string_view limit) {
  return Error("54000", fmt::format("cannot gather more rows from the shards than fit in {} ({})",
                                    backend::kGatherLimit, limit))
      .hint(
          "Leave more to the shards: filter the tables, join and group by their shard keys, or "
          "replicate the small ones. EXPLAIN shows what is gathered.");
}

}  // namespace

Reading whole_reading(const Survey& survey, std::size_t input, std::string sql) {
  Reading reading{input, std::vector<std::size_t>(survey.inputs[input].size()), std::move(sql)};
  std::iota(reading.columns.begin(), reading.columns.end(), 0);
  return reading;
}

Task<std::vector<Fetched>> fetch(Context& context, const Portal& portal, const Survey& survey,
                                 const std::vector<Reading>& readings, const Parameters& parameters,
                                 std::uint64_t prepared_id) {
  std::map<ShardId, std::vector<std::size_t>> by_shard;
  std::vector<Fetched> fetched(readings.size());
  for (std::size_t i = 0; i < readings.size(); ++i) {
    const std::size_t input = readings[i].input;
    const auto& only = readings[i].shard;
    if (portal.catalog().has_gates && !only)
      co_await enter_gates(context, portal, *survey.plan.inputs[input].route);
    const gather::Input& planned = survey.plan.inputs[input];
    ShardSet shards = only ? ShardSet{*only} : planned.route->shards(portal.bind.values);
    if (!planned.sharded && !planned.step && !readings[i].locks && shards == ShardSet{kHomeShard})
      shards = {finisher_of(context, portal)};
    for (const ShardId shard : shards) by_shard[shard].push_back(i);
    for (const std::size_t column : readings[i].columns)
      fetched[i].emplace_back(survey.inputs[input][column]);
  }
  if (by_shard.empty()) co_return fetched;
  const bool writes = readings.front().writes;
  const bool in_turn = writes || std::ranges::any_of(readings, &Reading::locks);
  const bool ships_geo_rows =
      portal.plan().effects.uses_geo && parameters.values().size() > portal.bind.values.size();
  // A shard's portal must outlast the answers of those before it, and its settings a second Bind.
  if (by_shard.size() > 1 && (in_turn || ships_geo_rows)) context.transaction.open_implicit();
  ShardSet shards;
  for (const auto& [shard, own] : by_shard) shards.push_back(shard);
  const transaction::Group group = co_await enlist(context, portal, std::move(shards));
  if (ships_geo_rows) {
    for (transaction::Participant* member : group) forbid_spills(context, portal, *member);
  }

  const Layout layout(survey, readings, parameters);
  const backend::ProfilePtr profile = context.transaction.profile();
  // A step is read shard by shard, and its rows add up. Other readings replace the ones before.
  std::size_t own_size = 0;
  std::size_t& size =
      readings.front().shard || writes ? context.running.bytes_from_steps : own_size;
  Request request{{{}, layout.parameters().types(), prepared_id},
                  layout.parameters().values(),
                  layout.formats()};
  std::map<ShardId, std::string> texts;
  for (transaction::Participant* member : group) {
    const ShardId shard = member->connection->shard();
    const std::string& sql = texts[shard] = layout.sql(by_shard[shard]);
    if (is_large(sql)) co_await edit_ahead(context, {member}, sql);
  }
  const Binder bind = [&](backend::Connection& connection) {
    request.statement.sql = texts.at(connection.shard());
    if (!send_binding(connection, portal.catalog(), request)) context.client.acknowledge_parse();
  };
  const Turns::Listener hear = [&](std::size_t, const wire::Message& message) {
    if (message.type() == wire::from_server::kNotice) context.client.forward(message.whole);
    if (message.type() != wire::from_server::kDataRow) return;
    size += layout.take(message.body(), fetched);
    if (size > profile->router.gather_limit) throw too_much(profile->get(backend::kGatherLimit));
  };
  const bool binds_first = !writes && !std::ranges::all_of(readings, &Reading::is_guess);
  Turns turns(context, group, [&](std::size_t member) {
    if (!binds_first) bind(*group[member]->connection);
    send_bound(*group[member]->connection, portal.catalog(), request);
  });
  if (binds_first) co_await bind_at_one_cut(context, group, "", bind);
  if (writes) co_await turns.line_up(hear);
  for (std::size_t member = 0; member < group.size(); ++member) {
    co_await turns.begin(member);
    if (!in_turn && member + 1 < group.size()) continue;
    const transaction::Group running = in_turn ? transaction::Group{group[member]} : group;
    for (FanOut answers(running, portal.catalog()); answers.busy();) {
      if (const auto answer = answers.poll()) {
        hear(answer->member, answer->message);
        if (context.client.congested()) co_await context.client.drain();
      } else {
        co_await answers.more();
      }
    }
    turns.end(member);
  }
  co_return fetched;
}

}  // namespace shoal::executor
