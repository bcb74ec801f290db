#pragma once

#include "planner/names.h"
#include "sql/query.h"

namespace shoal::planner {

// True if the ON CONFLICT of an INSERT into a sharded table may meet a row with another key.
bool may_conflict_elsewhere(const sql::Query& insert, const catalog::Relation& table,
                            const Names& names);

}  // namespace shoal::planner
