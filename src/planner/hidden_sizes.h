#pragma once

#include "planner/statements.h"

namespace shoal::planner {

constexpr std::string_view kDatabaseSize = "pg_database_size";
constexpr std::string_view kSizeFunctions[] = {"pg_relation_size", "pg_table_size",
                                               "pg_indexes_size", "pg_total_relation_size",
                                               kDatabaseSize};

// The router can make a size whole only where it sees the call. Throws 0A000 if one of these views
// or functions, or one that they use, calls a size function.
void refuse_hidden_sizes(const std::vector<const sql::From*>& tables,
                         const std::vector<const sql::Expr*>& calls, const Names& names);
void refuse_hidden_sizes(const sql::Do& block, const Names& names);

}  // namespace shoal::planner
