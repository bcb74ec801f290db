#pragma once

#include "transaction/participants.h"

// Triggers leave errands for other shards: see metastore/sql/errands.sql. The router only carries
// them.
namespace shoal::transaction {

// A shard has refused to commit, as nobody came for its errands. It never reaches a client.
constexpr std::string_view kUncarriedErrands = "SH002";

bool has_errands(const Participants& participants);

// Returns once no shard has any left. Notices of the triggers that they fire go to `notices`.
Task<> carry_errands(Participants& participants, std::string* notices = nullptr);

// Before a commit, fires the deferred triggers that may send errands, and carries those.
Task<> finish_deferred_errands(Participants& participants, std::string& notices);

}  // namespace shoal::transaction
