#pragma once

#include <optional>
#include <string_view>

#include "base/values.h"

namespace shoal::types {

// Compares two binary values as their type's default order does: negative, zero or positive.
using Order = int (*)(std::string_view, std::string_view);

// Null for a type whose rules the router does not have exactly. `text_sorts_by_bytes` says that the
// collation is C, and the text is in the database's encoding.
Order order_of(Oid type, bool text_sorts_by_bytes);

}  // namespace shoal::types
