#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "placement/waves.h"
#include "types/locator.h"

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
// A key is looked up by its point: its hash, or the number of its interval between `bounds`.
struct Keyspace {
  std::string name;
  std::vector<ShardId> owners;         // By slot, or by interval.
  ShardSet shards;                     // All that own a key, or may by now.
  bool has_spares = false;             // Shards may hold rows that they do not own.
  std::shared_ptr<const Waves> waves;  // Null unless some are gated. They overrule the map.
  // The owners within divided slots: each from its hash on, or else those of a directory.
  std::map<std::uint64_t, ShardId> steps;
  std::shared_ptr<const Directory> directory;
  bool is_geo = false;  // Its rows must stay in their regions.

  // Range keyspaces only: where each interval begins. None has two owners, or lies partly in a
  // wave.
  std::vector<Locator> bounds;

  bool is_range() const { return !bounds.empty(); }
  // Makes it a range keyspace, with bounds at the ends of these too. Call before `give`.
  void cut_at(const KeySet& keys);
  // Loads a shard's keys, all at once.
  void give(const KeySet& keys, ShardId shard);
  void use_directory(std::shared_ptr<const Directory> listed, const ShardSet& known);

  const Wave* wave_of(std::uint64_t point) const {
    return waves ? waves->find(is_range() ? bounds[point] : locator_of_hash(point)) : nullptr;
  }
  ShardId shard_of(std::uint64_t point) const {
    const Wave* wave = wave_of(point);
    if (wave != nullptr) return wave->owner();
    const ShardId owner = owners[is_range() ? point : slot_of(point)];
    return owner != kDivided ? owner : owner_within_slot(point);
  }
  ShardId owner_within_slot(std::uint64_t hash) const;

  std::uint64_t point_at(std::string_view locator) const;
  ShardId shard_at(std::string_view locator) const { return shard_of(point_at(locator)); }
  // These two are for range keyspaces. Nothing if the estimate spans a bound.
  std::optional<std::uint64_t> point_of(const types::Estimate& estimate) const;
  // The first point, and the one after the last.
  std::pair<std::uint64_t, std::uint64_t> points_within(std::string_view low,
                                                        std::string_view high) const;
};

}  // namespace shoal::placement
