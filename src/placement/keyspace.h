#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <string>
#include <vector>

#include "types/key.h"

namespace shoal {

using ShardId = std::uint16_t;
constexpr ShardId kHomeShard = 0;

// Ascending, without repeats.
using ShardSet = boost::container::small_vector<ShardId, 8>;

namespace placement {

constexpr std::size_t kSlots = 16384;

// The top bits: hash joins use the low ones for their buckets.
constexpr std::size_t slot_of(std::uint64_t hash) {
  return (hash >> 50) & (kSlots - 1);
}

// Says which shard owns each key. Tables of one keyspace keep equal keys together.
struct Keyspace {
  std::string name;
  types::KeyFamily family = types::KeyFamily::integer;
  std::vector<ShardId> owners;  // By slot.
  ShardSet shards;              // All that own a slot.

  ShardId shard_of(std::uint64_t hash) const { return owners[slot_of(hash)]; }
};

}  // namespace placement
}  // namespace shoal
