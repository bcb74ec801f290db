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

void Keyspace::cut_at(const KeySet& keys) {
  for (const KeyRange& range : keys.ranges) {
    bounds.push_back(range.lower);
    if (range.upper) bounds.push_back(*range.upper);
  }
  std::ranges::sort(bounds);
  bounds.erase(std::ranges::unique(bounds).begin(), bounds.end());
}

std::uint64_t Keyspace::point_at(std::string_view locator) const {
  if (!is_range()) return hash_at(Locator(locator));
  return static_cast<std::uint64_t>(std::ranges::upper_bound(bounds, locator, std::less<>()) -
                                    bounds.begin()) -
         1;
}

std::optional<std::uint64_t> Keyspace::point_of(const types::Estimate& estimate) const {
  const std::uint64_t point = point_at(estimate.low);
  if (point + 1 < bounds.size() && estimate.high >= bounds[point + 1]) return std::nullopt;
  return point;
}

std::pair<std::uint64_t, std::uint64_t> Keyspace::points_within(std::string_view low,
                                                                std::string_view high) const {
  return {point_at(low), std::ranges::lower_bound(bounds, high, std::less<>()) - bounds.begin()};
}

void Keyspace::give(const KeySet& keys, ShardId shard) {
  owners.resize(is_range() ? bounds.size() : kSlots);
  add_shard(shards, shard);
  for (const KeyRange& range : keys.ranges) {
    if (is_range()) {
      const std::uint64_t end = range.upper ? point_at(*range.upper) : bounds.size();
      for (std::uint64_t point = point_at(range.lower); point < end; ++point) owners[point] = shard;
      continue;
    }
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
