#pragma once

#include <functional>

#include "jobs/shards.h"

namespace shoal::jobs {

// Runs `step` on home with the cluster to itself, in a transaction that carries its errands, and
// the map if it has changed that. It may run several times, as it never waits long for a lock.
// After a change to the map, this returns once the change has settled.
void change_catalog(Shards& shards, const std::function<void(Connection&)>& step);

// Returns once no transaction is left that began under an earlier map, and every table has the
// triggers that the present one asks for.
void settle(Shards& shards);

// Begins a transaction on home that keeps changes to the catalog out.
void lock_cluster(Shards& shards, const std::string& lock_timeout);

}  // namespace shoal::jobs
