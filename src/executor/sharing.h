#pragma once

#include "executor/context.h"

// Quick reads that go over connections which many sessions share.
namespace shoal::executor {

bool may_share(Context& context, const Portal& portal);
// Keeps the statement off shared connections for a while.
void ban_from_sharing(Planned& planned);

// Each shard's whole answer, or nothing if the session must run the read itself.
Task<std::optional<std::vector<std::string>>> read_shared_on(Context& context, const Portal& portal,
                                                             const ShardSet& shards,
                                                             Request request);

}  // namespace shoal::executor
