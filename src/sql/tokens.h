#pragma once

#include <string>
#include <vector>

#include "sql/lexer.h"

namespace shoal::sql {

// The tokens from `begin` up to `end`.
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool empty() const { return begin == end; }
  std::size_t size() const { return end - begin; }
};

// All the tokens of a statement that has parsed, with their brackets matched.
class Tokens {
 public:
  explicit Tokens(Lexer lexer);

  // Past either end, a token of kind `end`.
  const Token& operator[](std::size_t index) const {
    return tokens_[std::min(index, tokens_.size() - 1)];
  }
  std::size_t size() const { return tokens_.size() - 1; }
  // The first token that begins at or after this byte.
  std::size_t at(std::size_t offset) const;
  std::size_t partner(std::size_t bracket) const { return partners_[bracket]; }
  // What follows the token, or the brackets or CASE that it opens.
  std::size_t after(std::size_t index) const;
  // What follows the dotted name that begins here.
  std::size_t after_name(std::size_t index) const;
  // False for a label or a field that is spelled like the keyword.
  bool is_keyword(std::size_t index, std::string_view keyword) const;

  Span span(Range range) const {
    return {(*this)[range.begin].begin, (*this)[range.end - 1].end()};
  }
  Range inside(std::size_t bracket) const { return {bracket + 1, partner(bracket)}; }
  // Without the parentheses that enclose all of it, unless they are a subquery's.
  Range unwrapped(Range range) const;
  std::vector<Range> split_list(Range list) const;
  // The operands of a condition's outermost ANDs or ORs, through any parentheses.
  std::vector<Range> split_condition(Range condition, bool at_and) const;
  // Equal for ranges that differ only in spacing, comments, case and outer parentheses.
  std::string normalized(Range range) const;

 private:
  void add_operands(Range condition, bool at_and, std::vector<Range>& to) const;

  std::vector<Token> tokens_;
  std::vector<std::size_t> partners_;
};

}  // namespace shoal::sql
