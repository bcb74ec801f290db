#pragma once

#include <map>
#include <type_traits>
#include <vector>

namespace shoal::advisor {

// Puts the lowest rank first, and keeps equals in their order. Clang finds a deprecated call in
// libstdc++ 12's stable_sort.
template <typename Item, typename Rank>
void sort_by_rank(std::vector<Item>& items, const Rank& rank_of) {
  std::multimap<std::invoke_result_t<Rank, const Item&>, Item> ranked;
  for (Item& item : items) {
    auto rank = rank_of(item);
    ranked.emplace(std::move(rank), std::move(item));
  }
  items.clear();
  for (auto& [rank, item] : ranked) items.push_back(std::move(item));
}

}  // namespace shoal::advisor
