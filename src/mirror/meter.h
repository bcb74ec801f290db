#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "mirror/crew.h"

namespace shoal::mirror {

// Counts the bytes that a job's threads move, and holds them to its rate.
class Meter {
 public:
  // `max_rate` is in bytes a second; 0 for no limit.
  explicit Meter(std::int64_t max_rate) : max_rate_(max_rate) {}

  // Waits for as long as the rate demands, and while the job is paused.
  void pass(std::int64_t bytes, const Crew& crew);

  std::int64_t passed() const { return passed_; }
  std::atomic<bool> is_paused = false;

 private:
  const std::int64_t max_rate_;
  std::atomic<std::int64_t> passed_ = 0;
  std::mutex mutex_;
  metastore::Clock::time_point next_turn_;
};

}  // namespace shoal::mirror
