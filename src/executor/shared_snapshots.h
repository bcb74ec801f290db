#pragma once

#include "executor/context.h"

// The id of a cluster's snapshot lists those of its shards', so any router can import it.
namespace shoal::executor {

// What follows the home shard's id. Empty unless the transaction has one cut of the shards.
Task<std::string> export_other_snapshots(Context& context);

// SET TRANSACTION SNAPSHOT.
Task<Outcome> import_snapshots(Context& context, Portal& portal);

}  // namespace shoal::executor
