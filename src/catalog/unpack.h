#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace shoal::catalog {

// Undoes shoal.pack.
nlohmann::json unpack(std::string_view packed);

}  // namespace shoal::catalog
