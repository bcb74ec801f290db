#include "planner/rewriter.h"

#include <algorithm>

#include "base/text.h"
#include "sql/outline.h"

namespace shoal::planner {

// The router's own commands pass this way too.
std::optional<sql::Statement> parse_query(const Request& request) {
  constexpr std::string_view kOpeners[] = {"select", "with",    "values", "table", "insert",
                                           "update", "delete",  "merge",  "copy",  "call",
                                           "create", "declare", "explain"};
  const sql::Token first = request.lexer().next();
  if (!first.is('(') &&
      std::ranges::none_of(kOpeners, [&](std::string_view word) { return first.is(word); })) {
    return std::nullopt;
  }
  try {
    return sql::parse(request.text, request.names.dialect());
  } catch (const Error& error) {
    if (error.sqlstate() != "42601") throw;
    return std::nullopt;
  }
}

Rewriter::Rewriter(const Request& request)
    : request_(request), names_(request.names), text_(request.text) {}

Rewriter::Rewriter(const Request& request, std::string_view catalog_text)
    : request_(request),
      names_(request.names.for_catalog_text()),
      is_catalog_text_(true),
      text_(catalog_text) {}

void Rewriter::walk(const sql::Query& query) {
  const std::size_t outer_ctes = ctes_.size();
  for (const sql::Cte& cte : query.with) {
    if (query.recursive) ctes_.push_back(&cte);
  }
  for (const sql::Cte& cte : query.with) {
    walk(*cte.query);
    if (!query.recursive) ctes_.push_back(&cte);
  }
  for (const sql::From& from : query.from) walk(from);
  for (const sql::Query& input : query.inputs) walk(input);
  sql::for_each_own_clause(query, [this](const sql::Expr& expr, sql::Clause) { walk(expr); });
  on_query(query);
  ctes_.resize(outer_ctes);
}

void Rewriter::walk(const sql::From& from) {
  if (from.kind == sql::From::Kind::table) on_table(from);
  if (from.query) walk(*from.query);
  for (const sql::Expr& expr : from.expressions) walk(expr);
  for (const sql::From& side : from.sides) walk(side);
  if (from.on) walk(*from.on);
}

void Rewriter::walk(const sql::Expr& expr) {
  on_expression(expr);
  if ((expr.kind == sql::ExprKind::column || expr.kind == sql::ExprKind::star) &&
      !expr.schema.empty()) {
    schema_qualified_.push_back(&expr);
  }
  sql::for_each_operand(expr, [this](const sql::Expr& operand) { walk(operand); });
  if (expr.query) walk(*expr.query);
}

const sql::Cte* Rewriter::find_cte(const sql::Name& name) const {
  const auto found = std::ranges::find(ctes_.rbegin(), ctes_.rend(), name.name, &sql::Cte::name);
  return name.schema.empty() && found != ctes_.rend() ? *found : nullptr;
}

const catalog::Relation* Rewriter::relation_of(const sql::From& table) const {
  return find_cte(table.table) == nullptr ? names_.find(table.table).relation : nullptr;
}

bool Rewriter::is_role_among(const std::vector<std::string>& roles) const {
  return std::ranges::count(roles, request_.names.spelling(names_.context().role)) > 0;
}

sql::Lexer Rewriter::lexer(std::size_t from) const {
  return is_catalog_text_ ? sql::Lexer(text_, true, from) : request_.lexer(from);
}

const sql::Tokens& Rewriter::tokens() {
  if (!tokens_) tokens_.emplace(lexer(0));
  return *tokens_;
}

void Rewriter::replace(sql::Span span, std::string text) {
  if (span.begin > 0 && sql::is_word_character(text_[span.begin - 1])) text.insert(0, " ");
  edits_.emplace(std::pair(span.begin, span.end), std::move(text));
}

void Rewriter::spell_out_table_command(const sql::From& table) {
  const std::size_t first = sql::range_of_table(table, tokens()).begin;
  // No label stands before a table, so the word is a keyword even in CREATE TABLE ... AS TABLE.
  if (first > 0 && tokens()[first - 1].is("table"))
    replace(tokens().span({first - 1, first}), "SELECT * FROM ");
}

void Rewriter::replace_view(const sql::From& view, const std::string& query) {
  spell_out_table_command(view);
  replace(tokens().span(sql::range_of_table_name(view, tokens())),
          "(" + query + ") " + (view.alias.empty() ? quote_name(view.table.name) : ""));
  views_.push_back(relation_of(view));
}

std::optional<Piece> Rewriter::finish() {
  // A subquery is in no schema.
  for (const sql::Expr* column : schema_qualified_) {
    const auto* relation = names_.find({column->schema, column->qualifier}).relation;
    if (std::ranges::count(views_, relation) == 0) continue;
    const std::size_t first = tokens().at(static_cast<std::size_t>(column->location));
    replace({tokens()[first].begin, tokens()[tokens().after_name(first) - 3].begin}, "");
  }
  if (edits_.empty()) return std::nullopt;
  sql::Splice splice(text_);
  std::size_t copied = 0;
  for (const auto& [span, text] : edits_) {
    splice.copy({copied, span.first}).add(text);
    copied = span.second;
  }
  splice.copy_from(copied);
  return Piece{.sql = splice.take_text(), .origins = splice.take_origins()};
}

}  // namespace shoal::planner
