#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/sizes.h"

namespace shoal::cli {

using Json = nlohmann::ordered_json;

// Without the control characters, which a terminal would obey.
std::string printable(std::string text);

// Lines up an array of objects under their keys. Columns with no value are left out, and those
// whose names end in "bytes" are sizes.
std::string format_table(const Json& rows);

}  // namespace shoal::cli
