#pragma once

#include "catalog/samples.h"
#include "planner/plan.h"

// The keys that a statement names, for a sample of it. The sample's shards must be set.
namespace shoal::planner {

// False if the route concerns no sharded table.
bool name_keys(const Route& route, Values parameters, catalog::Sample& sample);
// As InsertRoute::split takes the last two.
void name_keys(const InsertRoute& route, Values parameters, const Rows& evaluated,
               const InsertRoute::Drawn& drawn, catalog::Sample& sample);

}  // namespace shoal::planner
