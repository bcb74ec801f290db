#pragma once

#include <cstdint>

namespace shoal::sql {

// Where FETCH or MOVE takes a cursor.
struct Movement {
  enum class Direction { forward, backward, absolute, relative };
  static constexpr std::int64_t kAll = INT64_MAX;

  Direction direction = Direction::forward;
  std::int64_t count = 1;
};

}  // namespace shoal::sql
