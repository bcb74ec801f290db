#pragma once

#include <string>
#include <string_view>

namespace shoal::auth {

// The password as PostgreSQL hashes it: normalised, or unchanged where SASLprep rejects it.
std::string prepare_password(std::string_view password);

}  // namespace shoal::auth
