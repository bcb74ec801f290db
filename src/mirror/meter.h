#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

#include "mirror/crew.h"

namespace shoal::mirror {

// Counts the bytes that a job's threads move, and holds them to its rate.
class Meter {
 public:
  // `max_rate` is in bytes a second; 0 for no limit. `pass` calls `meanwhile` now and then, on one
  // thread at a time, and lets its exceptions through.
  explicit Meter(std::int64_t max_rate, std::function<void()> meanwhile = {})
      : max_rate_(max_rate), meanwhile_(std::move(meanwhile)) {}

  // Waits for as long as the rate demands, and while the job is paused.
  void pass(std::int64_t bytes, const Crew& crew);

  std::int64_t passed() const { return passed_; }
  std::atomic<bool> is_paused = false;

 private:
  metastore::Clock::time_point take_turn(std::int64_t bytes);
  void call_when_due();

  const std::int64_t max_rate_;
  const std::function<void()> meanwhile_;
  std::atomic<std::int64_t> passed_ = 0;
  std::mutex mutex_;
  metastore::Clock::time_point next_turn_, next_call_;
};

}  // namespace shoal::mirror
