#pragma once

#include <algorithm>
#include <string>

#include "base/error.h"
#include "jobs/shards.h"

namespace shoal::jobs {

// How long to wait for a lock while clients queue behind it. It starts too short to be felt, and
// grows if their transactions keep outlasting it.
class Patience {
 public:
  metastore::Duration limit() const {
    return std::min(kFirst * (1 << (misses_ / kMissesPerStep)), kLongest);
  }
  std::string setting() const { return std::to_string(limit().count()); }
  // Lets the clients go on for a while.
  void miss(const Crew& crew) {
    crew.pause(3 * limit());
    misses_ = std::min(misses_ + 1, kMostMisses);
  }

  void ease() { misses_ = std::max(misses_ - 1, 0); }

  static bool ran_out(const Error& error) {
    return error.sqlstate() == "55P03" || error.sqlstate() == "40P01";
  }

 private:
  static constexpr metastore::Duration kFirst{15};
  static constexpr metastore::Duration kLongest{900};
  static constexpr int kMissesPerStep = 4;
  static constexpr int kMostMisses = 6 * kMissesPerStep;

  int misses_ = 0;
};

}  // namespace shoal::jobs
