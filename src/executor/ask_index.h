#pragma once

#include "executor/context.h"
#include "planner/lookup.h"

namespace shoal::executor {

// What a global index with entries says of one value.
struct IndexAnswer {
  std::optional<ShardSet> shards;  // Absent if it may be on any.
  std::string stamp;               // Changes whenever the value's entries do.
  ShardId keeper = 0;              // The shard that has them.

  // Never empty: where no row has the value, any one shard can give the empty answer.
  ShardSet shards_to_read() const { return shards->empty() ? ShardSet{keeper} : *shards; }
};

// With `settles`, it first waits for the commits that are half done on the entries' shard.
Task<IndexAnswer> ask_index(Context& context, Portal& portal, const planner::Lookup& lookup,
                            std::uint64_t hash, bool settles = false);

// Waits likewise on a shard that the index has listed, which may not show yet what the index does.
// Says whether it now does.
Task<bool> catch_up(Context& context, Portal& portal, const planner::Lookup& lookup, ShardId shard);

}  // namespace shoal::executor
