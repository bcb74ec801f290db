#pragma once

#include "gather/cutter.h"

namespace shoal::gather {

// The columns that the shards compute from a SELECT's FROM and WHERE, and the edits that make the
// rest of the SELECT read them.
class Cutter::Core {
 public:
  Core(const Select& select, const Statement& statement);

  // Each of these returns the position of a column, which it adds if it is new.
  std::size_t add(const std::string& identity, const std::string& sql, std::string_view name);
  std::size_t add_expression(sql::Range range);
  std::size_t add_use(const Use& use);
  std::optional<std::size_t> find_expression(sql::Range range) const;
  std::optional<std::size_t> find_field(const planner::Field& field) const;

  // How the finishing query names a column.
  std::string reference(std::size_t column) const { return alias_ + "." + names_[column]; }
  std::size_t width() const { return names_.size(); }

  // These return false if the SELECT cannot be cut here. Stars come before all other columns.
  bool ship_stars();
  // Ships the columns that are named outside FROM, WHERE and the edits so far.
  bool ship_uses();
  // The query for the shards, up to its select list.
  std::string select_list();
  // Likewise, up to its WHERE.
  std::string select_sql() { return select_list() + " " + statement_[select_.outline.rows]; }
  // Completes the edits.
  Edits finish(std::size_t input);

  Edits edits;
  std::map<Column, std::size_t> origins;
  std::set<std::size_t> used;  // By `ship_uses`.

 private:
  std::size_t add_name(const std::string& identity, std::string_view name);
  std::set<const sql::Expr*> output_references() const;

  const Select& select_;
  const Statement& statement_;
  std::string alias_;
  std::vector<std::string> items_;  // Of the select list.
  std::vector<std::string> names_;  // Quoted.
  std::set<std::string, std::less<>> taken_names_;
  std::map<std::string, std::size_t> columns_;  // By identity.
};

}  // namespace shoal::gather
