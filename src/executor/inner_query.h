#pragma once

#include "executor/context.h"

namespace shoal::executor {

// Makes `inner` a described portal for the query at `span` of the outer portal's text, with a copy
// of its parameters.
Task<> bind_inner_query(Context& context, const Portal& outer, sql::Span span, Portal& inner);

}  // namespace shoal::executor
