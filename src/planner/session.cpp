#include <algorithm>

#include "base/text.h"
#include "planner/foreign_keys.h"
#include "planner/statements.h"

namespace shoal::planner {
namespace {

using sql::Token;

Plan without_snapshot(Action action, catalog::Effects effects = {}) {
  Plan plan{std::move(action), std::move(effects)};
  plan.effects.unshareable = true;
  plan.takes_snapshot = false;
  return plan;
}

std::string mode_sql(const sql::Option& mode) {
  if (mode.name == "transaction_isolation") return "ISOLATION LEVEL " + mode.value.value_or("");
  if (mode.name == "transaction_read_only") return mode.enabled() ? "READ ONLY" : "READ WRITE";
  return mode.enabled() ? "DEFERRABLE" : "NOT DEFERRABLE";
}

// What follows the name in PREPARE or EXECUTE.
struct AfterName {
  std::vector<sql::Span> items;
  sql::Span list;        // With its parentheses.
  std::size_t rest = 0;  // Past the next token.
};

AfterName read_after_name(const Request& request) {
  sql::Lexer lexer = request.lexer();
  while (lexer.next().is(';')) {
  }
  lexer.next();
  Token token = lexer.next();
  AfterName result;
  if (token.is('(')) {
    result.list = {token.begin, sql::read_list(lexer, &result.items).end};
    token = lexer.next();
  }
  result.rest = token.end();
  return result;
}

Plan plan_prepare(const std::string& name, const Request& request) {
  const AfterName rest = read_after_name(request);
  Prepare prepare{name, {}, request.lexer(rest.rest).next().begin};
  for (const sql::Span type : rest.items) prepare.type_sql.push_back(request.text_of(type));
  return {std::move(prepare), {.unshareable = true}};
}

Plan plan_execute(const std::string& name, const Request& request) {
  const AfterName rest = read_after_name(request);
  Plan plan{Execute{name, request.text_of(rest.list), rest.items.size()}, {.unshareable = true}};
  plan.returns_rows = true;
  return plan;
}

Plan returning_rows(Plan plan) {
  plan.returns_rows = true;
  return plan;
}

}  // namespace

Plan plan_set(const sql::SetVariable& set, const Request& request) {
  Set action{{}, set.local, set.to_default};
  if (set.name == "TRANSACTION SNAPSHOT") {
    // Under its own name, it is a snapshot for each shard. With LOCAL, any server refuses it.
    const bool of_each_shard = request.names.has_several_shards() && !set.local;
    action = {{of_each_shard ? set.name : "transaction_snapshot"}, true};
  } else if (!set.modes.empty()) {
    const bool lasting = set.name == "SESSION CHARACTERISTICS";
    action.local |= !lasting;
    for (const sql::Option& mode : set.modes) {
      action.names.push_back((lasting ? "default_" : "") + mode.name);
    }
  } else if (!set.name.empty()) {
    action.names = {set.name};
    action.local |= action.names[0] == "transaction_isolation" ||
                    action.names[0] == "transaction_read_only" ||
                    action.names[0] == "transaction_deferrable";
    if (action.names[0] == "session_authorization") action.names.emplace_back("role");
  }
  const bool local = action.local;
  Plan plan = without_snapshot(std::move(action));
  plan.only_local_settings = local;
  return plan;
}

Plan plan_transaction(const sql::Transaction& transaction) {
  using Verb = TransactionControl::Verb;
  // In the order of sql::Transaction::Kind.
  constexpr std::pair<Verb, const char*> kVerbs[] = {
      {Verb::begin, "BEGIN"},         {Verb::begin, "START TRANSACTION"},
      {Verb::commit, "COMMIT"},       {Verb::rollback, "ROLLBACK"},
      {Verb::savepoint, "SAVEPOINT"}, {Verb::release, "RELEASE"},
      {Verb::rollback_to, "ROLLBACK"}};
  const auto [verb, tag] = kVerbs[static_cast<std::size_t>(transaction.kind)];
  TransactionControl control{verb, tag, transaction.savepoint};
  control.chain = transaction.chain;
  for (const sql::Option& mode : transaction.modes) {
    control.modes += (control.modes.empty() ? "" : ", ") + mode_sql(mode);
    if (mode.name == "transaction_isolation") control.isolation = mode.value.value_or("");
  }
  return without_snapshot(std::move(control));
}

Plan plan_command(const sql::Command& command, const Request& request) {
  using Kind = sql::Command::Kind;
  const catalog::Effects pins{.holds_state = true};
  switch (command.kind) {
    case Kind::prepare:
      return plan_prepare(*command.name, request);
    case Kind::execute:
      return plan_execute(*command.name, request);
    case Kind::deallocate:
      return {Deallocate{command.name}, {.unshareable = true}};
    case Kind::fetch:
      return returning_rows(
          without_snapshot(UseCursor{*command.name, UseCursor::Verb::fetch, command.movement}));
    case Kind::move:
      return without_snapshot(UseCursor{*command.name, UseCursor::Verb::move, command.movement});
    case Kind::close:
      if (!command.name) return without_snapshot(Release{}, pins);
      return without_snapshot(UseCursor{*command.name, UseCursor::Verb::close}, pins);
    case Kind::listen:
      return without_snapshot(Listen{}, pins);
    case Kind::unlisten:
    case Kind::discard_temp:
      return without_snapshot(Release{}, pins);
    case Kind::discard_other:
      return without_snapshot(Release{});
    case Kind::discard_all:
      return without_snapshot(DiscardAll{});
    case Kind::notify:
      return without_snapshot(Routed{{home_route()}}, {.writes = true, .needs_home = true});
    case Kind::show:
      return returning_rows(without_snapshot(Routed{{any_shard_route()}}));
    case Kind::set_constraints:
      return without_snapshot(Set{.local = true,
                                  .names_constraints = !command.constraints.empty(),
                                  .further_sql = key_deferral_sql(command, request.names)});
    case Kind::load:
      throw unsupported("LOAD is not supported",
                        "List the library in session_preload_libraries on every shard.");
    case Kind::unsupported:
      break;
  }
  throw unsupported(*command.name + " is not supported through Shoal",
                    "Connect to each server directly for this.");
}

}  // namespace shoal::planner
