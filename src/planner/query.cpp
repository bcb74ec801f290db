#include <algorithm>

#include "planner/id_text.h"
#include "planner/refusal.h"
#include "planner/row_triggers.h"
#include "planner/statements.h"

namespace shoal::planner {
namespace {

bool returns_rows(const sql::Query& query) {
  return !query.writes() || !query.outputs.empty();
}

bool spans_shards(const Analysis& analysis, const Request& request) {
  return request.names.has_several_shards() && analysis.footprint.effects.uses_sharded;
}

bool locks_sharded_rows(const TableUse& use) {
  return use.locked && Resolved{use.relation}.is(catalog::Distribution::sharded);
}

bool uses_own_rows(const Analysis& analysis) {
  const catalog::Effects& effects = analysis.footprint.effects;
  const auto is_own = [](const TableUse& use) {
    return use.relation == nullptr ||
           (use.relation->schema != "pg_catalog" && use.relation->schema != "information_schema" &&
            !Resolved{use.relation}.is(catalog::Distribution::reference));
  };
  // Users' code may read any table that the shard has.
  return effects.uses_sharded || effects.writes_reference || analysis.footprint.runs_reading_code ||
         std::ranges::any_of(analysis.tables, is_own);
}

bool only_reads(const catalog::Effects& effects) {
  return !effects.needs_primary && !effects.writes && !effects.draws && !effects.dynamic_sql &&
         !effects.holds_state && !effects.reads_sequence_state && !effects.changes_settings &&
         !effects.changes_schema;
}

Routed routed_of(const sql::Query& query, Analysis& analysis, const Request& request) {
  Routed routed{reach_of(analysis, request), analysis.adds_up};
  if (routed.keyless) routed.lookup = plan_lookup(query, analysis, request);
  routed.counts_its_work = query.with.empty();
  for (const TableUse& use : analysis.tables) {
    if (!locks_sharded_rows(use)) continue;
    routed.counts_its_work &=
        !triggers_may_skip(query.verb, *use.relation, request.names.catalog());
  }
  return routed;
}

// Whether every id that it draws is drawn before the shards begin, and for the only row.
bool has_steady_ids(const sql::Query& write, const Analysis& analysis) {
  const catalog::Relation* table = analysis.split_target;
  if (table == nullptr) return write.verb != sql::Verb::insert && !analysis.footprint.effects.draws;
  return (write.inputs.empty() || write.inputs[0].rows.size() == 1) && write.branches.empty() &&
         !table->on_write.draws && !needs_other_rows(analysis);
}

// If only currval and lastval tie a write to the home shard, and they cannot change while it runs,
// analyzes it again without that tie and returns those calls.
std::vector<std::string> untie_id_readings(const sql::Query& query, const Request& request,
                                           Analysis& analysis) {
  if (!query.writes() || !query.with.empty() || !analysis.footprint.home_only ||
      !analysis.footprint.effects.reads_sequence_state || !spans_shards(analysis, request)) {
    return {};
  }
  std::vector<std::string> calls = find_id_readings(request.text);
  if (calls.empty()) return {};
  Analysis untied =
      analyze(query, request.text, request.names, {.may_split = true, .reads_ids_ahead = true});
  if (untied.footprint.home_only || !has_steady_ids(query, untied)) return {};
  analysis = std::move(untied);
  return calls;
}

}  // namespace

Plan plan_of(const Footprint& footprint, const Request& request) {
  if (request.names.has_several_shards() && footprint.refusal) throw Error(*footprint.refusal);
  Plan plan;
  plan.effects = footprint.effects;
  plan.setting_parameters = footprint.setting_parameters;
  plan.only_local_settings = footprint.effects.changes_settings && !footprint.lasting_settings;
  plan.reads_clock_when_parsed = footprint.reads_clock_when_parsed;
  plan.prefers_home = footprint.prefers_home;
  return plan;
}

void require_sharded_or_home(const Footprint& footprint, const Request& request) {
  if (request.names.has_several_shards() && footprint.home_only && footprint.effects.uses_sharded) {
    throw Error(*footprint.home_only);
  }
}

bool is_plain_read(const Footprint& footprint) {
  return !footprint.effects.needs_home && !footprint.effects.unshareable && !footprint.prefers_home;
}

Reach reach_of(Analysis& analysis, const Request& request) {
  const Footprint& footprint = analysis.footprint;
  if (!spans_shards(analysis, request)) {
    const bool plain_read = is_plain_read(footprint) && request.names.has_several_shards();
    return {footprint.uses_reference && plain_read ? any_shard_route() : home_route()};
  }
  KeyRoute::Parts parts = route_parts(analysis, request.names);
  const bool keyless =
      std::ranges::any_of(parts.tables, [](const KeyedTable& table) { return !table.is_listed; });
  auto route = std::make_shared<KeyRoute>(std::move(parts));
  std::vector<Oid> locked;
  for (const TableUse& use : analysis.tables) {
    if (locks_sharded_rows(use)) locked.push_back(use.relation->oid);
  }
  return {
      footprint.has_parameters || request.names.catalog().has_gates ? route : settled_route(route),
      footprint.home_only ? "a statement that needs the home shard too" : analysis.obstacle,
      keyless, std::move(locked)};
}

Plan plan_query(const sql::Query& query, const Request& request) {
  const bool several = request.names.has_several_shards();
  Analysis analysis =
      analyze(query, request.text, request.names, {.may_add_up = several, .may_split = several});
  if (analysis.split_target != nullptr && needs_other_rows(analysis)) {
    analysis = analyze(query, request.text, request.names);
  }
  std::vector<std::string> id_readings = untie_id_readings(query, request, analysis);
  Footprint& footprint = analysis.footprint;
  if (footprint.administers) {
    footprint.needs_home("cannot manage the cluster in a statement on sharded tables",
                         "Call the function in a statement of its own.");
  }
  Plan plan = plan_of(footprint, request);
  if (footprint.administers || analysis.cursor) {
    require_sharded_or_home(footprint, request);
  }
  plan.id_readings = std::move(id_readings);
  plan.returns_rows = returns_rows(query);
  plan.is_write = query.writes();
  plan.uses_own_rows = uses_own_rows(analysis);
  plan.reads_reference = footprint.uses_reference;
  plan.writes_home_table = std::ranges::any_of(analysis.tables, [&](const TableUse& use) {
    return plan.is_write && use.locked && Resolved{use.relation}.is(catalog::Distribution::home);
  });
  plan.writes_home_table |= footprint.writes_tasks;
  plan.may_read_home_in_code = footprint.runs_reading_code && footprint.effects.needs_home;
  plan.destination = destination_of(analysis, request.names);
  plan.generic_plan_is_safe =
      reaches_by_index(analysis) || reads_page_by_index(query, analysis, request.names);
  if (footprint.administers) {
    plan.action = Administer{footprint.adds_shard};
  } else if (analysis.cursor) {
    if (spans_shards(analysis, request) && analysis.tables.size() > 1) {
      throw unsupported("cannot read other tables in a statement with WHERE CURRENT OF",
                        "Name the row by its key instead.");
    }
    plan.action = plan_current_of(*analysis.cursor, request);
  } else if (analysis.split_target != nullptr) {
    plan.action = plan_insert(query, analysis, request);
    plan.effects.sends_errands = footprint.effects.sends_errands;
  } else {
    plan.action = routed_of(query, analysis, request);
    plan.effects.unshareable |= footprint.returns_sets || analysis.scans_other_sources;
    plan.shareable = plan.generic_plan_is_safe && !plan.effects.unshareable &&
                     !plan.effects.writes && !plan.reads_clock_when_parsed;
    plan.suits_replicas = only_reads(plan.effects);
    plan.uses_no_table = plan.suits_replicas && analysis.tables.empty() &&
                         !plan.effects.uses_sharded && !footprint.uses_reference &&
                         is_plain_read(footprint);
  }
  plan.shared_write = plan_shared_write(query, plan, request);
  return plan;
}

Plan plan_call(const sql::CallProcedure& call, const Request& request) {
  Plan plan = plan_query(call.query, request);
  plan.effects.unshareable = plan.effects.writes = true;
  plan.shareable = plan.suits_replicas = plan.generic_plan_is_safe = false;
  return plan;
}

}  // namespace shoal::planner
