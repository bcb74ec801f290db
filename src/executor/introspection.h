#pragma once

#include "executor/context.h"

namespace shoal::executor {

// Call before the home shard runs a statement that may read PostgreSQL's catalogs. Asks the other
// shards for the sizes and counts that it needs, and has it edited on its way; see
// planner/introspection.h.
Task<> prepare_introspection(Context& context, const Portal& portal, backend::Connection& home);

}  // namespace shoal::executor
