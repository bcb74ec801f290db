#include "executor/statements.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "executor/oids.h"
#include "executor/parsed_times.h"
#include "planner/passwords.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;

constexpr std::size_t kMostStatements = 100'000;
constexpr std::size_t kMostStatementBytes = 256 << 20;

// Whether the plan is the same whatever tables and functions there are. This spares a migration
// from loading the catalog after each of its statements.
bool ignores_catalog(const Planned& planned) {
  if (const auto* ddl = std::get_if<planner::Broadcast>(&planned.plan.action)) {
    return ddl->changes_catalog && !ddl->needs_fresh_catalog;
  }
  if (const auto* set = std::get_if<planner::Set>(&planned.plan.action))
    return !set->names_constraints;
  return is_any<planner::Empty, planner::TransactionControl>(planned.plan);
}

bool same_columns(std::string_view before, std::string_view after) {
  if (before.empty() || after.empty()) return before == after;
  return std::ranges::equal(wire::read_fields(before), wire::read_fields(after),
                            [](const wire::Field& a, const wire::Field& b) {
                              return a.name == b.name && a.type == b.type &&
                                     a.modifier == b.modifier;
                            });
}

Task<Description> read_description(backend::Connection& connection, const OidTranslator& oids) {
  Description description;
  while (connection.busy()) {
    const auto message = co_await connection.next();
    if (message.type() == kParameterDescription) {
      wire::Reader reader(message.body());
      for (const Oid type : wire::read_types(reader))
        description.parameters.push_back(oids.type(type));
    } else if (message.type() == kRowDescription) {
      auto fields = wire::read_fields(message.body());
      for (auto& field : fields) {
        field.table = oids.relation(field.table);
        field.type = oids.type(field.type);
      }
      description.rows = wire::fields_body(fields);
    }
  }
  co_return description;
}

}  // namespace

Error in_failed_transaction() {
  return {"25P02",
          "current transaction is aborted, commands ignored until end of transaction block"};
}

Error cannot_be_run(std::string_view portal) {
  return {"55000", fmt::format("portal \"{}\" cannot be run", portal)};
}

void check_count(const wire::Bind& bind, std::size_t required) {
  if (bind.values.size() == required) return;
  throw Error(
      "08P01",
      fmt::format("bind message supplies {} parameters, but prepared statement \"{}\" requires {}",
                  bind.values.size(), bind.statement, required));
}

void check_runnable(const planner::Plan& plan, const transaction::Transaction& transaction) {
  if (!transaction.failed() || is_any<planner::Empty>(plan)) return;
  using Verb = planner::TransactionControl::Verb;
  const auto* control = std::get_if<planner::TransactionControl>(&plan.action);
  if (control == nullptr || (control->verb != Verb::commit && control->verb != Verb::rollback &&
                             control->verb != Verb::rollback_to)) {
    throw in_failed_transaction();
  }
}

std::shared_ptr<Scope> Statements::scope() {
  auto& participants = transaction_.participants();
  const auto& broken = transaction_.orphans().keys;
  const catalog::Snapshot wary =
      broken.empty() ? nullptr : cache_.distrusting(participants.catalog(), broken);
  const auto& catalog = wary ? wary : participants.catalog();
  const auto& profile = transaction_.profile();
  const auto& temporary = transaction_.temporary_relations();
  if (scope_profile_ != profile) {
    if (!scope_profile_ || scope_profile_->environment != profile->environment) {
      shared_scope_.reset();
      own_scope_.reset();
    }
    scope_profile_ = profile;
  }
  if (temporary.empty() && catalog == participants.cluster().catalog()) {
    own_scope_.reset();
    auto scope = shared_scope_.lock();
    if (!scope || scope->context().catalog != catalog)
      shared_scope_ = scope = cache_.scope_for(*profile);
    return scope;
  }
  if (!own_scope_ || own_scope_->context().catalog != catalog ||
      own_scope_->context().temporary_relations != temporary) {
    auto context = planning_context(catalog, *profile);
    context.temporary_relations = temporary;
    own_scope_ = std::make_shared<Scope>(participants.cluster(), std::move(context));
  }
  return own_scope_;
}

