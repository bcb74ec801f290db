#include "planner/routed_call.h"

#include "planner/analyzer.h"
#include "planner/refusal.h"

namespace shoal::planner {
namespace {

// Argument types are not known, so all the overloads that fit a call must agree.
struct CallRoute {
  const catalog::Relation* key_table = nullptr;
  const sql::Expr* argument = nullptr;
  bool fits = false;
  bool undeclared = false;
  bool moves_rows = false;
  std::string obstacle;
};

CallRoute route_of(const sql::Expr& call, const catalog::Function& function) {
  CallRoute route;
  for (const catalog::Routine& routine : function.routines) {
    const auto arguments = routine.arguments_in(call);
    route.fits |= arguments.has_value();
    if (!arguments || !routine.uses_sharded) continue;
    if (!routine.key_table) return {.fits = true, .undeclared = true};
    const sql::Expr* argument = (*arguments)[routine.key_parameter];
    if (route.key_table != nullptr &&
        (argument != route.argument || routine.key_table->keyspace != route.key_table->keyspace)) {
      route.obstacle =
          "Several functions of this name fit the call, and they are routed differently.";
    }
    if (argument == nullptr) route.obstacle = "The call leaves out the argument that routes it.";
    if (!routine.stray.empty()) route.obstacle = routine.stray;
    route.key_table = routine.key_table.get();
    route.argument = argument;
    route.moves_rows |= routine.moves_rows;
  }
  return route;
}

}  // namespace

catalog::Effects effects_of_call(std::string_view name, const catalog::Function& function,
                                 const sql::Expr* call, Footprint& footprint) {
  catalog::Effects effects = function.effects;
  if (call == nullptr || (!effects.uses_sharded && !effects.dynamic_sql)) return effects;
  CallRoute route = route_of(*call, function);
  const std::string cannot_run = "cannot run function " + std::string(name);
  if (route.undeclared && effects.uses_sharded) {
    footprint.refuse(
        unsupported(cannot_run + ", which uses sharded tables",
                    "If it works on the rows of one shard key, name that argument with "
                    "shoal.route_function. Otherwise send its statements one by one."));
  }
  if (!route.fits || route.undeclared || (route.key_table == nullptr && effects.dynamic_sql))
    return effects;
  effects.sends_errands |= std::exchange(effects.dynamic_sql, false);
  effects.uses_sharded = false;
  if (route.key_table == nullptr) return effects;
  effects.fires_once = route.moves_rows;
  std::string hint = "Let it find sharded rows only by equality with that argument.";
  if (effects.runs_at_home() || effects.writes_reference) {
    if (!effects.home_hint.empty()) hint = effects.home_hint;
    route.obstacle = "It also does what only the home shard can, such as using an unsharded table.";
  }
  if (!route.obstacle.empty()) {
    footprint.refuse(
        unsupported(cannot_run + " on the shard of its argument", hint).detail(route.obstacle));
  }
  effects.calls_routed = footprint.effects.calls_routed = footprint.effects.uses_sharded = true;
  return effects;
}

// A call counts as a subquery of a table whose key equals the argument.
void Analyzer::place_call(const sql::Expr& call, const catalog::Function& function,
                          const Scope& scope) {
  if (!footprint().effects.calls_routed) return;
  const CallRoute route = route_of(call, function);
  if (route.argument == nullptr) return;
  const Field* field = column(*route.argument, scope);
  const std::optional<Group> group = field == nullptr ? std::nullopt : facts_.group_of(field->var);
  if (group && facts_.keyspace(*group) == route.key_table->keyspace) {
    volatile_calls_by_row_ += function.volatility == 'v' ? 1 : 0;
    return;
  }
  const bool is_listed = field != nullptr && facts_[field->var].constant;
  const TermId keys = facts_.column(is_listed ? field->var : computed(*route.argument));
  facts_[stored_table({route.key_table}, false).fields.list[0].var].terms.push_back(keys);
  obstruct("a call of function " + call.text);
}

}  // namespace shoal::planner
