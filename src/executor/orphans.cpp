#include "executor/orphans.h"

namespace shoal::executor {

void expect_orphans(Context& context, const Portal& portal) {
  const catalog::Effects& effects = portal.plan().effects;
  if (effects.writes && effects.uses_sharded && !is_any<planner::Broadcast>(portal.plan()) &&
      context.transaction.profile()->get("session_replication_role") == "replica") {
    context.transaction.open_implicit();
  }
}

// Only the commit can tell whether the parent is missing, which is the error to give, or elsewhere.
void note_orphans(Context& context, const Portal& portal) {
  transaction::Orphans& orphans = context.transaction.orphans();
  if (!orphans.hear(context.participants())) return;
  try {
    planner::plan_statement(portal.text(), context.statements.scope()->context());
  } catch (const Error&) {
    orphans.misled_code = true;
  }
}

}  // namespace shoal::executor
