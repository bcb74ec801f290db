#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "base/values.h"

namespace shoal::executor {

// Where rows were last found, in fixed memory. It may forget or be wrong, so an answer is only a
// guess. Any thread may use it.
class ShardMemory {
 public:
  // `hash` stands for the row, and all of its bits count.
  std::optional<ShardId> recall(std::uint64_t hash) {
    for (std::uint32_t& entry : buckets_[hash % kBuckets]) {
      const std::uint32_t known = std::atomic_ref(entry).load(std::memory_order_relaxed);
      if (known >> kShardBits == tag_of(hash)) return static_cast<ShardId>(known & kShardMask);
    }
    return std::nullopt;
  }

  // Puts it first in its bucket, and pushes out its older entry or else the last.
  void remember(std::uint64_t hash, ShardId shard) {
    std::uint32_t carried = tag_of(hash) << kShardBits | (shard & kShardMask);
    for (std::uint32_t& entry : buckets_[hash % kBuckets]) {
      carried = std::atomic_ref(entry).exchange(carried, std::memory_order_relaxed);
      if (carried >> kShardBits == tag_of(hash)) return;
    }
  }

 private:
  static constexpr std::size_t kBuckets = 1 << 19;
  static constexpr unsigned kShardBits = 12;
  static constexpr std::uint32_t kShardMask = (1U << kShardBits) - 1;

  // Never 0, which marks an empty entry.
  static std::uint32_t tag_of(std::uint64_t hash) {
    return static_cast<std::uint32_t>(hash >> (32 + kShardBits)) | 1U;
  }

  // Plain numbers, so that a static one starts as untouched pages of zeros.
  std::array<std::array<std::uint32_t, 4>, kBuckets> buckets_{};
};

}  // namespace shoal::executor
