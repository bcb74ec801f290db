#pragma once

#include "transaction/participants.h"

// Holds moving keys still until the transaction ends, and learns where they are; see
// metastore/sql/gates.sql. The transaction must have a block.
namespace shoal::transaction {

Task<> enter_waves(Participants& participants, placement::WaveList waves);
Task<> enter_all_waves(Participants& participants, catalog::Snapshot catalog);
// Holds them all without taking a snapshot, and so learns nothing.
Task<> lock_all_waves(Participants& participants, catalog::Snapshot catalog);

}  // namespace shoal::transaction
