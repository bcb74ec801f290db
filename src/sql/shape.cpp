#include "sql/shape.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "sql/lexer.h"

namespace shoal::sql {
namespace {

// Control characters stand for literals in a key. Text that has one outside quotes is declined.
constexpr char kStringMark = 1;

char number_mark(std::string_view number) {
  return static_cast<char>(kStringMark + 1 + static_cast<int>(type_of_number(number)));
}

bool starts_query(const Token& token) {
  return token.is("select") || token.is("update") || token.is("insert") || token.is("delete") ||
         token.is("with");
}

std::string_view unquote(std::string_view quoted, std::size_t text_size, std::string& storage) {
  const std::string_view body = quoted.substr(1, quoted.size() - 2);
  if (body.find('\'') == std::string_view::npos) return body;
  if (storage.capacity() < text_size) storage.reserve(text_size);  // Earlier views must not move.
  const std::size_t begin = storage.size();
  for (std::size_t i = 0; i < body.size(); i += body[i] == '\'' ? 2 : 1) storage += body[i];
  return std::string_view(storage).substr(begin);
}

// In encodings such as SJIS, the bytes after a non-ASCII one may look like anything.
bool is_plain(std::string_view token) {
  return std::ranges::all_of(token, [](unsigned char c) { return c >= ' ' && c < 0x80; });
}

}  // namespace

NumberType type_of_number(std::string_view number) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), value);
  if (error != std::errc() || end != number.end()) return NumberType::numeric;
  return value == static_cast<std::int32_t>(value) ? NumberType::int4 : NumberType::int8;
}

bool scan_shape(std::string_view text, Shape& shape) {
  shape.key.clear();
  shape.literals.clear();
  shape.unescaped.clear();
  if (text.size() > std::numeric_limits<std::uint32_t>::max()) return false;

  Lexer lexer(text);
  const Token first = lexer.next();
  if (!starts_query(first)) return false;

  std::size_t copied = first.begin;
  const auto replace = [&](const Token& token, char mark) {
    shape.key.append(text.data() + copied, token.begin - copied);
    shape.key += mark;
    copied = token.end();
  };
  const auto add_literal = [&](const Token& token, char mark, std::string_view value) {
    replace(token, mark);
    shape.literals.push_back(
        {static_cast<std::uint32_t>(token.begin), static_cast<std::uint32_t>(token.end()), value});
  };

  for (;;) {
    const Token token = lexer.next_or_comment();
    switch (token.kind) {
      case TokenKind::quoted_name:
        break;
      case TokenKind::comment:
        replace(token, ' ');
        break;
      case TokenKind::string:
        add_literal(token, kStringMark, unquote(token.text, text.size(), shape.unescaped));
        break;
      case TokenKind::number:
        if (token.end() < text.size() && is_word_character(text[token.end()])) return false;
        add_literal(token, number_mark(token.text), token.text);
        break;
      case TokenKind::word:
      case TokenKind::symbol:
        if (!is_plain(token.text)) return false;
        if (!token.is(';')) break;
        [[fallthrough]];
      case TokenKind::end:
        shape.key.append(text.data() + copied, token.begin - copied);
        return lexer.next().kind == TokenKind::end;
      default:
        return false;
    }
  }
}

}  // namespace shoal::sql
