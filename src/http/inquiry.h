#pragma once

#include <string>
#include <string_view>

#include "http/json.h"
#include "metastore/connection.h"

// What the dashboard asks of the database, on a connection to the router with the user's own
// rights. A listing is {"rows": [...]}, or {"error": ...} if the role may not read it.
namespace shoal::http {

// Listings by name.
Json read_overview(metastore::Connection& router);
Json read_map(metastore::Connection& router);

void control_job(metastore::Connection& router, std::string_view action, const std::string& job);

// EXPLAIN's "Route"; null for a statement without sharded tables.
Json find_route(metastore::Connection& router, const std::string& statement);

}  // namespace shoal::http
