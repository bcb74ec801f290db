#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/values.h"

namespace shoal::types {

// What PostgreSQL skips around numbers and array elements.
constexpr bool is_space(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

// True if `type` is int2, int4 or int8, and can hold `number`.
bool fits(std::int64_t number, Oid type);

// The value of an int2, int4, int8 or numeric. A fraction is rounded half away from zero if `round`
// is set. Otherwise it gives nothing, as does bad input. Integers may be spelled as PostgreSQL 16
// allows, as in 1_000 or 0x1F, so an older server must still get the text, to reject it.
std::optional<std::int64_t> read_integer(std::string_view bytes, bool binary, Oid type, bool round);

}  // namespace shoal::types
