#pragma once

#include <functional>

#include "executor/context.h"

// Reads under shoal.read_from = replica.
namespace shoal::executor {

bool may_leave_primaries(Context& context, const Portal& portal);
inline bool may_read_replicas(Context& context, const Portal& portal) {
  return context.transaction.profile()->router.reads_replicas &&
         may_leave_primaries(context, portal);
}

// Calls `read`, which runs the portal's statement, with each shard's replica in its primary's place
// where one is fit. False if the caller must run it on the primaries; the client has no row then.
Task<bool> read_replicas(Context& context, Portal& portal, const std::function<Task<>()>& read);

// Call before a statement that runs on the primaries.
inline void note_primaries(Context& context, const planner::Plan& plan) {
  using namespace planner;
  // These see no rows, and EXPLAIN answers for the statement inside it.
  if (is_any<Empty, Set, TransactionControl, Prepare, Deallocate, Explain>(plan)) return;
  context.participants().replicas.note_primaries(plan.effects.writes);
}

}  // namespace shoal::executor
