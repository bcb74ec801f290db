#pragma once

#include <string>

#include "transaction/participants.h"

namespace shoal::transaction {

// Commits on every shard or on none. When two or more have written, one of them is the decider:
// the others prepare, and its own commit, which holds a record of the transaction, settles the
// matter for whoever has to recover them.
//
// `before_prepare` is SQL for a shard to run first, or empty. Throws 08007 if the outcome is not
// known; after any other error the caller rolls back the participants that are still begun.
Task<> commit_everywhere(Participants& participants, std::string before_prepare,
                         std::string& notices);

}  // namespace shoal::transaction