Task<PlannedPtr> Statements::plan(std::string_view sql, std::span<const Oid> types) {
  for (;;) {
    const auto current = scope();
    auto& change = transaction_.catalog_change();
    const bool stale = (change.stale() || change.owes_triggers()) && !transaction_.failed();
    auto planned = current->find(sql, types);
    std::optional<Error> failure;
    try {
      if (!planned) planned = co_await current->plan(sql, types);
    } catch (Error& error) {
      failure = std::move(error);
    }
    if (planned && (!stale || ignores_catalog(*planned) ||
                    (!change.stale() && is_any<planner::Administer>(planned->plan)))) {
      check_runnable(planned->plan, transaction_);
      co_return planned;
    }
    if (failure && failure->sqlstate() == "42601") co_await explain_syntax_error(sql, *failure);
    if (transaction_.failed()) throw in_failed_transaction();
    if (!stale) throw std::move(*failure);
    co_await change.refresh();
  }
}

Task<std::vector<std::string_view>> Statements::split(std::string_view text) {
  const auto current = scope();
  std::optional<Error> failure;
  try {
    co_return co_await current->split(text);
  } catch (Error& error) {
    failure = std::move(error);
  }
  if (failure->sqlstate() == "42601") co_await explain_syntax_error(text, *failure);
  throw std::move(*failure);
}

// Always throws. A server words the error exactly, or shows that its grammar is the newer one.
Task<> Statements::explain_syntax_error(std::string_view sql, Error ours) {
  // A server would log the text with its error, and the token that the error quotes may be one.
  if (planner::may_hold_passwords(sql)) {
    const std::string message = ours.what();
    throw std::move(ours.set('M', message.substr(0, message.find(" at or near"))));
  }
  if (transaction_.failed()) throw std::move(ours);
  const auto catalog = transaction_.participants().catalog();
  co_await ask_shard(transaction_.participants().home_or_stand_in(), *catalog, {sql});
  throw unsupported("the statement's syntax is newer than Shoal's parser", "Use older syntax.")
      .detail(ours.what());
}

Task<Description> Statements::ask_shard(ShardId shard, const catalog::Catalog& catalog,
                                        backend::Statement statement) {
  const bool borrowed_for_this = transaction_.untouched();
  backend::Connection& connection = *(co_await transaction_.participants().join(shard))->connection;
  const OidTranslator from_home(catalog, shard, OidTranslator::Direction::from_home);
  std::vector<Oid> types(statement.types.begin(), statement.types.end());
  for (Oid& type : types) type = from_home.type(type);
  connection.send_parse({statement.sql, types});
  connection.send_describe_statement(0);
  connection.sync();
  const OidTranslator oids(catalog, shard, OidTranslator::Direction::to_home);
  auto description = co_await read_description(connection, oids);
  // The client may think for a long time before it binds.
  if (borrowed_for_this) transaction_.participants().release();
  co_return description;
}

Task<> Statements::describe(Planned& planned) {
  using namespace planner;
  const auto& plan = planned.plan;
  Description description{planned.types};
  if (const auto* execute = std::get_if<Execute>(&plan.action)) {
    const auto target = named_.find(execute->name);
    if (target != named_.end()) description.rows = target->second.description->rows;
  } else if (const auto* use = std::get_if<UseCursor>(&plan.action)) {
    const Cursor* cursor = cursors.find(use->name);
    if (use->verb == UseCursor::Verb::fetch && cursor != nullptr && cursor->description) {
      description.rows = cursor->description->rows;
    } else if (use->verb == UseCursor::Verb::fetch || use->verb == UseCursor::Verb::current_of) {
      description = co_await ask_shard(cursors.shard_of(use->name), *planned.catalog,
                                       {planned.sql, planned.types});
    }
  } else if (planned.description) {
    co_return;
  } else if (is_any<Routed, Insert, Administer, DeclareCursor, Broadcast, Explain, CreateAs,
                    Refresh>(plan) &&
             !planner::defines_password(planned.sql)) {
    // Parsing a query takes a snapshot.
    if (plan.takes_snapshot && transaction_.needs_cut()) co_await transaction_.take_cut();
    const bool needs_home = !is_any<Routed, Insert>(plan) || plan.effects.needs_home;
    description =
        co_await ask_shard(needs_home ? kHomeShard : transaction_.participants().home_or_stand_in(),
                           *planned.catalog, {planned.sql, planned.types});
  }
  planned.description = std::make_shared<Description>(std::move(description));
}

