#pragma once

#include <nlohmann/json_fwd.hpp>

#include "catalog/catalog.h"

namespace shoal::catalog {

// For a cluster that is only imagined, whose shards, keyspaces and builtins `cluster` has. Adds
// the lists of shoal.catalog() that describe the schema. One that `document` lacks is empty.
Snapshot load_schema(nlohmann::json document, Catalog cluster);

}  // namespace shoal::catalog
