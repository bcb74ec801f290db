#include "placement/key_set.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"

namespace shoal::placement {

Locator locator_of_hash(std::uint64_t hash) {
  Locator locator;
  append_big(locator, hash);
  return locator;
}

KeySet KeySet::parse(std::string_view text) {
  const auto take = [&text](char separator) {
    const std::string_view hex = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), hex.size() + 1));
    return from_hex(hex);
  };
  KeySet set;
  while (!text.empty()) {
    KeyRange& range = set.ranges.emplace_back(KeyRange{take('-')});
    if (Locator upper = take(','); !upper.empty()) range.upper = std::move(upper);
  }
  return set;
}

bool KeySet::contains(std::string_view locator) const {
  const auto after = std::ranges::upper_bound(ranges, locator, std::less<>(), &KeyRange::lower);
  return after != ranges.begin() && std::prev(after)->contains(locator);
}

}  // namespace shoal::placement
