#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "placement/keyspace.h"

namespace shoal::placement {

// A key whose rows of one table lie at several points, its ways. metastore/sql/salted_keys.sql
// works out the same.
struct Salt {
  std::uint64_t hash = 0;
  std::uint64_t first_point = 0;
  std::uint64_t ways = 1;

  std::uint64_t point_of_way(std::uint64_t way) const { return first_point ^ way; }
  std::uint64_t point_of(std::uint64_t sub_key_hash) const {
    return point_of_way(slot_of(sub_key_hash) % ways);
  }
};
using Salts = std::vector<Salt>;

inline const Salt* find_salt(const Salts& salts, std::uint64_t hash) {
  const auto found = std::ranges::find(salts, hash, &Salt::hash);
  return found == salts.end() ? nullptr : &*found;
}

}  // namespace shoal::placement
