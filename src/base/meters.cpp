#include "base/meters.h"

#include <algorithm>
#include <deque>
#include <mutex>

namespace shoal {
namespace {

struct MeterStore {
  std::mutex mutex;
  std::deque<Meters> threads;
  std::deque<ShardMeters> shards;
};

// Never destroyed, since a thread may count while the process exits.
MeterStore& meter_store() {
  static auto* const store = new MeterStore;
  return *store;
}

}  // namespace

Meters& Meters::enrol() {
  const std::scoped_lock lock(meter_store().mutex);
  own_ = &meter_store().threads.emplace_back();
  return *own_;
}

void Meters::visit_all(const std::function<void(const Meters&)>& visit) {
  const std::scoped_lock lock(meter_store().mutex);
  for (const Meters& meters : meter_store().threads) visit(meters);
}

ShardMeters& Meters::shard(std::size_t id) {
  if (shards_.at(id) == nullptr) {
    const std::scoped_lock lock(meter_store().mutex);
    shards_[id] = &meter_store().shards.emplace_back();
  }
  return *shards_[id];
}

void Meters::count_error(std::string_view sqlstate) {
  const auto* found =
      std::find(kErrorClasses.begin(), kErrorClasses.end() - 1, sqlstate.substr(0, 2));
  errors[found - kErrorClasses.begin()].add();
}

}  // namespace shoal
