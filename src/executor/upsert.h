#pragma once

#include "executor/steps.h"

// INSERT ... ON CONFLICT whose conflicting row may lie on any shard. Each new row goes to the shard
// that has its conflict, where PostgreSQL skips or updates as it always does.
namespace shoal::executor {

// The shards for the rows of a step that has `conflict_sql`.
Task<std::vector<ShardId>> find_conflicts(Context& context, const Portal& portal,
                                          const Survey& survey, const Steps& steps,
                                          std::size_t input);

// Runs such a step as the statement's last, and again if the conflicts change meanwhile.
Task<> upsert(Context& context, Portal& portal, const Survey& survey, Steps& steps);

}  // namespace shoal::executor
