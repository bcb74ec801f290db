#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "placement/waves.h"
#include "types/key.h"

namespace shoal::placement {

constexpr std::size_t kSlots = 16384;

// The top bits: hash joins use the low ones for their buckets.
constexpr std::size_t slot_of(std::uint64_t hash) {
  return (hash >> 50) & (kSlots - 1);
}

// Says which shard owns each key. Tables of one keyspace keep equal keys together.
struct Keyspace {
  std::string name;
  types::KeyFamily family = types::KeyFamily::integer;
  std::vector<ShardId> owners;         // By slot.
  ShardSet shards;                     // All that own a key, or may by now.
  bool has_spares = false;             // Shards may hold rows that they do not own.
  std::shared_ptr<const Waves> waves;  // Null unless some are gated. They overrule the map.

  const Wave* wave_of(std::uint64_t hash) const {
    return waves ? waves->find(locator_of_hash(hash)) : nullptr;
  }
  ShardId shard_of(std::uint64_t hash) const {
    const Wave* wave = wave_of(hash);
    return wave != nullptr ? wave->owner() : owners[slot_of(hash)];
  }
};

}  // namespace shoal::placement
