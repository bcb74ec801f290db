#include "sql/tokens.h"

#include <algorithm>

#include "base/text.h"

namespace shoal::sql {

Tokens::Tokens(Lexer lexer) {
  std::vector<std::size_t> open;
  do {
    const std::size_t index = tokens_.size();
    const Token& token = tokens_.emplace_back(lexer.next());
    partners_.push_back(index);
    // Without AS, CASE and END can be labels too: a comma or a bracket then comes first.
    if (token.is(',') || token.is(')') || token.is(']')) {
      while (!open.empty() && tokens_[open.back()].is("case")) open.pop_back();
    }
    const bool ends_case =
        is_keyword(index, "end") && !open.empty() && tokens_[open.back()].is("case");
    if (token.is('(') || token.is('[') || is_keyword(index, "case")) {
      open.push_back(index);
    } else if (!open.empty() && (token.is(')') || token.is(']') || ends_case)) {
      partners_[index] = open.back();
      partners_[open.back()] = index;
      open.pop_back();
    }
  } while (tokens_.back().kind != TokenKind::end);
}

std::size_t Tokens::at(std::size_t offset) const {
  const auto found = std::ranges::lower_bound(tokens_, offset, {}, &Token::begin);
  return std::min(static_cast<std::size_t>(found - tokens_.begin()), size());
}

std::size_t Tokens::after(std::size_t index) const {
  return index >= size() ? size() : std::max(index, partners_[index]) + 1;
}

std::size_t Tokens::after_name(std::size_t index) const {
  while ((*this)[index + 1].is('.')) index += 2;
  return index + 1;
}

bool Tokens::is_keyword(std::size_t index, std::string_view keyword) const {
  if (!(*this)[index].is(keyword)) return false;
  return index == 0 || (!tokens_[index - 1].is('.') && !is_keyword(index - 1, "as"));
}

Range Tokens::unwrapped(Range range) const {
  const auto opens_query = [this](std::size_t index) {
    const Token& first = (*this)[index];
    return first.is("select") || first.is("with") || first.is("values") || first.is("table");
  };
  while (range.size() > 2 && (*this)[range.begin].is('(') && after(range.begin) == range.end &&
         !opens_query(range.begin + 1) && split_list(inside(range.begin)).size() == 1) {
    range = inside(range.begin);
  }
  return range;
}

std::vector<Range> Tokens::split_list(Range list) const {
  std::vector<Range> items;
  std::size_t begin = list.begin;
  for (std::size_t index = begin; index < list.end; index = after(index)) {
    if (tokens_[index].is(',')) items.push_back({std::exchange(begin, index + 1), index});
  }
  if (!list.empty()) items.push_back({begin, list.end});
  return items;
}

std::vector<Range> Tokens::split_condition(Range condition, bool at_and) const {
  std::vector<Range> operands;
  if (!condition.empty()) add_operands(condition, at_and, operands);
  return operands;
}

void Tokens::add_operands(Range condition, bool at_and, std::vector<Range>& to) const {
  const Range inner = unwrapped(condition);
  std::vector<std::size_t> ands, ors;
  bool in_between = false;
  for (std::size_t index = inner.begin; index < inner.end; index = after(index)) {
    in_between |= is_keyword(index, "between");
    if (is_keyword(index, "or")) ors.push_back(index);
    if (is_keyword(index, "and") && !std::exchange(in_between, false)) ands.push_back(index);
  }
  std::vector<std::size_t>& ends = at_and ? ands : ors;
  if (ends.empty() || (at_and && !ors.empty())) return to.push_back(condition);
  ends.push_back(inner.end);
  std::size_t begin = inner.begin;
  for (const std::size_t end : ends) add_operands({std::exchange(begin, end + 1), end}, at_and, to);
}

std::string Tokens::normalized(Range range) const {
  std::string text;
  range = unwrapped(range);
  for (std::size_t index = range.begin; index < range.end; ++index) {
    const Token& token = tokens_[index];
    text += token.kind == TokenKind::word ? lowercase(token.text) : std::string(token.text);
    text += '\0';
  }
  return text;
}

}  // namespace shoal::sql
