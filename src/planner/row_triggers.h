#pragma once

#include "catalog/catalog.h"
#include "sql/query.h"

// What a table's triggers may do to the rows of a write, going by their text.
namespace shoal::planner {

bool triggers_assign_key(const catalog::Relation& table, const catalog::Catalog& catalog);

// A skipped row is not counted, though its trigger may have done work.
bool triggers_may_skip(sql::Verb verb, const catalog::Relation& table,
                       const catalog::Catalog& catalog);

}  // namespace shoal::planner
