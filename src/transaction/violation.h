#pragma once

#include "transaction/participants.h"

namespace shoal::transaction {

// To a shard, a parent that a tenant-local foreign key may not reach is simply missing. If `error`
// is about one, this adds a hint that says so. Call it before the transaction is rolled back.
Task<> explain_violation(Participants& participants, Error& error);

}  // namespace shoal::transaction
