#pragma once

#include "transaction/participants.h"

// Holds moving keys still until the transaction ends, and learns where they are; see
// metastore/sql/gates.sql. The transaction must have a block, except for `keep_waves`.
namespace shoal::transaction {

Task<> enter_waves(Participants& participants, placement::WaveList waves);
Task<> enter_all_waves(Participants& participants, catalog::Snapshot catalog);
// Holds them all without taking a snapshot, and so learns nothing.
Task<> lock_all_waves(Participants& participants, catalog::Snapshot catalog);
// Likewise, and ahead of the savepoint also on a shard that begins later, or begins again.
Task<> lock_all_waves_before_savepoint(Participants& participants);

// For a procedure, which may commit only outside a block. The waves stay held until `let_waves_go`.
Task<> keep_waves(Participants& participants, placement::WaveList waves);
Task<> let_waves_go(Participant& source);

}  // namespace shoal::transaction
