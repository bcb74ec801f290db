#pragma once

#include <cstddef>

#include "catalog/catalog.h"

namespace shoal::planner {

// A stored column of a sharded table.
struct Origin {
  const catalog::Relation* table = nullptr;
  std::size_t column = 0;
};

// Whether rows with equal values in these columns have equal shard keys: one is the other's parent
// by a tenant-local foreign key, or they have one parent.
bool implies_same_key(Origin a, Origin b);

}  // namespace shoal::planner
