#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/statements.h"
#include "sql/tokens.h"

namespace shoal::planner {

// Nothing unless the text is one statement that may run a query.
std::optional<sql::Statement> parse_query(const Request& request);

// Walks the queries of one text, inner ones first, and collects edits to it.
class Rewriter {
 public:
  virtual ~Rewriter() = default;

  // Nothing if there were no edits.
  std::optional<Piece> finish();

 protected:
  explicit Rewriter(const Request& request);
  // For SQL from the catalog that the request reaches.
  Rewriter(const Request& request, std::string_view catalog_text);

  virtual void on_query(const sql::Query& query) = 0;
  virtual void on_table(const sql::From& /*table*/) {}
  virtual void on_expression(const sql::Expr& expr) = 0;

  void walk(const sql::Query& query);
  void walk(const sql::Expr& expr);
  const sql::Cte* find_cte(const sql::Name& name) const;
  // Null for a CTE too.
  const catalog::Relation* relation_of(const sql::From& table) const;
  bool is_role_among(const std::vector<std::string>& roles) const;

  sql::Lexer lexer(std::size_t from) const;
  const sql::Tokens& tokens();
  void replace(sql::Span span, std::string text);
  void add(std::size_t at, std::string text) { edits_.emplace(std::pair(at, at), std::move(text)); }
  // Turns TABLE t into a SELECT, if that is where `table` stands.
  void spell_out_table_command(const sql::From& table);
  void replace_view(const sql::From& view, const std::string& query);

  const Request& request_;
  const Names names_;
  const bool is_catalog_text_ = false;
  std::vector<const sql::Cte*> ctes_;  // Those in scope.

 private:
  void walk(const sql::From& from);

  std::string_view text_;
  std::optional<sql::Tokens> tokens_;
  std::vector<const sql::Expr*> schema_qualified_;  // Columns written as schema.table.column.
  std::vector<const catalog::Relation*> views_;     // Replaced by their queries.
  // New text by the bytes that it replaces. Additions at one place keep their order.
  std::multimap<std::pair<std::size_t, std::size_t>, std::string> edits_;
};

}  // namespace shoal::planner
