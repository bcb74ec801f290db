#include "mirror/meter.h"

#include <algorithm>

namespace shoal::mirror {

void Meter::pass(std::int64_t bytes, const Crew& crew) {
  using namespace std::chrono_literals;
  while (is_paused) crew.pause(50ms);
  if (max_rate_ > 0) {
    const auto now = metastore::Clock::now();
    std::unique_lock lock(mutex_);
    // Time that went to the work itself counts, up to a short burst.
    next_turn_ = std::max(next_turn_, now - 100ms) +
                 std::chrono::microseconds(bytes * 1'000'000 / max_rate_);
    const auto wait = std::chrono::duration_cast<metastore::Duration>(next_turn_ - now);
    lock.unlock();
    if (wait > 0ms) crew.pause(wait);
  }
  passed_ += bytes;
}

}  // namespace shoal::mirror
