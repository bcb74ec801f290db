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
  // Hashes are spread evenly, so two guesses come close, with far fewer cache misses than halving.
  const std::vector<std::uint64_t>& hashes = bucket->hashes;
  const auto guess = [&hashes](std::uint64_t of) {
    return static_cast<std::ptrdiff_t>((of << kBucketBits >> 32) * hashes.size() >> 32);
  };
  const std::ptrdiff_t first = guess(hash), last = std::ssize(hashes) - 1;
  __builtin_prefetch(bucket->shards.data() + first);
  const std::ptrdiff_t second = 2 * first - guess(hashes.begin()[first]);
  auto low = hashes.begin() + std::clamp(second - kNear, std::ptrdiff_t{0}, last);
  auto high = hashes.begin() + std::clamp(second + kNear, std::ptrdiff_t{0}, last);
  if (hash < *low) low = hashes.begin();
  if (hash > *high) high = hashes.begin() + last;
  const auto place = std::lower_bound(low, high, hash);
  if (*place != hash) return std::nullopt;
  return bucket->shards[static_cast<std::size_t>(place - hashes.begin())];
}

}  // namespace shoal::placement
