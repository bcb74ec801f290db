#pragma once

#include <string>
#include <string_view>

namespace shoal::sql {

// The statement on one line, without comments, and with "?" for each literal and parameter. Lists
// of those, and of equal rows, end in "..." after their first. So does a result that reaches
// `limit` bytes, after its last whole token. The text's encoding must be one that a server can
// have.
std::string without_values(std::string_view text, bool standard_strings, std::size_t limit);

}  // namespace shoal::sql
