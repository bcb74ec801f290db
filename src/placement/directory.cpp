#include "placement/directory.h"

#include <algorithm>

namespace shoal::placement {

void Directory::assign(std::vector<Entry> entries) {
  std::ranges::sort(entries, {}, &Entry::hash);
  for (auto next = entries.begin(); next != entries.end();) {
    const std::size_t number = bucket_of(next->hash);
    const auto end = std::partition_point(next, entries.end(), [number](const Entry& entry) {
      return bucket_of(entry.hash) == number;
    });
    Bucket changed = buckets_.at(number) ? *buckets_.at(number) : Bucket{};
    for (; next != end; ++next) put(changed, *next);
    // A copy has no room to spare.
    buckets_.at(number) = std::make_shared<const Bucket>(changed);
  }
}

void Directory::put(Bucket& bucket, const Entry& entry) {
  const auto place = std::ranges::lower_bound(bucket.hashes, entry.hash);
  const auto shard = bucket.shards.begin() + (place - bucket.hashes.begin());
  if (place != bucket.hashes.end() && *place == entry.hash) {
    --counts_[*shard];
    *shard = entry.shard;
  } else {
    bucket.hashes.insert(place, entry.hash);
    bucket.shards.insert(shard, entry.shard);
  }
  counts_.resize(std::max(counts_.size(), entry.shard + std::size_t{1}));
  ++counts_[entry.shard];
}

std::optional<ShardId> Directory::find(std::uint64_t hash) const {
  const Bucket* bucket = buckets_.at(bucket_of(hash)).get();
  if (bucket == nullptr) return std::nullopt;
  const auto place = std::ranges::lower_bound(bucket->hashes, hash);
  if (place == bucket->hashes.end() || *place != hash) return std::nullopt;
  return bucket->shards[static_cast<std::size_t>(place - bucket->hashes.begin())];
}

}  // namespace shoal::placement
