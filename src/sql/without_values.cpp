#include "sql/without_values.h"

#include <utility>

#include "sql/lexer.h"

namespace shoal::sql {
namespace {

constexpr std::string_view kAndSoOn = ", ...";

bool may_hold_value(const Token& token) {
  return token.kind != TokenKind::word && token.kind != TokenKind::quoted_name &&
         token.kind != TokenKind::symbol;
}

// `shown` ends with an item of `size` bytes. Drops it if it only repeats the one before.
void fold_repeat(std::string& shown, std::size_t size) {
  const std::string_view item = std::string_view(shown).substr(shown.size() - size);
  std::string_view before = std::string_view(shown).substr(0, shown.size() - size);
  if (before.ends_with(' ')) before.remove_suffix(1);
  if (!before.ends_with(',')) return;
  before.remove_suffix(1);
  if (before.ends_with(kAndSoOn)) before.remove_suffix(kAndSoOn.size());
  if (before.ends_with(item)) shown.replace(before.size(), std::string::npos, kAndSoOn);
}

}  // namespace

std::string without_values(std::string_view text, bool standard_strings, std::size_t limit) {
  std::string shown;
  std::vector<std::size_t> openings;
  std::size_t last_end = 0;
  Lexer lexer(text, standard_strings);
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    if (token.is(';')) continue;
    const bool is_value = may_hold_value(token);
    const std::string_view word = is_value ? "?" : token.text;
    if (std::exchange(last_end, token.end()) < token.begin && !shown.empty()) shown += ' ';
    if (shown.size() + word.size() > limit) return shown + "...";
    if (token.is('(')) openings.push_back(shown.size());
    shown += word;
    if (is_value) fold_repeat(shown, word.size());
    if (token.is(')') && !openings.empty()) {
      fold_repeat(shown, shown.size() - openings.back());
      openings.pop_back();
    }
  }
  return shown;
}

}  // namespace shoal::sql
