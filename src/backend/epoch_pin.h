#pragma once

#include <boost/container/flat_map.hpp>
#include <cstdint>
#include <string_view>

#include "catalog/epochs.h"

namespace shoal::backend {

// The statement was planned for a catalog that no longer holds, and has not been sent.
constexpr std::string_view kStalePlan = "SH001";

// The epochs that one thread's sessions work under.
struct ThreadEpochs {
  catalog::Epochs::Slot& oldest;
  boost::container::flat_map<std::int64_t, int> pins;
  // Moves have stopped waiting for earlier ones, which happens to a router that was cut off.
  std::int64_t oldest_valid = 0;
};

// Keeps moves from going past an epoch.
class EpochPin {
 public:
  EpochPin(ThreadEpochs& thread, std::int64_t epoch) : thread_(thread), epoch_(epoch) {
    if (++thread_.pins[epoch_] == 1) publish();
  }
  EpochPin(const EpochPin&) = delete;
  ~EpochPin() {
    const auto own = thread_.pins.find(epoch_);
    if (--own->second > 0) return;
    thread_.pins.erase(own);
    publish();
  }

  std::int64_t epoch() const { return epoch_; }
  bool is_valid() const { return epoch_ >= thread_.oldest_valid; }

 private:
  void publish() {
    thread_.oldest = thread_.pins.empty() ? catalog::Epochs::kNone : thread_.pins.begin()->first;
  }

  ThreadEpochs& thread_;
  std::int64_t epoch_;
};

}  // namespace shoal::backend
