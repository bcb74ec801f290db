#include "placement/waves.h"

#include <algorithm>

namespace shoal::placement {

void Waves::add(std::int64_t id, ShardId source, ShardId target, KeySet keys) {
  Wave& wave = waves_.emplace_back();
  wave.id = id;
  wave.source = source;
  wave.target = target;
  for (KeyRange& range : keys.ranges) stretches_.push_back({std::move(range), &wave});
}

void Waves::sort() {
  std::ranges::sort(stretches_, {}, [](const Stretch& s) -> auto& { return s.keys.lower; });
}

const Wave* Waves::find(std::string_view locator) const {
  const auto after = std::ranges::partition_point(
      stretches_, [locator](const Stretch& stretch) { return stretch.keys.lower <= locator; });
  if (after == stretches_.begin() || !std::prev(after)->keys.contains(locator)) return nullptr;
  return std::prev(after)->wave;
}

}  // namespace shoal::placement
