#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "planner/planner.h"
#include "sql/statement.h"

// Rewrites queries on PostgreSQL's catalogs, so that the home shard describes the database as one
// server would: without Shoal's own objects, and with the sizes and counts of whole tables.
namespace shoal::planner {

class Request;

// Whether the statement may need rewriting. Throws 0A000 if it needs sizes that cannot be made
// whole.
bool introspects(const sql::Statement& statement, const Request& request);

// What a statement needs to be told by the other shards, as arguments of shoal.measure.
struct Measures {
  std::set<std::string> sources;
  std::optional<std::vector<std::string>> relations;  // Absent if it may be about any.
  bool exports_snapshot = false;                      // See executor/shared_snapshots.h.
};
Measures find_measures(std::string_view text, Values parameters, const Context& context);

// The other shards' answers. Each is empty if it was not asked for.
struct Measured {
  std::string sums;  // The result of shoal.add_measures.
  std::string snapshots;
};

// Nothing if the text needs no change.
std::optional<Piece> rewrite_introspection(std::string_view text, const Context& context,
                                           const Measured& measured);

}  // namespace shoal::planner
