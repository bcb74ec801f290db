#include <charconv>

#include "catalog/body.h"

namespace shoal::catalog {
namespace {

using Spelling = std::optional<std::string>;
using Parameters = std::vector<const sql::Expr*>;

std::string as_parameter(const sql::Expr& value, Parameters& parameters) {
  parameters.push_back(&value);
  return " $" + std::to_string(parameters.size()) + " ";
}

bool is_table_name(const sql::Expr& expr) {
  if (expr.kind == sql::ExprKind::cast) return expr.text == "regclass";
  return expr.kind == sql::ExprKind::column && expr.qualifier.empty() &&
         (expr.text == "tg_table_name" || expr.text == "tg_table_schema");
}

Spelling spell_format(const std::vector<sql::Expr>& args, Parameters& parameters) {
  if (args[0].kind != sql::ExprKind::string) return std::nullopt;
  const std::string& pattern = args[0].text;
  std::string text;
  std::size_t next = 1;
  for (const char* at = pattern.c_str(); *at != 0; ++at) {
    const bool is_directive = *at == '%';
    if (is_directive) ++at;
    if (!is_directive || *at == '%') {
      text += *at;
      continue;
    }
    if (const char* end = std::from_chars(at, pattern.c_str() + pattern.size(), next).ptr;
        end != at) {
      if (*end != '$') return std::nullopt;
      at = end + 1;
    }
    if (next >= args.size()) return std::nullopt;
    const sql::Expr& argument = args[next++];
    Spelling piece;
    if (*at == 'I') piece = kAnyName;
    if (*at == 'L') piece = as_parameter(argument, parameters);
    if (*at == 's') piece = spell_out(argument, parameters);
    if (!piece) return std::nullopt;
    text += *piece;
  }
  return text;
}

}  // namespace

Spelling spell_out(const sql::Expr& expr, Parameters& parameters) {
  if (expr.kind == sql::ExprKind::string) return expr.text;
  if (is_table_name(expr)) return std::string(kAnyName);
  if (expr.args.empty() || !expr.may_be_builtin()) return std::nullopt;
  if (expr.kind == sql::ExprKind::cast && expr.text == "text")
    return spell_out(expr.args[0], parameters);
  if (expr.kind == sql::ExprKind::operation && expr.text == "||" && expr.args.size() == 2) {
    const Spelling left = spell_out(expr.args[0], parameters);
    const Spelling right = spell_out(expr.args[1], parameters);
    return left && right ? Spelling(*left + *right) : std::nullopt;
  }
  if (expr.kind != sql::ExprKind::call) return std::nullopt;
  if (expr.text == "format") return spell_format(expr.args, parameters);
  if (expr.text == "quote_ident") return std::string(kAnyName);
  if (expr.text == "quote_literal" || expr.text == "quote_nullable") {
    return as_parameter(expr.args[0], parameters);
  }
  return std::nullopt;
}

}  // namespace shoal::catalog
