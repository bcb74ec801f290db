#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/clock.h"
#include "planner/insert_text.h"

namespace shoal::planner {

// Finds where one text reads the clock, and collects the edits that pin it.
class ClockRewriter {
 public:
  // Shared by a statement and the views and defaults that it reaches.
  struct Job {
    const Request& request;
    Instants instants;  // With none, it only fills in `use`.
    bool fills_copy = false;
    bool spells_ids = false;
    ClockUse use;
    std::map<const std::string*, std::optional<std::string>> pinned;  // By the catalog's text.
    int depth = 0;
  };

  explicit ClockRewriter(Job& job)
      : job_(job), text_(job.request.text), names_(job.request.names) {}

  void visit(const sql::Statement& statement);
  std::optional<Piece> finish();

  // The columns that a COPY leaves to defaults which need pinning.
  std::vector<const catalog::Column*> copy_defaults(const sql::Copy& copy);

 private:
  using Columns = std::vector<const catalog::Column*>;

  ClockRewriter(Job& job, std::string_view catalog_text);

  // clock.cpp
  void visit(const sql::Query& query);
  void visit(const sql::From& from);
  void visit(const sql::Expr& expr);
  void pin_keyword(const sql::Expr& value);
  void pin_call(const sql::Expr& call);
  void pin_literal(const sql::Expr& cast);
  void pin_view(const sql::From& from);
  const sql::Cte* find_cte(const sql::Name& name) const;
  // A view's query or a default, in the catalog's encoding. Nothing if it needs no change.
  const std::optional<std::string>& pinned(const std::string& sql, bool is_expression);
  bool needs_pinning(const catalog::Relation& view);
  std::string own_text(const std::string& catalog_text) const;
  bool has_rights(const catalog::Relation& relation) const;
  sql::Lexer lexer(std::size_t from) const;
  void replace(sql::Span span, std::string text);
  void add(std::size_t at, std::string text) { edits_.emplace(std::pair(at, at), std::move(text)); }

  // clock_defaults.cpp
  void pin_defaults(const sql::Query& write);
  void pin_assignments(const catalog::Relation& table, const std::vector<sql::Target>& list);
  void pin_default(const catalog::Column& column, const sql::Expr& value);
  void pin_insert(const catalog::Relation& table, const sql::Query& insert);
  void pin_merge(const catalog::Relation& table, const sql::Query& merge);
  void pin_copy(const sql::Copy& copy);
  bool needs_pinning(const catalog::Column& column);
  std::string pinned_default(const catalog::Column& column);
  std::optional<Columns> find_columns(const catalog::Relation& table,
                                      const std::vector<std::string>& names) const;
  Columns omitted(const catalog::Relation& table, const Columns& given);
  // Lengthens the column list, and returns the values that each row needs at its end.
  std::string add_columns(const InsertText& text, const Columns& given, const Columns& added);
  void add_to_rows(const InsertText& text, std::size_t width, const std::string& values);
  void add_to_query(const InsertText& text, const sql::Query& source, const std::string& values);
  std::optional<std::size_t> width_of(const sql::Query& query);
  std::optional<std::size_t> width_of(const sql::From& from, std::string_view qualifier);

  Job& job_;
  std::string_view text_;
  Names names_;
  bool is_catalog_text_ = false;
  const catalog::Relation* numbered_ = nullptr;     // The table whose ids are being spelled out.
  std::vector<const sql::Cte*> ctes_;               // Those in scope.
  std::vector<const sql::Expr*> schema_qualified_;  // Columns written as schema.table.column.
  std::vector<const catalog::Relation*> views_;     // Replaced by their queries.
  // New text by the bytes that it replaces. Additions at one place keep their order.
  std::multimap<std::pair<std::size_t, std::size_t>, std::string> edits_;
};

// `what` cannot be given the transaction's time.
Error cannot_pin(const std::string& what, std::string hint);

}  // namespace shoal::planner
