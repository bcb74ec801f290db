#pragma once

#include "mirror/meter.h"
#include "mirror/mirror_plan.h"

namespace shoal::mirror {

// Copies the plan's parts as an exported snapshot shows them, on several connections. The rows are
// durable after the next synchronous commit on their shard.
void copy_parts(const Crew& crew, const MirrorPlan& plan, Connection& source,
                const std::string& snapshot, Meter& meter);

// Deletes the table's rows of these keys (a shoal.key_set), as far as the shard holds them as
// spares, a few pages at a time. It is durable likewise.
void sweep_table(const Crew& crew, Connection& shard, const std::string& table,
                 const std::string& keys, Meter& meter);

}  // namespace shoal::mirror
