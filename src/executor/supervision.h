#pragma once

#include "executor/context.h"

// What the router owes a statement that spans shards: shoal.cross_shard, and one timeout and one
// cancel for all its steps. A statement on one shard leaves the last two to that shard.
namespace shoal::executor {

// Lasts as long as one of the client's statements runs. Those inside it count as part of it.
class StatementScope {
 public:
  explicit StatementScope(Context& context) : context_(context) {
    ++context.running.depth;
    context.borrower.is_in_statement = true;
  }
  StatementScope(const StatementScope&) = delete;
  ~StatementScope() {
    if (--context_.running.depth != 0) return;
    context_.running = {};
    context_.borrower.supervised = false;
    context_.borrower.deadline.reset();
    context_.borrower.is_in_statement = false;
    if (!context_.participants().pins_epoch) context_.borrower.epoch.reset();
  }

 private:
  Context& context_;
};

// From now to the statement's end, a cancel or statement_timeout ends any wait for a shard.
void supervise(Context& context);

// The same, for a query or write that is about to fan out. Warns or throws, by shoal.cross_shard.
void admit_fan_out(Context& context);

// Does whichever of those suits a plan that is about to use several shards.
void before_spanning_shards(Context& context, const planner::Plan& plan);

}  // namespace shoal::executor
