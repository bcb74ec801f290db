#pragma once

#include "planner/statements.h"

// Statements about foreign keys that no shard can enforce alone.
namespace shoal::planner {

// Keeps the shards from validating an ALTER TABLE's keys by their own rows alone, and notes the
// keys that it disables. See metastore/sql/foreign_key_validation.sql.
void plan_foreign_keys(const sql::Definition& definition, Resolved altered, const Request& request,
                       Broadcast& action);

// Does to Shoal's triggers what `set` does to the keys that they stand in for. Empty if none does.
std::string key_deferral_sql(const sql::Command& set, const Names& names);

}  // namespace shoal::planner
