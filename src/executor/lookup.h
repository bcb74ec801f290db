#pragma once

#include "executor/context.h"

// Statements that find their rows by a global index: see planner/lookup.h.
namespace shoal::executor {

// `shards` are all that the statement's keys leave.
Task<Outcome> look_up(Context& context, Portal& portal, const planner::Routed& routed,
                      ShardSet shards);

struct LookupRoute {
  std::string method;
  std::string reason;
  ShardSet shards;  // Those that would be read first.
};
// For EXPLAIN. Nothing if the statement would take the ordinary route.
Task<std::optional<LookupRoute>> route_of_lookup(Context& context, Portal& portal,
                                                 const planner::Routed& routed, ShardSet shards);

}  // namespace shoal::executor
