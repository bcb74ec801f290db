#pragma once

#include <string>
#include <string_view>

namespace shoal::metastore {

// The part of one of the schema's scripts that an upgrade runs again: its functions and views, as
// CREATE OR REPLACE, its triggers and grants, and its DO blocks. What stores data is left out.
// While routers serve, triggers are left out too, and views go through migrations/live.sql.
std::string redefinition_of(std::string_view script, bool is_live);

}  // namespace shoal::metastore
