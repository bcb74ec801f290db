#include "metastore/redefinition.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "sql/lexer.h"

namespace shoal::metastore {
namespace {

using Tokens = std::vector<sql::Token>;

// With its semicolon. Those inside BEGIN ATOMIC end nothing.
Tokens next_statement(sql::Lexer& lexer) {
  Tokens tokens;
  int depth = 0;
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    tokens.push_back(token);
    if (token.is("atomic") || token.is("case")) ++depth;
    if (token.is("end")) --depth;
    if (token.is(';') && depth == 0) break;
  }
  return tokens;
}

bool is_any_of(const sql::Token& token, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(keywords, [&](std::string_view word) { return token.is(word); });
}

}  // namespace

std::string redefinition_of(std::string_view script, bool is_live) {
  std::string result;
  sql::Lexer lexer(script);
  for (Tokens tokens; (tokens = next_statement(lexer)).size() > 1;) {
    const auto from = [&](const sql::Token& first) {
      return script.substr(first.begin, tokens.back().end() - first.begin);
    };
    if (is_live && tokens[0].is("create") && tokens[1].is("view")) {
      const auto name = script.substr(tokens[2].begin, tokens[4].end() - tokens[2].begin);
      result += fmt::format("SELECT pg_temp.redefine_view({}, {});\n", quote_literal(name),
                            quote_literal(from(tokens[5])));
    } else if (tokens[0].is("create") &&
               is_any_of(tokens[1], {"function", "procedure", "aggregate", "view"})) {
      result.append("CREATE OR REPLACE ").append(from(tokens[1])).push_back('\n');
    } else if (is_any_of(tokens[0], {"do", "grant"}) ||
               (!is_live && std::ranges::any_of(
                                tokens, [](const auto& token) { return token.is("trigger"); }))) {
      result.append(from(tokens[0])).push_back('\n');
    }
  }
  return result;
}

}  // namespace shoal::metastore
