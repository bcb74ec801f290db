#pragma once

#include "advisor/page.h"
#include "cli/table.h"

namespace shoal::cli {

// For a terminal, and so without the charts.
std::string to_text(const advisor::Page& page);

}  // namespace shoal::cli
