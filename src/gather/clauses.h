#pragma once

#include "gather/statement.h"

// What the clauses of a query mean, for more than one kind of cut.
namespace shoal::gather {

// One SELECT that could be cut.
struct Select {
  const sql::Query& query;
  const planner::Bindings::Select& facts;
  sql::Outline outline;
};

// Nothing for a query of another form.
std::optional<Select> select_of(const sql::Query& query, const Statement& statement);

// The column that `expr` is, if that is certain.
const planner::Field* field_of(const sql::Expr& expr, const Statement& statement);
// The output that an item of ORDER BY or DISTINCT ON, or else of GROUP BY, names or numbers.
std::optional<std::size_t> sorted_output(const sql::Expr& item, const Select& select,
                                         const Statement& statement);
std::optional<std::size_t> grouped_output(const sql::Expr& item, const Select& select,
                                          const Statement& statement);
// The target that gives this output; a star gives several.
std::size_t target_of(std::size_t output, const Select& select);
// True if the number and the names of the outputs are known.
bool has_known_outputs(const Select& select);
// A clause that takes enough of one shard's rows for the page; empty for all of them.
std::string shard_limit(const Select& select, const Statement& statement);
// The keys of ORDER BY as expressions over FROM. Nothing unless each row gives one output row.
std::optional<std::vector<std::string>> keys_of_rows(const Select& select,
                                                     const Statement& statement);
// ORDER BY of those keys, after a space. Empty for none.
std::string order_clause(const std::vector<std::string>& keys, const Select& select,
                         const Statement& statement);
// Nothing unless the router can count its rows: they are constants, without WITH TIES.
std::optional<Page> page_of(const Select& select);
// Its WITH and a space, if anything reads it.
std::string with_clause(const Select& select, const Statement& statement);

// What tells the rows of a table apart on one shard.
struct Identity {
  std::vector<std::string> columns;
  bool by_place = false;  // It has no primary key, and an update changes a row's identity.
  std::string locator;    // Of the shard key, if it has one.

  // A condition: the row is one of those that the input has in its columns from `first` on.
  Template is_among(std::size_t input, std::size_t first) const;
};
Identity identity_of(const sql::From& table, const Statement& statement);
// SQL for the locator of these values, once they are stored as the table's shard key.
std::string locator_of(std::span<const std::string> key, const catalog::Relation& table,
                       const Statement& statement);

}  // namespace shoal::gather
