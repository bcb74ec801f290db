#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gather/template.h"
#include "planner/constant.h"
#include "planner/planner.h"
#include "planner/scan_order.h"

// Plans for queries that no shard can answer alone. Shards answer the inputs, and the home shard
// finishes the query over their rows. All SQL here keeps the client's parameter numbers.
namespace shoal::gather {

// A column of bigint that the router fills with ids, once the rows are known.
struct Numbering {
  catalog::IdSource source;
  std::size_t column = 0;
  std::optional<std::size_t> fresh_column;  // Gets each id as text if it is fresh.
  const placement::Keyspace* keyspace =
      nullptr;  // Set for a key, whose locator goes in the last column.
};

// A statement over the rows of earlier inputs.
struct Step {
  Template sql;
  // For a write with RETURNING, a SELECT that has the same columns.
  std::optional<Template> shape;
  // Each row of this input goes only to the shard that owns the locator in its last column, or to
  // all if that is NULL. Shards that get none do not run the step.
  std::optional<std::size_t> split;
  const placement::Keyspace* keyspace = nullptr;
  bool writes = false;
  bool finds_rows = false;   // A write that depends on what its own snapshots see.
  bool keeps_order = false;  // Each of those rows returns at most one, in their order.
  // For ON CONFLICT on a global index, a call of shoal.find_conflicts. It takes the secret and the
  // last column but one of `split`.
  std::string conflict_sql;
  std::vector<Numbering> numberings;
};

// LIMIT and OFFSET.
struct Page {
  planner::Constant count;
  planner::Constant offset;
};

// Locks the rows of one page and no others. They are found without locks, and then tried in order.
struct Claim {
  std::size_t peek = 0;   // An input that lacks its LIMIT.
  std::size_t order = 0;  // A step that sorts it, and leaves the columns that tell rows apart.
  Page page;
  bool by_place = false;  // An update gives a row another identity.
};

// Locks the rows behind one page of a join that the home shard computes.
struct LockedJoin {
  struct Table {
    std::size_t first_column = 0;  // Of its own among the join's. They begin with its primary key.
    std::size_t key_width = 0;
    std::size_t rows = 0;  // An input with those columns.
    std::size_t lock = 0;  // A step that locks these rows, and returns them as they are now.
  };

  Page page;
  bool skips = false;  // SKIP LOCKED.
  std::vector<Table> tables;
};

// Rows that stand in for a part of the statement. All that are fetched are read together, before
// any step runs.
struct Input {
  enum class Source { fetched, step, claim, within_claim };

  std::string sql;
  std::shared_ptr<const planner::Route> route;
  bool sharded = false;
  bool filtered = false;    // It may well have few rows.
  bool repeatable = false;  // Running it twice does no harm.
  bool locks = false;       // Its rows must stay as they were read until a write has run.

  Source source = Source::fetched;
  std::optional<Step> step;    // In place of `sql`.
  std::optional<Claim> claim;  // Its step locks what `order` finds, and returns those columns last.
  std::optional<LockedJoin> locked_join;  // Its step gives all of the join's rows, in order.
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
  std::shared_ptr<const planner::ScanOrder> scan;  // Null unless it sorts by a range key.
};

struct Plan {
  std::vector<Input> inputs;
  std::vector<Link> links;
  Template finish;  // Empty if the statement is a write: it is then the last input.
  bool ends_in_write = false;
  std::optional<Merge> merge;
  // Queries that fail unless the client may read the views that were replaced by their definitions.
  std::vector<std::string> checks;
  // The statement is cut once, above its FROM and WHERE.
  bool is_partial = false;
  bool runs_user_code = false;
};

// c0, c1 and so on: names for a subquery's columns.
std::string column_list(std::size_t count);

// The planner does not know the types of expressions, so a server has to accept each plan. One that
// it rejects is made again with the next effort, which leaves less to the shards.
enum class Effort { everything, joins, filters, columns };

// `text` is one query or write that the home shard has accepted. Throws 0A000 for what cannot be
// done.
Plan plan(std::string_view text, const planner::Context& context, Effort effort);

}  // namespace shoal::gather
