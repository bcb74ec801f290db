#pragma once

#include "executor/context.h"

// Keeps plans from relying on a tenant-local key that the transaction has broken.
namespace shoal::executor {

// Call before a statement. A replica's orphan changes the catalog, which takes a block.
void expect_orphans(Context& context, const Portal& portal);

// Call after a statement.
void note_orphans(Context& context, const Portal& portal);

}  // namespace shoal::executor
