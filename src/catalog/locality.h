#pragma once

#include "catalog/catalog.h"

namespace shoal::catalog {

// Finds the code that needs only rows of the shard where it runs: for a table's code, that of the
// row, and for a routed function, that of its argument. Such a table loses `uses_sharded` and
// `dynamic_sql`. Other code gets a `stray`. All other effects must be known already.
void derive_locality(Catalog& catalog);

}  // namespace shoal::catalog
