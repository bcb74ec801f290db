#pragma once

#include "executor/context.h"

// Keeps gathered rows of geo keyspaces off the disks of the shards that they are sent to.
namespace shoal::executor {

// Call before `member` is sent gathered rows. It then makes no temporary files until the statement
// ends, or for one that `stays_open`, until the transaction does.
void forbid_spills(Context& context, const Portal& portal, transaction::Participant& member,
                   bool stays_open = false);

// Call when the statement has run.
void allow_spills(Context& context);

// Throws a better error for one that `forbid_spills` has caused.
void explain_spill(const Error& error, const Context& context, const planner::Plan& plan);

}  // namespace shoal::executor
