#include "planner/insert_text.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace shoal::planner {
namespace {

using sql::Token;
using sql::TokenKind;

void find_parameters(sql::Lexer lexer, InsertText& result) {
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    if (token.kind != TokenKind::parameter) continue;
    std::size_t number = 0;
    std::from_chars(token.text.begin() + 1, token.text.end(), number);
    if (number == 0 || number > kMaxParameters) {
      throw Error("42P02", "there is no parameter " + std::string(token.text));
    }
    result.parameters.emplace_back(token.begin, number - 1);
    result.parameter_count = std::max(result.parameter_count, number);
  }
}

bool follows_target(const Token& token) {
  return token.is('(') || token.is("values") || token.is("overriding") || token.is("default") ||
         token.is("select") || token.is("with");
}

}  // namespace

InsertText locate_insert(const sql::Query& insert, const Request& request) {
  InsertText result{std::string(request.text)};
  find_parameters(request.lexer(), result);
  const auto target = static_cast<std::size_t>(insert.target->table.location);

  // VALUES and OVERRIDING can be names too, but only after a dot or AS, or inside the list.
  sql::Lexer lexer = request.lexer(target);
  Token previous = lexer.next();
  Token token = lexer.next();
  const auto advance = [&] { previous = std::exchange(token, lexer.next()); };
  while (token.kind != TokenKind::end &&
         (previous.is('.') || previous.is("as") || !follows_target(token))) {
    advance();
  }
  if (!insert.columns.empty()) {
    result.columns_end = sql::read_list(lexer).end - 1;
    advance();
  }

  result.overriding.begin = token.begin;
  if (token.is("overriding")) {
    while (!previous.is("value")) advance();
  }
  result.overriding.end = token.begin;
  std::size_t wrappers = 0;
  for (; token.is('('); advance()) ++wrappers;
  result.values.begin = result.overriding.end;
  if (insert.inputs.empty()) {
    result.values.end = lexer.next().end();
    return result;
  }
  for (std::size_t row = 0; row < insert.inputs[0].rows.size(); ++row) {
    if (row > 0) lexer.next();
    lexer.next();
    result.values.end = sql::read_list(lexer, &result.items).end;
  }
  for (; wrappers > 0; --wrappers) result.values.end = lexer.next().end();
  return result;
}

bool evaluates_default(const catalog::Relation& table, const catalog::Column& column,
                       const Names& names) {
  const bool is_key = table.key_place(column.name).has_value();
  return (is_key && !column.default_sql.empty()) || default_needs_home(column, names.catalog());
}

std::string default_sql(const catalog::Relation& table, const catalog::Column& column,
                        const Names& names) {
  if (column.identity == 0) return names.client_text(column.default_sql);
  const std::string name = quote_name(table.schema) + "." + quote_name(table.name);
  return names.client_text("shoal.next_identity(" + quote_literal(name) + ", " +
                           quote_literal(column.name) + ")");
}

PieceBuilder& PieceBuilder::copy(sql::Span span) {
  splice_.copy(span);
  auto parameter =
      std::ranges::lower_bound(source_.parameters, std::pair(span.begin, std::size_t{0}));
  for (; parameter != source_.parameters.end() && parameter->first < span.end; ++parameter) {
    used_[parameter->second] = true;
  }
  return *this;
}

}  // namespace shoal::planner
