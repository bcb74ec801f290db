#pragma once

#include "executor/context.h"

// Quick reads and small writes that go over connections which many sessions share.
namespace shoal::executor {

bool may_share(Context& context, const Portal& portal);
// Keeps the statement off shared connections for a while.
void ban_from_sharing(Planned& planned);

// Each shard's whole answer, or nothing if the session must run the read itself.
Task<std::optional<std::vector<std::string>>> read_shared_on(Context& context, const Portal& portal,
                                                             const ShardSet& shards,
                                                             Request request);

// Null unless the write may share a commit. Keep the result until it has run, shared or not.
std::unique_ptr<SharedWrites::Presence> join_writers(Context& context, const Portal& portal);
// `request` is a prepared form of the portal's statement. Nothing if the session must run it
// itself. With `hold`, rows are added to it.
Task<std::optional<Outcome>> write_shared(Context& context, const Portal& portal, ShardId shard,
                                          Request request, std::string* hold = nullptr);
// Passes on a shard's whole answer.
Outcome relay_shared(Context& context, const Portal& portal, ShardId shard, std::string_view answer,
                     std::string* hold = nullptr);

}  // namespace shoal::executor
