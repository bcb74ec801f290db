#include "mirror/meter.h"

#include <algorithm>

namespace shoal::mirror {

void Meter::pass(std::int64_t bytes, const Crew& crew) {
  constexpr metastore::Duration kLongestNap{50};
  for (const auto turn = take_turn(bytes);;) {
    call_when_due();
    const auto wait =
        std::chrono::duration_cast<metastore::Duration>(turn - metastore::Clock::now());
    if (!is_paused && wait.count() <= 0) break;
    crew.pause(is_paused ? kLongestNap : std::min(wait, kLongestNap));
  }
  passed_ += bytes;
}

metastore::Clock::time_point Meter::take_turn(std::int64_t bytes) {
  // Time that went to the work itself counts, up to a short burst.
  constexpr metastore::Duration kBurst{100};
  if (max_rate_ == 0) return {};
  const std::scoped_lock lock(mutex_);
  next_turn_ = std::max(next_turn_, metastore::Clock::now() - kBurst) +
               std::chrono::microseconds(bytes * 1'000'000 / max_rate_);
  return next_turn_;
}

void Meter::call_when_due() {
  constexpr metastore::Duration kInterval{200};
  const std::scoped_lock lock(mutex_);
  if (!meanwhile_ || metastore::Clock::now() < next_call_) return;
  meanwhile_();
  next_call_ = metastore::Clock::now() + kInterval;
}

}  // namespace shoal::mirror
