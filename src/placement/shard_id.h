#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstdint>

namespace shoal {

using ShardId = std::uint16_t;
constexpr ShardId kHomeShard = 0;

// Ascending, without repeats.
using ShardSet = boost::container::small_vector<ShardId, 8>;

inline void add_shard(ShardSet& set, ShardId shard) {
  const auto place = std::ranges::lower_bound(set, shard);
  if (place == set.end() || *place != shard) set.insert(place, shard);
}

}  // namespace shoal
