#include "executor/supervision.h"

#include "executor/timing.h"

namespace shoal::executor {
namespace {

using CrossShard = backend::RouterSettings::CrossShard;

constexpr const char* kFanOutHint =
    "Restrict every sharded table to one shard key value, as in WHERE key = $1, or permit this "
    "statement with SET LOCAL shoal.cross_shard = allow. EXPLAIN shows its route.";

}  // namespace

void supervise(Context& context) {
  if (context.running.depth == 0 || std::exchange(context.running.spans_shards, true)) return;
  context.borrower.supervised = true;
  const auto timeout = context.transaction.profile()->router.statement_timeout;
  if (timeout.count() > 0) context.borrower.deadline.emplace(context.borrower.signal, timeout);
}

void admit_fan_out(Context& context) {
  reach_tier(context, 2);
  supervise(context);
  if (context.running.looks_up) return;
  const CrossShard policy = context.transaction.profile()->router.cross_shard;
  if (policy == CrossShard::error) {
    throw unsupported("cannot run a statement on several shards while shoal.cross_shard is error",
                      kFanOutHint);
  }
  if (policy == CrossShard::allow || context.running.warned) return;
  context.running.warned = context.running.depth > 0;
  wire::write_error(
      context.client.stream().output(), wire::from_server::kNotice,
      Error("01000", "this statement runs on several shards, and shoal.cross_shard is warn")
          .hint(kFanOutHint)
          .severity("WARNING"));
}

void before_spanning_shards(Context& context, const planner::Plan& plan) {
  using namespace planner;
  // These have no narrower form, and DDL has its own ways of giving up.
  if (is_any<Broadcast, CopyIn, Listen, Release>(plan)) return;
  reach_tier(context, 2);
  // Each inserted row goes to its own shard only, and a cursor was admitted when it was declared.
  if (is_any<Insert, UseCursor, Explain>(plan)) return supervise(context);
  admit_fan_out(context);
}

}  // namespace shoal::executor
