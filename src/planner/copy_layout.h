#pragma once

#include "copy/layout.h"
#include "planner/names.h"

namespace shoal::planner {

// All of the layout of a COPY's data but its key.
copy::Layout framing_of(const sql::Copy& copy, const Names& names);

}  // namespace shoal::planner
