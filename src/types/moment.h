#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "types/key.h"

// Dates and timestamps as shard keys.
namespace shoal::types {

// The ends, both included, between which a number is certain to lie.
struct Interval {
  std::int64_t low = 0;
  std::int64_t high = 0;
};

// What a server would store for `key`, or compare with it, as the key's own type counts: in days or
// in microseconds from 2000. Text is read only in ISO form, which no DateStyle changes. If
// `is_loose`, the server may take the value for another of the three types.
std::optional<Interval> read_moment(const Value& value, const KeyType& key, KeyUse use,
                                    const Encodings& encodings, bool is_loose);

// The most hours by which the zone of this name can differ from UTC.
int widest_offset(std::string_view time_zone);

}  // namespace shoal::types
