#pragma once

#include <cstdint>
#include <random>

namespace shoal {

// Both bounds are included. Not for secrets: see auth::random_bytes.
inline std::int64_t random_between(std::int64_t least, std::int64_t most) {
  static thread_local std::mt19937_64 generator(std::random_device{}());
  return std::uniform_int_distribution(least, most)(generator);
}

}  // namespace shoal
