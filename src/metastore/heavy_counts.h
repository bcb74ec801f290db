#pragma once

#include <algorithm>
#include <map>
#include <vector>

namespace shoal::metastore {

struct Count {
  double weight = 0;
  double extra = 0;  // A second sum over the same events.
};

// Adds up weights by item, and forgets light items so as to hold at most twice `kept` (Misra and
// Gries). An item's weight is never too high, and is too low by at most the total divided by
// `kept`.
template <typename Item>
class HeavyCounts {
 public:
  using Entry = std::pair<const Item, Count>;

  explicit HeavyCounts(std::size_t kept) : kept_(kept) {}

  void add(const Item& item, Count count) {
    Count& sum = counts_[item];
    sum.weight += count.weight;
    sum.extra += count.extra;
    if (counts_.size() > 2 * kept_) forget_lightest();
  }

  void add(const HeavyCounts& other) {
    for (const auto& [item, count] : other.counts_) add(item, count);
  }

  // Heaviest first.
  std::vector<const Entry*> heaviest(std::size_t most) const {
    std::vector<const Entry*> entries;
    entries.reserve(counts_.size());
    for (const Entry& entry : counts_) entries.push_back(&entry);
    most = std::min(most, entries.size());
    std::partial_sort(
        entries.begin(), entries.begin() + static_cast<std::ptrdiff_t>(most), entries.end(),
        [](const Entry* a, const Entry* b) { return a->second.weight > b->second.weight; });
    entries.resize(most);
    return entries;
  }

 private:
  void forget_lightest() {
    const double cut = heaviest(kept_ + 1).back()->second.weight;
    std::erase_if(counts_, [cut](const Entry& entry) { return entry.second.weight <= cut; });
    for (auto& [item, count] : counts_) {
      count.extra *= 1 - cut / count.weight;
      count.weight -= cut;
    }
  }

  std::size_t kept_;
  std::map<Item, Count> counts_;
};

}  // namespace shoal::metastore
