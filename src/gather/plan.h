#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gather/template.h"
#include "planner/constant.h"
#include "planner/planner.h"

// Plans for queries that no shard can answer alone. Shards answer the inputs, and the home shard
// finishes the query over their rows. All SQL here keeps the client's parameter numbers.
namespace shoal::gather {

// A query whose rows, from all of its shards together, stand in for a part of the statement.
struct Input {
  std::string sql;
  std::shared_ptr<const planner::Route> route;
  bool sharded = false;
  bool filtered = false;    // It may well have few rows.
  bool repeatable = false;  // Running it twice does no harm.
};

// A row of input `target` matters only if a row of `source` has the same value.
struct Link {
  std::size_t source = 0;
  std::size_t source_column = 0;
  std::size_t target = 0;
  std::size_t target_column = 0;
};

struct SortKey {
  std::size_t column = 0;  // Of the input.
  bool descending = false;
  bool nulls_first = false;
};

// The router can finish the query itself, if it can compare the keys of the only input.
struct Merge {
  std::string sql;  // The result's columns, then the keys.
  std::vector<SortKey> keys;
  planner::Constant count;  // NULL for all rows.
  planner::Constant offset;
  bool with_ties = false;
};

struct Plan {
  std::vector<Input> inputs;
  std::vector<Link> links;
  Template finish;
  std::optional<Merge> merge;
  // Queries that fail unless the client may read the views that were replaced by their definitions.
  std::vector<std::string> checks;
  // The statement is cut once, above its FROM and WHERE.
  bool is_partial = false;
};

// c0, c1 and so on: names for a subquery's columns.
std::string column_list(std::size_t count);

// The planner does not know the types of expressions, so a server has to accept each plan. One that
// it rejects is made again with the next effort, which leaves less to the shards.
enum class Effort { everything, joins, filters, columns };

// `text` is one query that the home shard has accepted. Throws 0A000 for what cannot be done.
Plan plan(std::string_view text, const planner::Context& context, Effort effort);

}  // namespace shoal::gather
