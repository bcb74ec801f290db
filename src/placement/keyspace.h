#pragma once

#include <cstdint>
#include <map>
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

// Stands for the owner of a slot whose keys lie on several shards.
constexpr ShardId kDivided = 0xFFFF;

class Directory;

// Says which shard owns each key. Tables of one keyspace keep equal keys together.
struct Keyspace {
  std::string name;
  types::KeyFamily family = types::KeyFamily::integer;
  std::vector<ShardId> owners;         // By slot.
  ShardSet shards;                     // All that own a key, or may by now.
  bool has_spares = false;             // Shards may hold rows that they do not own.
  std::shared_ptr<const Waves> waves;  // Null unless some are gated. They overrule the map.
  // The owners within divided slots: each from its hash on, or else those of a directory.
  std::map<std::uint64_t, ShardId> steps;
  std::shared_ptr<const Directory> directory;
  bool is_geo = false;  // Its rows must stay in their regions.

  // Loads a shard's keys, all at once.
  void give(const KeySet& keys, ShardId shard);
  void use_directory(std::shared_ptr<const Directory> listed, const ShardSet& known);

  const Wave* wave_of(std::uint64_t hash) const {
    return waves ? waves->find(locator_of_hash(hash)) : nullptr;
  }
  ShardId shard_of(std::uint64_t hash) const {
    const Wave* wave = wave_of(hash);
    if (wave != nullptr) return wave->owner();
    const ShardId owner = owners[slot_of(hash)];
    return owner != kDivided ? owner : owner_within_slot(hash);
  }
  ShardId owner_within_slot(std::uint64_t hash) const;
};

}  // namespace shoal::placement
