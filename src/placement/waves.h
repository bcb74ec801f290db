#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <deque>

#include "placement/key_set.h"
#include "placement/shard_id.h"

namespace shoal::placement {

// Keys that are about to change shards. Only their source knows whether they have.
struct Wave {
  std::int64_t id = 0;
  ShardId source = 0;
  ShardId target = 0;
  mutable std::atomic<bool> has_switched = false;  // Set by whichever thread learns it.

  ShardId owner() const { return has_switched ? target : source; }
};
using WaveList = boost::container::small_vector<const Wave*, 4>;

// The gated waves of one keyspace.
class Waves {
 public:
  void add(std::int64_t id, ShardId source, ShardId target, KeySet keys);
  // Call after the last `add`.
  void sort();

  const std::deque<Wave>& all() const { return waves_; }
  const Wave* find(std::string_view locator) const;

 private:
  struct Stretch {
    KeyRange keys;
    const Wave* wave;
  };

  std::deque<Wave> waves_;
  std::vector<Stretch> stretches_;
};

}  // namespace shoal::placement
