#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <limits>
#include <mutex>

namespace shoal::catalog {

// The oldest epochs of the catalog that a router's threads still work under. A move takes its next
// step only once every router has left the epoch before. Any thread may call.
class Epochs {
 public:
  using Slot = std::atomic<std::int64_t>;
  static constexpr std::int64_t kNone = std::numeric_limits<std::int64_t>::max();

  // A thread writes an epoch here before it checks that the epoch is still the newest.
  Slot& add_thread();
  std::int64_t oldest();

 private:
  struct alignas(64) CacheLine {
    Slot oldest = kNone;
  };

  std::mutex mutex_;
  std::deque<CacheLine> threads_;
};

}  // namespace shoal::catalog