bool Statements::is_valid(const ClientStatement& statement) {
  const Planned& planned = *statement.planned;
  return planned.scope == scope()->id() && !transaction_.catalog_change().stale() &&
         (!statement.description || statement.description == planned.description);
}

Task<> Statements::revalidate(ClientStatement& statement) {
  const Planned& old = *statement.planned;
  const auto told = statement.description;
  const auto& types = told ? told->parameters : old.types;
  auto planned = co_await plan(old.sql, types);
  const auto when_parsed = statement.when_parsed;
  const bool pins_times = when_parsed && !reads_times_alike(*when_parsed, *transaction_.profile());
  if (pins_times && is_any<planner::Routed, planner::Insert>(planned->plan)) {
    const auto current = scope();
    planned = co_await plan(
        co_await pin_parsed_times(transaction_, old, types, current->context(), *when_parsed),
        types);
  }
  if (told) {
    co_await describe(*planned);
    if (!is_any<planner::Execute, planner::UseCursor>(planned->plan) &&
        !same_columns(told->rows, planned->description->rows)) {
      // Drivers look for this routine's name, and prepare the statement again.
      throw std::move(Error("0A000", "cached plan must not change result type")
                          .set('R', "RevalidateCachedQuery"));
    }
    statement.description = planned->description;
  }
  statement.planned = std::move(planned);
  if (pins_times) statement.when_parsed = nullptr;
}

ClientStatement& Statements::add(std::string_view name, ClientStatement statement) {
  if (name.empty()) return unnamed_ = std::move(statement);
  if (named_.size() >= kMostStatements) {
    throw Error("54000",
                fmt::format("cannot keep more than {} prepared statements", kMostStatements))
        .hint("Deallocate those that are no longer needed.");
  }
  const Description& description = *statement.description;
  statement.counted_bytes = statement.planned->sql.size() + description.rows.size() +
                            sizeof(Oid) * description.parameters.size();
  if (named_bytes_ + statement.counted_bytes > kMostStatementBytes) {
    throw Error("54000", fmt::format("cannot keep more than {} MB of prepared statements",
                                     kMostStatementBytes >> 20))
        .hint("Deallocate those that are no longer needed, or pass long values as parameters.");
  }
  statement.when_parsed = transaction_.profile();
  const auto [entry, added] = named_.emplace(significant_part(name), std::move(statement));
  if (!added) throw Error("42P05", fmt::format("prepared statement \"{}\" already exists", name));
  named_bytes_ += entry->second.counted_bytes;
  return entry->second;
}

ClientStatement& Statements::find(std::string_view name) {
  if (name.empty()) {
    if (!unnamed_.planned) throw Error("26000", "unnamed prepared statement does not exist");
    return unnamed_;
  }
  const auto found = named_.find(significant_part(name));
  if (found == named_.end()) {
    throw Error("26000", fmt::format("prepared statement \"{}\" does not exist", name));
  }
  return found->second;
}

void Statements::remove(std::string_view name) {
  if (name.empty()) {
    unnamed_ = {};
  } else if (const auto found = named_.find(significant_part(name)); found != named_.end()) {
    named_bytes_ -= found->second.counted_bytes;
    named_.erase(found);
  }
}

void Statements::remove_named() {
  named_.clear();
  named_bytes_ = 0;
}

}  // namespace shoal::executor
