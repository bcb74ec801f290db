#pragma once

#include <cstddef>
#include <string_view>

namespace shoal::sql {

constexpr std::size_t kMostTokens = 10'000'000;
constexpr std::size_t kLongestOperatorRun = 10'000;

// Throws 54000 for text that would cost the parser too much: a tree takes some hundred bytes for
// each token, and the scanner reads a run of operator characters again for each token or comment in
// it.
void require_parsable_size(std::string_view text, bool standard_strings);

}  // namespace shoal::sql
