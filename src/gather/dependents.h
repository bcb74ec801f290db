#pragma once

#include "gather/clauses.h"
#include "gather/edits.h"

// A column may be used without an aggregate if GROUP BY has its table's primary key. Shipped rows
// have no such key.
namespace shoal::gather {

std::vector<planner::Field> dependent_columns(const Select& select, const Statement& statement);

// Adds those columns to GROUP BY.
void group_dependents(const Select& select, const Statement& statement, Edits& edits);
// Puts them in an aggregate where it can, which also serves whole rows and types with no equality.
void aggregate_dependents(const Select& select, const Statement& statement, Edits& edits);

}  // namespace shoal::gather
