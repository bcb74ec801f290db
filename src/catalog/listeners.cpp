#include "catalog/listeners.h"

#include <algorithm>
#include <utility>

namespace shoal::catalog {

bool Listeners::report(const void* session, std::size_t roster, std::function<void()> wake) {
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
  return std::exchange(listeners_[session], {roster, std::move(wake)}).late;
}

void Listeners::remove(const void* session) {
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
  listeners_.erase(session);
}

void Listeners::await(std::size_t roster, std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  const auto is_awaited = [roster](const auto& entry) {
    return entry.second.roster < roster && !entry.second.late;
  };
  for (const auto& entry : listeners_) {
    if (is_awaited(entry)) entry.second.wake();
  }
  changed_.wait_for(lock, limit, [&] { return std::ranges::none_of(listeners_, is_awaited); });
  for (auto& entry : listeners_) entry.second.late |= is_awaited(entry);
}

}  // namespace shoal::catalog
