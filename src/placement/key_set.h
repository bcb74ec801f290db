#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::placement {

// A key's place in its keyspace, as bytes; see metastore/sql/key_sets.sql.
using Locator = std::string;

Locator locator_of_hash(std::uint64_t hash);

struct KeyRange {
  Locator lower;
  std::optional<Locator> upper;  // Not included.

  bool contains(std::string_view locator) const {
    return locator >= lower && (!upper || locator < *upper);
  }
};

struct KeySet {
  std::vector<KeyRange> ranges;  // Ascending.

  // Reads the result of shoal.spell_keys.
  static KeySet parse(std::string_view text);
  bool contains(std::string_view locator) const;
};

}  // namespace shoal::placement
