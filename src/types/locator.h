#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "types/key.h"

// The locators of range keyspaces: bytes that sort as the keys do, with NULL first and text by its
// bytes. None begins another, so those of several columns are simply put one after another.
// metastore/sql/range_keys.sql makes the same.
namespace shoal::types {

constexpr std::string_view kNullLocator{"\0", 1};
constexpr std::string_view kPastNull = "\x01";
// After a locator, this sorts past every key that begins with it, and before all others.
constexpr char kPastAll = '\xff';

// The ends, both included, between which a locator is certain to lie.
struct Estimate {
  std::string low;
  std::string high;

  void append(const Estimate& next_column) {
    low += next_column.low;
    high += next_column.high;
  }
};

// As hash_key, for one column. The ends differ where the session's time zone matters, or where the
// value lies between two keys. For `is_loose`, see read_moment.
std::optional<Estimate> locate_key(const Value& value, const KeyType& key, KeyUse use,
                                   const Encodings& encodings, bool is_loose = false);

}  // namespace shoal::types
