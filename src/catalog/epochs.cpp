#include "catalog/epochs.h"

#include <algorithm>

namespace shoal::catalog {

Epochs::Slot& Epochs::add_thread() {
  const std::scoped_lock lock(mutex_);
  return threads_.emplace_back().oldest;
}

std::int64_t Epochs::oldest() {
  const std::scoped_lock lock(mutex_);
  std::int64_t oldest = kNone;
  for (const CacheLine& thread : threads_) oldest = std::min(oldest, thread.oldest.load());
  return oldest;
}

}  // namespace shoal::catalog
