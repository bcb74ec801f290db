#include "planner/refusal.h"
#include "planner/statements.h"

namespace shoal::planner {

Plan plan_explain(const sql::Query& query, bool runs, const Request& request) {
  Analysis analysis = analyze(query, request.text, request.names);
  analysis.obstacle = needs_one_shard("EXPLAIN");
  Plan plan = plan_of(analysis.footprint, request);
  if (runs && analysis.footprint.administers) {
    throw unsupported("cannot manage the cluster under EXPLAIN ANALYZE", "Leave out EXPLAIN.");
  }
  analysis.footprint.prefers_home = true;
  plan.action = Routed{reach_of(analysis, request)};
  if (!runs) plan.effects = {.uses_sharded = plan.effects.uses_sharded};
  plan.effects.unshareable = plan.returns_rows = true;
  return plan;
}

}  // namespace shoal::planner
