#pragma once

#include <string>

namespace shoal {

// As pg_size_pretty would, but with a decimal: "1.5 GB".
std::string format_bytes(double bytes);

}  // namespace shoal
