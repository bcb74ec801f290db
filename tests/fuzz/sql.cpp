// The lexer and the literal scanner, with PostgreSQL's parser as their judge.

#include <algorithm>

#include "fuzz.h"
#include "sql/parser.h"
#include "sql/shape.h"
#include "sql/tokens.h"
#include "sql/without_values.h"

namespace shoal::fuzz {
namespace {

// Says whether all tokens end.
bool check_tokens(std::string_view text, bool standard_strings) {
  sql::Lexer lexer(text, standard_strings);
  std::size_t end = 0;
  for (sql::Token token; (token = lexer.next_or_comment()).kind != sql::TokenKind::end;) {
    require(token.begin >= end && !token.text.empty() && token.end() <= text.size(),
            "tokens follow each other within the text");
    end = token.end();
    if (token.kind == sql::TokenKind::unterminated) return false;
  }
  return true;
}

void check_literals(const sql::Expr& expr, const sql::Shape& shape) {
  const auto found = std::ranges::find(shape.literals, expr.location, [](const sql::Literal& own) {
    return static_cast<int>(own.begin);
  });
  if (expr.kind == sql::ExprKind::string && found != shape.literals.end())
    require(found->value == expr.text, "the scanner and the parser read a string alike");
  sql::for_each_operand(expr, [&](const sql::Expr& operand) { check_literals(operand, shape); });
}

// The text with other strings, which must have the same plan.
std::string with_other_strings(std::string_view text, const sql::Shape& shape) {
  sql::Splice splice(text);
  std::size_t copied = 0;
  for (const sql::Literal& literal : shape.literals) {
    if (text[literal.begin] == '\'')
      splice.copy({std::exchange(copied, literal.end), literal.begin}).add("'; -- '' /*'");
  }
  return splice.copy_from(copied).take_text();
}

}  // namespace

void sql_text(Input input) {
  const sql::Dialect dialect{.standard_strings = input.flag()};
  const std::string text =
      input.pick({"", "SELECT ", "UPDATE t SET a = "}) + std::string(input.rest());
  const bool is_terminated = check_tokens(text, dialect.standard_strings);
  sql::without_values(text, dialect.standard_strings, 100);
  sql::Shape shape, other;
  const bool has_shape = dialect.standard_strings && sql::scan_shape(text, shape);
  if (has_shape) {
    const std::string changed = with_other_strings(text, shape);
    require(sql::scan_shape(changed, other) && other.key == shape.key, "strings are not in a key");
  }
  if (text.find('\0') != std::string::npos) return;  // No message can hold it.

  const std::size_t statements = sql::find_statements(text, dialect).size();
  require(is_terminated, "what the parser accepts has no open token");
  require(!has_shape || statements == 1, "a shape is of one statement");
  const sql::Tokens tokens(sql::Lexer(text, dialect.standard_strings));
  for (std::size_t i = 0; i < tokens.size(); ++i)
    require(!tokens[i].is('(') || tokens[tokens.partner(i)].is(')'), "parentheses pair up");
  const auto statement = sql::parse(text, dialect);
  const auto* query = statement ? std::get_if<sql::Query>(&statement->body) : nullptr;
  if (!has_shape || query == nullptr) return;
  sql::for_each_clause(*query,
                       [&](const sql::Expr& expr, sql::Clause) { check_literals(expr, shape); });
}

}  // namespace shoal::fuzz
