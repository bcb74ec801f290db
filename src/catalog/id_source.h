#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "base/values.h"

namespace shoal::catalog {

// Where the ids of one column come from.
struct IdSource {
  Oid relation = 0;             // On the home shard: a sequence, or the table of an identity.
  std::string identity_column;  // In the client's encoding.
  std::int64_t index = 0;       // The global index that keeps the column unique; 0 for none.
  bool for_code = false;        // A shard's function asks, perhaps with its owner's rights.
  std::int64_t parts = 0;       // In place of a sequence: any number below this, at random.

  auto operator<=>(const IdSource&) const = default;
};

struct Id {
  std::int64_t value = 0;
  bool fresh = false;  // No earlier draw gave it to the index, so one shard may store it unchecked.
};

}  // namespace shoal::catalog
