#pragma once

#include "executor/context.h"

// A write takes its shards in turn, so a row that changes shards meanwhile could escape it. See
// metastore/sql/passages.sql.
namespace shoal::executor {

// The moves of some tables' rows among some shards, as they were before a statement began.
struct Passages {
  ShardSet shards;
  std::vector<Oid> tables;
  std::int64_t arrivals = 0;
};

// For a cursor that has locked more rows. Throws 40001 if it may have missed one.
Task<> require_no_new_moves(Context& context, const catalog::Catalog& catalog, Passages passages);

// Watches one run of a statement at a time. Needs a block, and opens one.
class MoveWatch {
 public:
  MoveWatch(Context& context, const Portal& portal, const planner::Reach& reach)
      : context_(context), portal_(portal), passages_{.tables = reach.locked_tables} {}

  // Call before the statement is sent to the shard. It costs no round trip.
  Task<> add(ShardId shard);
  // Ends the run.
  Task<bool> may_have_missed_rows();
  // Call before another run. Throws 40001 if that is not `possible`, or has been tried for long.
  Task<> wait_to_repeat(bool possible);
  // Of the run that has ended.
  std::shared_ptr<const Passages> passages() const { return std::make_shared<Passages>(passages_); }

 private:
  Context& context_;
  const Portal& portal_;
  ShardSet added_;
  Passages passages_;
  int repeats_ = 0;
  net::Clock::time_point start_ = net::Clock::now();
};

// Runs a statement that changes or locks rows on several shards.
Task<Outcome> run_past_moves(Context& context, Portal& portal, const planner::Routed& routed,
                             ShardSet shards);

}  // namespace shoal::executor
