#pragma once

#include <string>
#include <string_view>

namespace shoal {

// Folds ASCII letters only, as PostgreSQL does with names.
std::string lowercase(std::string_view text);

// SQL that means `text`, whatever standard_conforming_strings is.
std::string quote_literal(std::string_view text);
std::string quote_name(std::string_view name);

std::string from_hex(std::string_view hex);

}  // namespace shoal
