#pragma once

#include "transaction/participants.h"

// A shard that has used NOTIFY cannot prepare, so it has to decide the commit.
namespace shoal::transaction {

// Call before a statement that may notify on `member`.
void expect_notify(Participants& participants, Participant& member);

// The shards that have been seen to notify, and the way back to them after ROLLBACK TO.
ShardSet notifiers(const Participants& participants);
void restore_notifiers(Participants& participants, const ShardSet& shards);

// Call before the commit.
void choose_decider(Participants& participants, bool has_temporary_tables);

}  // namespace shoal::transaction
