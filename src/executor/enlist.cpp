#include "executor/enlist.h"

#include <algorithm>

#include "base/text.h"
#include "executor/clock.h"
#include "executor/fan_out.h"
#include "executor/introspection.h"
#include "executor/spares.h"
#include "executor/supervision.h"
#include "planner/clock.h"
#include "planner/routed_call.h"
#include "sql/lexer.h"
#include "transaction/notifier.h"

namespace shoal::executor {
namespace {

using transaction::Participant;

std::vector<std::string> setting_names(const Portal& portal) {
  auto names = portal.plan().effects.settings;
  for (const std::size_t parameter : portal.plan().setting_parameters) {
    const auto& values = portal.bind.values;
    if (parameter < values.size() && values[parameter].bytes) {
      names.push_back(lowercase(*values[parameter].bytes));
    }
  }
  return names;
}

// As pg_dump does, to set something only on versions that have it.
bool takes_names_from_pg_settings(const Portal& portal) {
  return portal.text().find("pg_settings") != std::string_view::npos;
}

// No rollback undoes a draw from a sequence, so it need not bring home into a two-phase commit.
std::string without_draws(std::string_view text) {
  std::string rest;
  std::size_t copied = 0;
  sql::Lexer lexer(text);
  for (auto token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (!token.is("nextval") && !token.is("next_identity")) continue;
    rest += text.substr(copied, token.begin - copied);
    copied = token.end();
  }
  return rest.append(text.substr(copied));
}

void before_changing_settings(Context& context, const Portal& portal) {
  const auto names = setting_names(portal);
  context.participants().will_define(names);
  // The router checks such a value afterwards, and must still be able to undo the statement.
  if (std::ranges::any_of(names, backend::is_own_setting)) context.transaction.open_implicit();
  if (!portal.plan().only_local_settings) context.transaction.settings().will_change();
  if (portal.plan().effects.unnamed_settings && !takes_names_from_pg_settings(portal)) {
    context.participants().has_unknown_settings = true;
  }
}

bool is_bound_to_home(const catalog::Effects& effects) {
  return effects.needs_home || effects.draws || effects.holds_state || effects.dynamic_sql ||
         effects.reads_sequence_state || effects.writes_reference;
}

}  // namespace

ShardId finisher_of(Context& context, const Portal& portal) {
  const planner::Plan& plan = portal.plan();
  if (is_bound_to_home(plan.effects) || plan.may_read_home_in_code || plan.writes_home_table ||
      plan.may_introspect || plan.prefers_home) {
    return kHomeShard;
  }
  return context.participants().home_or_stand_in();
}

Task<transaction::Group> enlist(Context& context, const Portal& portal, ShardSet shards) {
  const auto& plan = portal.plan();
  const auto& effects = plan.effects;
  auto& transaction = context.transaction;
  const bool is_ddl = std::holds_alternative<planner::Broadcast>(plan.action);
  if (shards.empty()) shards.push_back(context.participants().anchor());
  if (shards.size() > 1 && effects.fires_once) throw planner::cannot_fire_once();
  if (shards.size() > 1) before_spanning_shards(context, plan);
  if (effects.writes_reference && !is_ddl && plan.takes_snapshot) supervise(context);
  if (effects.changes_settings) before_changing_settings(context, portal);
  if (context.participants().has_unknown_settings && shards.back() != kHomeShard) {
    context.participants().has_unknown_settings =
        context.participants().held().contains(kHomeShard);
    throw unsupported("cannot carry a setting whose name is computed to other shards",
                      "Give set_config its name as a literal or as a parameter.");
  }
  if ((effects.writes && shards.size() > 1 && !is_ddl) || effects.writes_reference ||
      portal.statement->sends_errands() ||
      (plan.destination && plan.destination->shards(portal.bind.values) != shards)) {
    transaction.open_implicit();
  }
  if (plan.takes_snapshot && !is_ddl) {
    if (plan.uses_own_rows && !context.running.probes) {
      transaction.use_rows_of(effects.writes_reference ? portal.catalog().all_shards() : shards);
    } else if (plan.reads_reference && !context.running.probes) {
      co_await transaction.use_copies_of(shards.front());
    }
    if (transaction.needs_cut()) co_await transaction.take_cut();
  }

  if (context.participants().lacks_primary(shards))
    co_await context.participants().await_primaries(shards);
  Row read_ids;
  if (!plan.id_readings.empty()) read_ids = co_await read_ids_ahead(context, portal);

  if (effects.recalls_ids && !context.running.knows_row_ids)
    context.participants().forget_currvals();
  const bool uses_sequences =
      portal.catalog().has_sequences && !is_ddl && (effects.writes || effects.needs_home);
  transaction::Group group;
  for (const ShardId shard : shards) {
    Participant& member = *co_await context.participants().join(shard, uses_sequences);
    if (effects.writes) member.may_have_written();
    member.wrote_home_table |= plan.writes_home_table && shard == kHomeShard;
    if (effects.notifies) transaction::expect_notify(context.participants(), member);
    member.connection->defers_errands |=
        effects.sends_errands && portal.catalog().has_deferrable_triggers;
    member.has_snapshot |= plan.takes_snapshot;
    member.pin_may_change |= effects.holds_state;
    member.pinned_for_good |= shard == kHomeShard && context.participants().has_unknown_settings;
    group.push_back(&member);
  }
  context.borrower.throw_if_interrupted();
  if (portal.catalog().placement_version != context.participants().catalog()->placement_version) {
    throw Error(kStalePlan, "the placement of tables has changed");
  }
  if (const auto use = clock_use(portal); needs_shared_clock(context, use, group)) {
    co_await share_clock(context, portal, use, group);
  }
  if (!read_ids.empty()) give_read_ids(context, portal, group, read_ids);
  if (effects.recalls_ids) co_await reset_recalled_ids(context, portal, group);
  if (effects.borrows_ids) borrow_ids(context, group);
  if (group.front()->connection->shard() == kHomeShard &&
      (effects.reads_sequence_state || uses_sequences) && read_ids.empty())
    co_await context.drawn_ids.before_statement(context, portal, *group.front(), effects,
                                                portal.text());
  if (plan.may_introspect && shards.front() == kHomeShard) {
    co_await prepare_introspection(context, portal, *group.front()->connection);
  }
  if (may_meet_spares(portal)) hide_spares(context, group);
  for (const Participant* member : group) {
    if (member->is_replica) context.participants().replicas.send_check(*member->connection);
  }
  co_return group;
}

Task<Participant*> enlist_to_evaluate(Context& context, const Portal& portal,
                                      std::string_view sql) {
  const std::string rest = without_draws(sql);
  auto effects = catalog::effects_of_code(rest, portal.catalog());
  if (effects.changes_settings || effects.writes_reference || effects.uses_sharded ||
      effects.changes_schema) {
    throw unsupported(
        "cannot compute a key or an argument with a function that changes settings or uses "
        "distributed tables",
        "Compute the value in a statement of its own.");
  }
  const bool reads_clock = planner::mentions_clock(sql);
  if (effects.writes || reads_clock) context.transaction.open_implicit();
  const bool needs_home = rest != sql || effects.writes || is_bound_to_home(effects) ||
                          !std::holds_alternative<planner::Insert>(portal.plan().action);
  Participant* home = co_await context.participants().join(
      needs_home ? kHomeShard : finisher_of(context, portal), portal.catalog().has_sequences);
  if (effects.writes) home->may_have_written();
  home->pin_may_change |= effects.holds_state;
  const planner::ClockUse use{.transaction = reads_clock, .literal = reads_clock};
  const transaction::Group group{home};
  if (needs_shared_clock(context, use, group)) co_await share_clock(context, portal, use, group);
  effects.writes |= rest != sql;
  if (home->connection->shard() != kHomeShard) co_return home;
  co_await context.drawn_ids.before_statement(context, portal, *home, effects, sql);
  if (portal.plan().may_introspect)
    co_await prepare_introspection(context, portal, *home->connection);
  co_return home;
}

std::string new_portal_name(Context& context) {
  return "shoal_" + std::to_string(context.participants().cluster().unique_number());
}

void note_writes(Participant& member, std::string_view tag) {
  const bool changes_rows = tag.starts_with("INSERT") || tag.starts_with("UPDATE") ||
                            tag.starts_with("DELETE") || tag.starts_with("MERGE");
  if (changes_rows && wire::tag_count(tag) > 0) member.wrote = Participant::Wrote::yes;
}

Task<> follow_up(Context& context, const Portal& portal, Participant& origin) {
  const auto& effects = portal.plan().effects;
  auto& transaction = context.transaction;
  if (effects.changes_settings) {
    auto names = setting_names(portal);
    if (effects.unnamed_settings) {
      for (auto& row :
           co_await origin.connection->query("SELECT pg_catalog.lower(name) FROM "
                                             "pg_catalog.pg_settings WHERE source = 'session'")) {
        names.push_back(std::move(*row.at(0)));
      }
    }
    co_await transaction.settings().after_code(origin, std::move(names),
                                               portal.plan().only_local_settings);
  }
  if (effects.holds_state && origin.connection->shard() == kHomeShard) {
    context.statements.forget_own_plans();
    // An advisory lock, which is the common case, makes no tables.
    if (origin.begun && (effects.writes || !transaction.temporary_relations().empty())) {
      co_await transaction.find_temporary_relations();
    }
  }
  if (effects.writes_reference) {
    co_await transaction.catalog_change().copy_reference_changes(portal.statement->catalog);
  }
}

Task<Outcome> relay_answer(Context& context, const Portal& portal, Participant& member,
                           std::string* hold) {
  Relay relay(context.client, portal.catalog(), member.connection->shard(), hold);
  co_return co_await relay_answer(context, portal, member, relay);
}

Task<Outcome> relay_answer(Context& context, const Portal& portal, Participant& member,
                           Relay& relay) {
  Outcome outcome;
  try {
    outcome = co_await relay.pump(*member.connection);
  } catch (Error& error) {
    if (context.running.spans_shards)
      name_shard(error, portal.catalog(), member.connection->shard());
    throw;
  }
  note_writes(member, outcome.tag);
  co_return outcome;
}

}  // namespace shoal::executor
