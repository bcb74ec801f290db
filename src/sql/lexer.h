#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "sql/splice.h"

namespace shoal::sql {

enum class TokenKind {
  end,
  word,  // A keyword or an unquoted name.
  quoted_name,
  string,          // '...', in which only a doubled quote is special.
  special_string,  // With a prefix, backslash escapes, dollar quotes or a continuation line.
  number,
  parameter,
  comment,
  symbol,  // One character of punctuation or of an operator.
  unterminated,
};

struct Token {
  TokenKind kind = TokenKind::end;
  std::size_t begin = 0;
  std::string_view text;

  std::size_t end() const { return begin + text.size(); }
  bool is(char symbol) const { return kind == TokenKind::symbol && text[0] == symbol; }
  // `keyword` is in lower case.
  bool is(std::string_view keyword) const;
};

bool is_word_character(char c);

// Finds token boundaries where PostgreSQL's scanner does. It checks nothing and allocates nothing.
class Lexer {
 public:
  explicit Lexer(std::string_view text, bool standard_strings = true, std::size_t from = 0)
      : text_(text), at_(from), standard_strings_(standard_strings) {}

  Token next();
  Token next_or_comment();

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }
  TokenKind scan();
  TokenKind scan_word();
  TokenKind scan_number();
  TokenKind scan_string(bool escapes, TokenKind kind);
  TokenKind scan_quoted_name();
  TokenKind scan_dollar();
  TokenKind scan_block_comment();
  void skip_digits();
  void skip_line();
  bool skip_to_continuation();

  std::string_view text_;
  std::size_t at_;
  bool standard_strings_;
};

// Reads a list whose opening parenthesis was the last token, and appends its items to `items`.
// Returns the span of its closing parenthesis.
Span read_list(Lexer& lexer, std::vector<Span>* items = nullptr);

}  // namespace shoal::sql
