#include "planner/footprint.h"

#include <algorithm>

#include "base/text.h"
#include "planner/refusal.h"
#include "planner/routed_call.h"

namespace shoal::planner {
namespace {

using catalog::Distribution;
using catalog::Effects;
using sql::ExprKind;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool has_tables(const catalog::Catalog& catalog, Distribution distribution) {
  return std::ranges::any_of(catalog.schemas, [distribution](const auto& schema) {
    return std::ranges::any_of(schema.second.relations, [distribution](const auto& relation) {
      return relation.second.distribution == distribution;
    });
  });
}

// Leaves out of `all` what a write need not be on the home shard for. Defaults are judged where a
// statement uses them, and an errand takes a cascade to a home table there. Says whether a
// default reads the state of sequences.
bool narrow_need_of_home(Effects& all, const catalog::Relation& table, unsigned events,
                         const catalog::Catalog& catalog) {
  bool default_reads_state = false;
  all.needs_home = all.writes_reference = all.reads_sequence_state = false;
  all.home_hint.clear();
  for (const std::string& sql : table.write_code) {
    if (!table.code.runs(sql, events)) continue;
    const Effects code = catalog::effects_of_code(sql, catalog);
    const bool is_at_home = std::ranges::count(table.code.at_home, sql) > 0;
    if (is_at_home && !code.outlasts_errand()) continue;
    all.writes_reference |= code.writes_reference;
    if (std::ranges::count(table.columns, sql, &catalog::Column::default_sql) > 0) {
      default_reads_state |= code.reads_sequence_state;
    } else if (is_at_home ? code.runs_at_home() : code.needs_home) {
      all.needs_home = true;
      if (all.home_hint.empty()) all.home_hint = code.home_hint;
    } else {
      all.recalls_ids |= code.reads_sequence_state;
    }
  }
  return default_reads_state;
}

const sql::Expr& without_casts(const sql::Expr& expr) {
  const bool to_text = expr.kind == ExprKind::cast && !expr.has_modifier &&
                       (expr.text == "text" || expr.text == "varchar");
  return to_text ? without_casts(expr.args[0]) : expr;
}

}  // namespace

bool default_needs_home(const catalog::Column& column, const catalog::Catalog& catalog) {
  if (column.uses_sequence || column.default_sql.find('(') == std::string::npos)
    return column.uses_sequence;
  const Effects effects = catalog::effects_of_code(column.default_sql, catalog);
  return effects.runs_at_home() || effects.draws;
}

bool has_sharded_tables(const catalog::Catalog& catalog) {
  return has_tables(catalog, Distribution::sharded);
}

bool note_administration(std::string_view name, Footprint& footprint) {
  if (!is_one_of(name, {"distribute",
                        "replicate",
                        "add_shard",
                        "route_function",
                        "create_index",
                        "drop_index",
                        "scope_foreign_key",
                        "create_keyspace",
                        "assign",
                        "rebalance",
                        "drain_shard",
                        "remove_shard",
                        "move_key",
                        "split",
                        "merge",
                        "auto_split",
                        "undistribute",
                        "revert",
                        "cleanup",
                        "alter_shard",
                        "unpin_key",
                        "create_copy",
                        "verify_copy",
                        "salt",
                        "unsalt",
                        "add_replica",
                        "remove_replica",
                        "accept_lost_commits"}))
    return false;
  footprint.administers = footprint.effects.writes = footprint.effects.unshareable = true;
  footprint.adds_shard |=
      is_one_of(name, {"add_shard", "remove_shard", "add_replica", "accept_lost_commits"});
  return true;
}

void Footprint::needs_home(std::string message, std::string hint) {
  effects.needs_home = true;
  if (!home_only) home_only = unsupported(std::move(message), std::move(hint));
}

void Footprint::refuse(Error error) {
  if (!refusal) refusal = std::move(error);
}

void Footprint::add_effects(const Effects& other) {
  effects.add(other);
  lasting_settings |= other.changes_settings;
}

const catalog::Function* Footprint::add_call(const sql::Expr& call, const Names& names) {
  const catalog::Catalog& catalog = names.catalog();
  const catalog::Function* function = catalog.find_function(names.spelling(call.text));
  if (call.schema == "pg_catalog" && catalog.builtins) {
    const auto builtin = catalog.builtins->find(call.text);
    if (builtin != catalog.builtins->end()) function = &builtin->second;
  }
  const bool own = call.schema == "shoal" || (call.schema.empty() && names.searches("shoal"));
  effects.needs_primary |= call.schema == "shoal";
  if (own && note_administration(call.text, *this)) return function;
  if (own && is_one_of(call.text, {"shard_for", "slot", "key_hash", "wait"})) {
    effects.unshareable |= call.text == "wait";
    effects.needs_primary = true;
    return function;
  }
  if (own && is_one_of(call.text, {"define_saga", "start_saga", "skip_undo", "refresh_every",
                                   "finish_task", "pause", "resume", "restore_point"})) {
    writes_tasks = effects.writes = true;
    needs_home("cannot call shoal." + call.text + " in a statement on sharded tables",
               "Call the function in a statement of its own.");
  }
  if (own && call.text == "rebalance_plan") {
    needs_home("cannot plan a rebalance in a statement on sharded tables",
               "Call the function in a statement of its own.");
  }
  if (call.schema.starts_with("pg_temp")) {
    needs_home("cannot call a temporary function in a statement on sharded tables",
               "Create the function in an ordinary schema.");
    function = nullptr;
  }
  if (function == nullptr) {
    effects.unshareable = effects.needs_primary = true;
    ++volatile_calls;
  } else if (call.text == "set_config" && call.may_be_builtin()) {
    add_set_config(call);
  } else if (reads_ids_ahead && is_one_of(call.text, {"currval", "lastval"}) &&
             call.may_be_builtin()) {
    effects.reads_sequence_state = effects.unshareable = true;
  } else {
    add_function(call.text, *function, names, &call);
  }
  return function;
}

void Footprint::add_function(std::string_view name, const catalog::Function& function,
                             const Names& names, const sql::Expr* call) {
  if (function.volatility == 'v') {
    effects.unshareable = true;
    ++volatile_calls;
  }
  returns_sets |= function.returns_set;
  runs_user_code |= !function.bodies.empty();
  runs_reading_code |= !function.bodies.empty() && function.volatility != 'i';
  effects.borrows_ids |= may_borrow_ids && name == "nextval";
  add_code("function " + std::string(name), effects_of_call(name, function, call, *this), names);
}

void Footprint::add_operator(const std::string& symbol, const Names& names) {
  const auto found = names.catalog().operators.find(symbol);
  if (found == names.catalog().operators.end()) return;
  for (const std::string& name : found->second) {
    if (const catalog::Function* function = names.catalog().find_function(name)) {
      add_function(name, *function, names);
    }
  }
}

void Footprint::add_code(const std::string& what, const Effects& code, const Names& names) {
  add_effects(code);
  if (code.uses_sharded) {
    refuse(unsupported("cannot run " + what + ", which uses sharded tables",
                       "Send its statements from the application, so that each can be routed."));
  }
  if (code.changes_schema) {
    refuse(unsupported("cannot run " + what + ", which changes the schema",
                       "Send the DDL as statements of their own, so that every shard gets it."));
  }
  if (code.dynamic_sql && (has_sharded_tables(names.catalog()) ||
                           has_tables(names.catalog(), Distribution::reference))) {
    refuse(unsupported("cannot run " + what + ", which builds SQL at run time",
                       "Send its statements from the application, so that each can be routed."));
  }
  if (code.runs_at_home() || code.writes_reference ||
      (code.draws && !code.calls_routed && !may_borrow_ids)) {
    needs_home("cannot run " + what + " in a statement on sharded tables",
               "It works on the home shard only. Call it in a statement of its own.");
  }
}

void Footprint::add_set_config(const sql::Expr& call) {
  effects.changes_settings = effects.unshareable = true;
  ++volatile_calls;
  if (call.args.size() != 3) return;
  const sql::Expr& name = without_casts(call.args[0]);
  if (name.kind == ExprKind::parameter) {
    setting_parameters.push_back(static_cast<std::size_t>(name.number));
  } else {
    effects.add_setting(name.kind == ExprKind::string ? name.text : "");
  }
  const sql::Expr& local = call.args[2];
  lasting_settings |= local.kind != ExprKind::boolean || local.text != "true";
}

void Footprint::add_table_code(const catalog::Relation& table, const catalog::Judgement& code) {
  add_effects(code.effects);
  const std::string what = "a trigger, rule, policy or cascade of " + quoted(table.name);
  if (code.effects.uses_sharded) {
    refuse(unsupported(
               what + " needs rows of other shards",
               "Shard the tables by the same key and name that key in the code, or drop the code.")
               .detail(code.stray));
  }
  if (code.effects.runs_at_home() || code.effects.writes_reference) {
    needs_home(what + " needs the home shard, but the statement uses sharded tables",
               code.effects.home_hint.empty()
                   ? "Keep temporary tables, OIDs and session state out of that code."
                   : code.effects.home_hint);
  }
}

void Footprint::add_policies(const Resolved& table, const Names& names, unsigned events) {
  if (table.relation == nullptr) return;
  for (const catalog::Policy& policy : table.relation->code.policies) {
    if ((policy.events & events) != 0 && names.is_bound_by(policy))
      add_table_code(*table.relation, policy.judgement);
  }
}

void Footprint::add_read(const Resolved& table, const std::string& name, const Names& names) {
  uses_temporary |= table.temporary;
  effects.needs_primary |= table.relation == nullptr || differs_on_replicas(*table.relation);
  uses_reference |= table.is(Distribution::reference);
  effects.uses_sharded |= table.is(Distribution::sharded);
  effects.uses_geo |= table.is(Distribution::sharded) &&
                      names.catalog().keyspaces.at(table.relation->keyspace).is_geo;
  if (table.relation != nullptr && table.relation->kind == catalog::RelationKind::view)
    add_table_code(*table.relation, {table.relation->on_read});
  if (table.is(Distribution::reference) || table.is(Distribution::sharded)) return;
  effects.unshareable |= table.relation == nullptr;
  needs_home("cannot use " + quoted(name) + ", which only the home shard has, with sharded tables",
             "Copy it to every shard with shoal.replicate, shard it with shoal.distribute, or use "
             "two statements.");
}

void Footprint::add_lock(const Resolved& table) {
  effects.writes = effects.unshareable = true;
  if (!table.is(Distribution::reference)) return;
  effects.writes_reference = true;
  needs_home("cannot write or lock reference table " + quoted(table.relation->name) +
                 " in a statement on sharded tables",
             "Use two statements, or name only the sharded tables in FOR UPDATE OF.");
}

void Footprint::add_write(const Resolved& table, const Names& names, unsigned events) {
  add_lock(table);
  if (table.relation == nullptr) return;
  if (table.relation->kind == catalog::RelationKind::materialized_view) return;  // Home refuses.
  // Its rule calls set_config.
  if (table.relation->schema == "pg_catalog" && table.relation->name == "pg_settings") {
    effects.changes_settings = effects.unnamed_settings = lasting_settings = true;
  }
  catalog::Judgement code = table.relation->code.of_writes(events);
  if (table.is(Distribution::sharded) && code.effects.runs_at_home()) {
    effects.reads_sequence_state |=
        narrow_need_of_home(code.effects, *table.relation, events, names.catalog());
  }
  code.effects.fires_once = (table.relation->code.fires_once & events) != 0;
  add_table_code(*table.relation, code);
}

void Footprint::add_string(std::string_view text) {
  constexpr std::size_t kLongestTimeText = 128;
  if (text.size() > kLongestTimeText) return;
  const std::string lower = lowercase(text);
  const auto is_letter = [&lower](std::size_t at) {
    return at < lower.size() && lower[at] >= 'a' && lower[at] <= 'z';
  };
  for (const std::string_view word : {"now", "today", "tomorrow", "yesterday"}) {
    const std::size_t at = lower.find(word);
    if (at == std::string::npos || is_letter(at - 1) || is_letter(at + word.size())) continue;
    reads_clock_when_parsed = true;
  }
}

}  // namespace shoal::planner
