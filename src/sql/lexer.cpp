#include "sql/lexer.h"

#include <algorithm>

namespace shoal::sql {
namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

char fold(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

bool starts_word(char c) {
  return (fold(c) >= 'a' && fold(c) <= 'z') || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}

bool is_newline(char c) {
  return c == '\n' || c == '\r';
}

bool is_space(char c) {
  return c == ' ' || c == '\t' || c == '\f' || is_newline(c);
}

}  // namespace

bool is_word_character(char c) {
  return starts_word(c) || is_digit(c) || c == '$';
}

bool Token::is(std::string_view keyword) const {
  return kind == TokenKind::word && std::ranges::equal(text, keyword, {}, fold);
}

Token Lexer::next() {
  Token token = next_or_comment();
  while (token.kind == TokenKind::comment) token = next_or_comment();
  return token;
}

Token Lexer::next_or_comment() {
  while (is_space(peek())) ++at_;
  const std::size_t begin = at_;
  const TokenKind kind = scan();
  return {kind, begin, {text_.data() + begin, at_ - begin}};
}

TokenKind Lexer::scan() {
  if (at_ >= text_.size()) return TokenKind::end;
  const char c = peek();
  if (starts_word(c)) return scan_word();
  if (is_digit(c) || (c == '.' && is_digit(peek(1)))) return scan_number();
  if (c == '\'') {
    return standard_strings_ ? scan_string(false, TokenKind::string)
                             : scan_string(true, TokenKind::special_string);
  }
  if (c == '"') return scan_quoted_name();
  if (c == '$') return scan_dollar();
  if (c == '/' && peek(1) == '*') return scan_block_comment();
  if (c == '-' && peek(1) == '-') {
    skip_line();
    return TokenKind::comment;
  }
  ++at_;
  return TokenKind::symbol;
}

TokenKind Lexer::scan_word() {
  const char first = fold(peek());
  if (peek(1) == '\'' && (first == 'e' || first == 'b' || first == 'x' || first == 'n')) {
    ++at_;
    return scan_string(first == 'e' || (first == 'n' && !standard_strings_),
                       TokenKind::special_string);
  }
  if (first == 'u' && peek(1) == '&' && (peek(2) == '\'' || peek(2) == '"')) {
    at_ += 2;
    return peek() == '"' ? scan_quoted_name() : scan_string(false, TokenKind::special_string);
  }
  while (is_word_character(peek())) ++at_;
  return TokenKind::word;
}

TokenKind Lexer::scan_number() {
  skip_digits();
  if (peek() == '.' && peek(1) != '.') {
    ++at_;
    skip_digits();
  }
  const std::size_t exponent = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
  if (fold(peek()) == 'e' && is_digit(peek(exponent))) {
    at_ += exponent;
    skip_digits();
  }
  return TokenKind::number;
}

TokenKind Lexer::scan_string(bool escapes, TokenKind kind) {
  ++at_;
  while (at_ < text_.size()) {
    const char c = text_[at_++];
    if (c == '\\' && escapes) {
      at_ = std::min(at_ + 1, text_.size());
    } else if (c == '\'') {
      if (peek() != '\'') {
        if (!skip_to_continuation()) return kind;
        kind = TokenKind::special_string;
      }
      ++at_;
    }
  }
  return TokenKind::unterminated;
}

// Two quoted strings with a line break between them are one.
bool Lexer::skip_to_continuation() {
  const std::size_t end = at_;
  bool newline = false;
  while (is_space(peek()) || (peek() == '-' && peek(1) == '-')) {
    if (peek() == '-') {
      skip_line();
    } else {
      newline |= is_newline(text_[at_++]);
    }
  }
  if (newline && peek() == '\'') return true;
  at_ = end;
  return false;
}

TokenKind Lexer::scan_quoted_name() {
  while (peek() == '"') {
    const std::size_t close = text_.find('"', at_ + 1);
    if (close == std::string_view::npos) {
      at_ = text_.size();
      return TokenKind::unterminated;
    }
    at_ = close + 1;
  }
  return TokenKind::quoted_name;
}

TokenKind Lexer::scan_dollar() {
  const std::size_t begin = at_++;
  if (is_digit(peek())) {
    skip_digits();
    return TokenKind::parameter;
  }
  std::size_t length = 0;
  while (starts_word(peek(length)) || is_digit(peek(length))) ++length;
  if (peek(length) != '$') return TokenKind::symbol;
  const std::string_view tag = text_.substr(begin, length + 2);
  const std::size_t close = text_.find(tag, begin + tag.size());
  const bool closed = close != std::string_view::npos;
  at_ = closed ? close + tag.size() : text_.size();
  return closed ? TokenKind::special_string : TokenKind::unterminated;
}

TokenKind Lexer::scan_block_comment() {
  std::size_t depth = 0;
  while (at_ < text_.size()) {
    if (peek() == '/' && peek(1) == '*') {
      at_ += 2;
      ++depth;
    } else if (peek() == '*' && peek(1) == '/') {
      at_ += 2;
      if (--depth == 0) return TokenKind::comment;
    } else {
      ++at_;
    }
  }
  return TokenKind::unterminated;
}

void Lexer::skip_digits() {
  while (is_digit(peek())) ++at_;
}

void Lexer::skip_line() {
  while (at_ < text_.size() && !is_newline(peek())) ++at_;
}

Span read_list(Lexer& lexer, std::vector<Span>* items) {
  std::size_t depth = 0;
  Span item;
  for (;;) {
    const Token token = lexer.next();
    const bool closes = token.kind == TokenKind::end || (depth == 0 && token.is(')'));
    if (closes || (depth == 0 && token.is(','))) {
      if (items != nullptr) items->push_back(item);
      if (closes) return {token.begin, token.end()};
      item = {};
      continue;
    }
    if (token.is('(') || token.is('[')) ++depth;
    if (token.is(')') || token.is(']')) --depth;
    item = {item.end == 0 ? token.begin : item.begin, token.end()};
  }
}

}  // namespace shoal::sql
