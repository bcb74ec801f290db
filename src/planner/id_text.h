#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/names.h"
#include "planner/plan.h"

// Finds the ids that a router can draw itself, and writes them into statements.
namespace shoal::planner {

// Nothing unless the column is an identity, or its whole default is a call of nextval.
std::optional<catalog::IdSource> id_source(const catalog::Relation& table,
                                           const catalog::Column& column, const Names& names);
// The same for `value`, which is stored in the column.
std::optional<catalog::IdSource> id_source(const catalog::Relation& table,
                                           const catalog::Column& column, const sql::Expr& value,
                                           const Names& names);

inline bool is_same_sequence(const catalog::IdSource& a, const catalog::IdSource& b) {
  return a.relation == b.relation && a.identity_column == b.identity_column;
}

// For a sub-key whose default is floor(random() * n), which a router can choose as well as a shard.
std::optional<catalog::IdSource> part_source(const catalog::Relation& table,
                                             const catalog::Column& column);

// True if `sql` could tell, or change, the order in which a statement's ids are drawn.
bool mentions_sequences(std::string_view sql);

// As a shard key.
placement::Locator locate_id(std::int64_t id, const placement::Keyspace& keyspace);

// Tells the shard that the id in the row at hand is fresh. It takes and gives a text.
std::string declare_fresh(const catalog::IdSource& source, std::string_view id);

struct Redirection {
  std::string_view builtin;
  std::string_view function;
  std::string first_arguments;
};
// Calls other functions in place of built-in ones. Nothing if `sql` calls none of them.
std::optional<Piece> redirect_calls(std::string_view sql, const std::vector<Redirection>& list);

// The text of each call of currval and lastval. Empty unless all their arguments are constant.
std::vector<std::string> find_id_readings(std::string_view sql);
// Puts `values` in the place of those calls.
std::optional<Piece> fill_id_readings(std::string_view sql, const std::vector<std::string>& calls,
                                      const Row& values);

}  // namespace shoal::planner
