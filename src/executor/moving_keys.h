#pragma once

#include "executor/context.h"

// What a statement owes to keys that may be changing shards.
namespace shoal::executor {

// Keeps moves from going past the plan's epoch, until the statement ends or, if it must, its
// transaction. False if the plan is too old for that.
bool pin_epoch(Context& context, const Portal& portal);

// Call before asking the plan for its shards, if its catalog has gates.
Task<> enter_gates(Context& context, const Portal& portal);
// The same for the route of one of its parts.
Task<> enter_gates(Context& context, const Portal& portal, const planner::Route& route);

// For a statement that has called shoal.wait. A transaction that has changed the catalog, and so
// may have started the job itself, waits after its commit.
Task<> wait_for_jobs(Context& context);

}  // namespace shoal::executor
