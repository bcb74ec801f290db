#include "planner/passwords.h"

#include "auth/url.h"
#include "base/error.h"
#include "base/text.h"
#include "sql/lexer.h"
#include "sql/parser.h"

namespace shoal::planner {
namespace {

using sql::Token;
using sql::TokenKind;

bool is_text(const Token& token) {
  return token.kind == TokenKind::string || token.kind == TokenKind::special_string;
}

bool is_name(const Token& token, std::string_view name) {
  return token.is(name) || (token.kind == TokenKind::quoted_name &&
                            token.text.substr(1, token.text.size() - 2) == name);
}

bool begins_role(const Token& verb, const Token& noun) {
  return (verb.is("create") || verb.is("alter")) &&
         (noun.is("role") || noun.is("user") || noun.is("group"));
}

Token first_token(std::string_view text) {
  sql::Lexer lexer(text);
  Token token = lexer.next();
  while (token.is(';')) token = lexer.next();
  return token;
}

bool names_url_function(std::string_view lower) {
  return lower.find("add_shard") != lower.npos || lower.find("add_replica") != lower.npos;
}

// `literal` must be one.
std::string value_of_literal(std::string_view literal, const Context& context) {
  const auto statement = sql::parse("SELECT " + std::string(literal),
                                    {context.client_encoding, context.standard_conforming_strings});
  return std::get<sql::Query>(statement.value().body).outputs.at(0).value.text;
}

Error password_in_pieces() {
  return Error("22023", "cannot take the password out of a URL that is put together in SQL")
      .hint(
          "Leave it out. Routers log in with the home shard's, or with one from their password "
          "file.");
}

// Calls `replace(value, is_joined)` for each literal.
template <typename Replace>
std::optional<std::string> with_literals(std::string_view text, const Context& context,
                                         const Replace& replace) {
  sql::Splice result(text);
  std::size_t copied = 0;
  sql::Lexer lexer(text, context.standard_conforming_strings);
  for (Token previous, token = lexer.next(); token.kind != TokenKind::end;
       previous = std::exchange(token, lexer.next())) {
    if (!is_text(token)) continue;
    sql::Lexer ahead = lexer;
    const Token next = ahead.next();
    const std::size_t end = next.is("uescape") ? ahead.next().end() : token.end();
    if (token.begin < copied) continue;
    const std::optional<std::string> value =
        replace(value_of_literal(text.substr(token.begin, end - token.begin), context),
                previous.is('|') || next.is('|'));
    if (value)
      result.copy({std::exchange(copied, end), token.begin}).add(' ' + quote_literal(*value));
  }
  if (copied == 0) return std::nullopt;
  return result.copy_from(copied).take_text();
}

std::optional<std::string> with_plain_urls(std::string_view text, const Context& context) {
  return with_literals(text, context, [](const std::string& value, bool is_joined) {
    if (is_joined && auth::may_hold_password(value)) throw password_in_pieces();
    return without_url_password(value);
  });
}

}  // namespace

bool may_hold_passwords(std::string_view text) {
  if (names_url_function(lowercase(text))) return true;
  const bool is_block = first_token(text).is("do");
  sql::Lexer lexer(text);
  bool names_role = false;
  for (Token previous, token = lexer.next(); token.kind != TokenKind::end;
       previous = std::exchange(token, lexer.next())) {
    names_role |= begins_role(previous, token);
    // The word PASSWORD may be what is misspelled.
    if (names_role && (token.is("password") || is_text(token))) return true;
    if (is_block && lowercase(token.text).find("password") != std::string::npos) return true;
  }
  return false;
}

bool defines_password(std::string_view text) {
  const Token first = first_token(text);
  return (first.is("do") || begins_role(first, sql::Lexer(text, true, first.end()).next())) &&
         may_hold_passwords(text);
}

bool gives_url(std::string_view text, const Context& context) {
  const bool is_on_path = context.search_path.find("shoal") != std::string::npos;
  const bool is_block = first_token(text).is("do");
  sql::Lexer lexer(text, context.standard_conforming_strings);
  Token before, previous;
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    if (is_block && is_text(token) && token.text.find("shoal") != std::string_view::npos &&
        names_url_function(lowercase(token.text))) {
      return true;
    }
    if ((is_name(token, "add_shard") || is_name(token, "add_replica")) &&
        (previous.is('.') ? is_name(before, "shoal") : is_on_path) &&
        sql::Lexer(lexer).next().is('(')) {
      return true;
    }
    before = std::exchange(previous, token);
  }
  return false;
}

std::optional<std::string> without_url_passwords(std::string_view text, const Context& context) {
  if (!gives_url(text, context)) return std::nullopt;
  if (!first_token(text).is("do")) return with_plain_urls(text, context);
  return with_literals(text, context, [&context](const std::string& body, bool) {
    return with_plain_urls(body, context);
  });
}

std::optional<std::string> without_url_password(std::string_view value) {
  if (!auth::may_hold_password(value)) return std::nullopt;
  std::string plain = auth::without_passwords(std::string(value));
  if (plain == value) return std::nullopt;
  // As a pattern for format(), it would now take the wrong arguments.
  if (value.find("=%s") != value.npos || value.find("=%L") != value.npos)
    throw password_in_pieces();
  return plain;
}

}  // namespace shoal::planner
