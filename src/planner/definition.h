#pragma once

#include "planner/statements.h"

// What the planners of DDL share.
namespace shoal::planner {

// These give `plan` an action, and add the effects of having it.
Plan on_home(Plan plan = {});
Plan temporary(Plan plan = {});
Plan broadcast(Broadcast action, Plan plan = {});

// Throws 0A000 for schema shoal.
void protect_own_schema(std::string_view schema);

}  // namespace shoal::planner
