#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "placement/shard_id.h"

namespace shoal::placement {

// The shards of a directory's or geo keyspace's keys, in ten bytes a key. A copy shares all that
// it has not changed with its original, so that each catalog can have one of its own.
class Directory {
 public:
  struct Entry {
    std::uint64_t hash = 0;
    ShardId shard = 0;
  };

  // Adds or replaces entries, whose hashes differ.
  void assign(std::vector<Entry> entries);

  std::optional<ShardId> find(std::uint64_t hash) const;
  std::size_t count_of(ShardId shard) const { return shard < counts_.size() ? counts_[shard] : 0; }

 private:
  static constexpr int kBucketBits = 10;
  static constexpr std::ptrdiff_t kNear = 6;  // To a guessed place.

  struct Bucket {
    std::vector<std::uint64_t> hashes;  // Ascending, and never empty.
    std::vector<ShardId> shards;
  };

  static std::size_t bucket_of(std::uint64_t hash) { return hash >> (64 - kBucketBits); }
  void put(Bucket& bucket, const Entry& entry);

  std::array<std::shared_ptr<const Bucket>, std::size_t{1} << kBucketBits> buckets_;
  std::vector<std::size_t> counts_;  // By shard.
};

// All directories, by their keyspaces' names.
struct Directories {
  std::string as_of;  // The snapshot of the home shard that they show; empty before the first.
  StringMap<std::shared_ptr<const Directory>> by_name;
};

}  // namespace shoal::placement
