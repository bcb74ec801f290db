#pragma once

#include <set>
#include <string>

#include "transaction/participants.h"

namespace shoal::transaction {

// The rows of a transaction that lack a parent with their shard key, as its shards have told of
// them. See metastore/sql/foreign_key_doubts.sql.
struct Orphans {
  std::set<std::string> keys;  // The tags of tenant-local keys that plans must not rely on.
  bool are_unchecked = false;  // Some may be committed, so every router must learn of them.
  bool misled_code = false;    // A trigger has looked for the parent of one on its own shard.

  // Takes in the latest news. True if some child was written with its parent missing.
  bool hear(Participants& participants);
};

Error misled_by_orphan();

}  // namespace shoal::transaction
