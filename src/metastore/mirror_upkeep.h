#pragma once

#include "metastore/connection.h"

// What every router does for a shard's mirrors, so that it happens even if their job is stuck.
namespace shoal::metastore {

bool needs_upkeep(Connection& shard);

// Drops the slots that hold too much WAL.
void release_wal(Connection& shard);

// Gives back the replica identities that no mirror needs any more, but for those of busy tables.
void restore_identities(Connection& shard);

}  // namespace shoal::metastore
