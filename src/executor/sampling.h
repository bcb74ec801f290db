#pragma once

#include "executor/context.h"

// Samples of clients' statements, for shoal.hot_keys. Those inside a statement count as part of it.
namespace shoal::executor {

// Call within a StatementScope.
inline void begin_sample(Context& context) {
  if (context.running.depth != 1) return;
  context.borrower.sample.reset();
  if (const std::uint32_t weight = context.account.cluster().sampler.pick())
    context.borrower.sample.emplace().weight = weight;
}

// For a statement that has succeeded, if it is being sampled.
void finish_sample(Context& context, const Portal& portal);

// These two tell what the plan's route does not: the shards that a look-up has tried, and where
// rows go whose keys had to be drawn or computed.
ShardSet visiting(Context& context, ShardSet shards);
void sample_rows(Context& context, const Portal& portal, const ShardSet& shards,
                 const Rows& evaluated, const planner::InsertRoute::Drawn& drawn);

}  // namespace shoal::executor
