#pragma once

#include "executor/context.h"

// Gives a transaction one now(). The first shard that reads the clock keeps the time, and runs its
// statements unchanged. Statements for any other shard are rewritten to use the keeper's time.
namespace shoal::executor {

// Call before a statement runs. Call again with `in_steps` if it will enlist shards more than once.
inline void start_statement_clock(Context& context, bool in_steps = false) {
  auto& clock = context.participants().clock;
  clock.in_steps = in_steps;
  clock.statement_time.clear();
}

// How the portal's statement reads the clock.
planner::ClockUse clock_use(const Portal& portal);

// Says whether a statement on `group` needs `share_clock`. If not, it is ready to be sent.
bool needs_shared_clock(Context& context, planner::ClockUse use, const transaction::Group& group);

// Makes whatever is sent to `group` from now on read one time. No shard may be busy.
Task<> share_clock(Context& context, const Portal& portal, planner::ClockUse use,
                   const transaction::Group& group);

}  // namespace shoal::executor
