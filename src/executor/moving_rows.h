#pragma once

#include "executor/context.h"

// A write takes its shards in turn, so a row that changes shards meanwhile could escape it. See
// metastore/sql/passages.sql.
namespace shoal::executor {

// Watches one run of a statement at a time. Needs a block, and opens one.
class MoveWatch {
 public:
  MoveWatch(Context& context, const Portal& portal, const planner::Routed& routed)
      : context_(context), portal_(portal), routed_(routed) {}

  // Call before the statement is sent to the shard. It costs no round trip.
  Task<> add(ShardId shard);
  // Ends the run.
  Task<bool> may_have_missed_rows();
  // Call before another run. Throws 40001 if that is not `possible`, or has been tried for long.
  Task<> wait_to_repeat(bool possible);

 private:
  Context& context_;
  const Portal& portal_;
  const planner::Routed& routed_;
  transaction::Group group_;
  int repeats_ = 0;
  net::Clock::time_point start_ = net::Clock::now();
};

// Runs a statement that changes or locks rows on several shards.
Task<Outcome> run_past_moves(Context& context, Portal& portal, const planner::Routed& routed,
                             ShardSet shards);

}  // namespace shoal::executor
