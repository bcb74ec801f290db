#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/clock.h"
#include "planner/insert_text.h"
#include "planner/rewriter.h"

namespace shoal::planner {

// Finds where one text reads the clock, and collects the edits that pin it.
class ClockRewriter final : public Rewriter {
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

  explicit ClockRewriter(Job& job) : Rewriter(job.request), job_(job) {}

  void visit(const sql::Statement& statement);

  // The columns that a COPY leaves to defaults which need pinning.
  std::vector<const catalog::Column*> copy_defaults(const sql::Copy& copy);

 private:
  using Columns = std::vector<const catalog::Column*>;

  ClockRewriter(Job& job, std::string_view catalog_text);

  // clock.cpp
  void on_query(const sql::Query& query) override;
  void on_table(const sql::From& from) override;
  void on_expression(const sql::Expr& expr) override;
  void pin_keyword(const sql::Expr& value);
  void pin_call(const sql::Expr& call);
  void pin_literal(const sql::Expr& cast);
  // A view's query or a default, in the catalog's encoding. Nothing if it needs no change.
  const std::optional<std::string>& pinned(const std::string& sql, bool is_expression);
  bool needs_pinning(const catalog::Relation& view);
  std::string own_text(const std::string& catalog_text) const;
  bool has_rights(const catalog::Relation& relation) const;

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
  const catalog::Relation* numbered_ = nullptr;  // The table whose ids are being spelled out.
};

// `what` cannot be given the transaction's time.
Error cannot_pin(const std::string& what, std::string hint);

}  // namespace shoal::planner
