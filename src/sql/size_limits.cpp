#include "sql/size_limits.h"

#include <fmt/core.h>

#include "base/error.h"
#include "sql/lexer.h"

namespace shoal::sql {
namespace {

bool is_operator_character(char c) {
  return std::string_view("+-*/<>=~!@#%^&|`?").find(c) != std::string_view::npos;
}

}  // namespace

void require_parsable_size(std::string_view text, bool standard_strings) {
  if (text.size() <= kLongestOperatorRun) return;
  Lexer lexer(text, standard_strings);
  std::size_t tokens = 0, run = 0, run_end = 0;
  for (Token token; (token = lexer.next_or_comment()).kind != TokenKind::end;) {
    if (++tokens > kMostTokens) {
      throw Error("54000", fmt::format("statement has more than {} tokens", kMostTokens))
          .hint("Send the values as an array or with COPY, or in several statements.");
    }
    if (token.kind != TokenKind::symbol && !token.text.starts_with("/*")) continue;
    if (std::exchange(run_end, token.end()) != token.begin) run = 0;
    for (const char c : token.text) {
      run = is_operator_character(c) ? run + 1 : 0;
      if (run <= kLongestOperatorRun) continue;
      throw Error("54000", fmt::format("statement has more than {} operator characters in a row",
                                       kLongestOperatorRun))
          .hint("Put spaces between them.");
    }
  }
}

}  // namespace shoal::sql
