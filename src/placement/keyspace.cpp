#include "placement/keyspace.h"

#include <algorithm>

#include "base/bytes.h"
#include "placement/directory.h"

namespace shoal::placement {
namespace {

std::uint64_t hash_at(Locator bound) {
  bound.resize(sizeof(std::uint64_t));
  return load_big<std::uint64_t>(bound.data());
}

}  // namespace

void Keyspace::give(const KeySet& keys, ShardId shard) {
  owners.resize(kSlots);
  add_shard(shards, shard);
  for (const KeyRange& range : keys.ranges) {
    const std::uint64_t first = hash_at(range.lower);
    const std::uint64_t last = (range.upper ? hash_at(*range.upper) : 0) - 1;
    std::fill_n(&owners[slot_of(first)], slot_of(last) - slot_of(first) + 1, shard);
    const bool begins_within = slot_of(first - 1) == slot_of(first);
    const bool ends_within = slot_of(last + 1) == slot_of(last);
    if (begins_within) owners[slot_of(first)] = kDivided;
    if (ends_within) owners[slot_of(last)] = kDivided;
    if (begins_within || ends_within) steps[first] = shard;
  }
}

void Keyspace::use_directory(std::shared_ptr<const Directory> listed, const ShardSet& known) {
  owners.assign(kSlots, kDivided);
  directory = std::move(listed);
  for (const ShardId shard : known) {
    if (directory->count_of(shard) > 0) add_shard(shards, shard);
  }
  if (shards.empty()) add_shard(shards, kHomeShard);
}

// Any shard will do for a key that a directory lacks: it has no such rows, and refuses to take one.
// The directory is read after the rest of the catalog, so it may name a shard that is too new.
ShardId Keyspace::owner_within_slot(std::uint64_t hash) const {
  if (!directory) return std::prev(steps.upper_bound(hash))->second;
  const std::optional<ShardId> listed = directory->find(hash);
  return listed && std::ranges::binary_search(shards, *listed) ? *listed : shards.front();
}

}  // namespace shoal::placement
