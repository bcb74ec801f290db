#pragma once

#include <optional>

#include "planner/planner.h"

// pg_dump's sessions, and those that restore its dumps.
namespace shoal::planner {

class Request;

// Both begin by emptying the search path, which is all that they are sure to have in common.
bool is_dump_session(const Context& context);

// A dump carries stand-ins for Shoal's id functions, which a plain server needs. Gives a plan that
// skips the statement if it is about those, since a cluster has the real ones.
std::optional<Plan> plan_stand_in(const Request& request);

}  // namespace shoal::planner
