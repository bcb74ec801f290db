#pragma once

#include "planner/statements.h"

// What the planners of DDL share.
namespace shoal::planner {

// These give `plan` an action, and add the effects of having it.
Plan on_home(Plan plan = {});
Plan temporary(Plan plan = {});
Plan broadcast(Broadcast action, Plan plan = {});

// SQL for the relation that a shard finds by the name, or for NULL.
std::string relation_sql(const sql::Name& relation, const Names& names);

// A statement that calls one of Shoal's functions with a table, and lists of the client's names.
std::string call_on_table(std::string_view function, const catalog::Relation& table,
                          std::initializer_list<std::vector<std::string>> lists,
                          const Names& names);

// Throws 0A000 for schema shoal.
void protect_own_schema(std::string_view schema);

}  // namespace shoal::planner
