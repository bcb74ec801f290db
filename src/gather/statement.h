#pragma once

#include <span>

#include "gather/plan.h"
#include "planner/statements.h"
#include "sql/outline.h"

namespace shoal::gather {

using Use = planner::Bindings::Use;

// A query that each of its shards can answer for its own rows.
struct Placed {
  Input input;
  bool writes = false;
  bool shares_groups = false;
  bool shares_duplicates = false;
};

// The text that is being cut, with its tree and the meaning of its names.
class Statement {
 public:
  Statement(std::string text, const planner::Context& context);
  Statement(const Statement&) = delete;

  const std::string& text() const { return text_; }
  const sql::Tokens& tokens() const { return tokens_; }
  const sql::Query& query() const { return query_; }
  const planner::Names& names() const { return request_.names; }
  const planner::Analysis& analysis() const { return analysis_; }
  const planner::Bindings::Select& facts(const sql::Query& query) const {
    return analysis_.bindings.queries.at(&query);
  }
  const planner::Bindings::Item& item(const sql::From& table) const {
    return analysis_.bindings.items.at(&table);
  }

  sql::Range whole() const { return {0, tokens_.size()}; }
  // Empty for an empty range.
  std::string operator[](sql::Range range) const;
  std::size_t token_of(const sql::Expr& expr) const;
  sql::Range range_of(const Use& use) const;
  // Of an item's columns. For null, all that are not known to be of one.
  std::span<const Use* const> uses_of(const sql::From* item) const;
  std::span<const Use* const> uses_with_schema() const { return uses_with_schema_; }
  std::span<const Use> uses_in(sql::Range range) const;
  std::span<const sql::From* const> tables() const { return tables_; }
  std::span<const sql::From* const> tables_in(sql::Range range) const;
  // True if it names a column, or else a CTE, of a query above `depth`.
  bool reads_outside(sql::Range range, std::size_t depth) const;
  bool reads_ctes_outside(sql::Range range, std::size_t depth) const;
  // A name from the catalog or from a Field, as SQL.
  std::string quoted(std::string_view name) const;

  // Nothing if a shard would need the rows of another. With `is_part`, the outermost query may
  // group, sort and limit each shard's rows.
  std::optional<Placed> place(std::string sql, bool is_part = false) const;
  // True if the query calls a function that may give another result each time.
  bool is_volatile(const std::string& sql) const;
  // Says whether there is time to try a part of this size. Nested parts are each read again.
  bool can_afford(sql::Range range);

 private:
  std::string text_;
  planner::Request request_;
  sql::Tokens tokens_;
  sql::Query query_;
  planner::Analysis analysis_;
  std::vector<const sql::From*> tables_;  // With references to CTEs, in the text's order.
  std::map<const sql::From*, std::vector<const Use*>> uses_by_item_;
  std::vector<const Use*> uses_with_schema_;
  std::size_t tokens_tried_ = 0;
};

// A user's table or view. Others, such as catalogs and temporary tables, stay on the home shard.
bool is_shipped(const planner::Bindings::Item& item);
// True for a use of ctid, tableoid and their kin.
inline bool is_system_column(const Use& use, std::string_view name) {
  return !use.field && use.expr->text == name;
}
const std::string& alias_of(const sql::From& table);

// Replaces each view that no shard can answer for its own rows with its definition.
std::unique_ptr<Statement> expand_views(std::string_view text, const planner::Context& context,
                                        std::vector<std::string>& checks);

}  // namespace shoal::gather
