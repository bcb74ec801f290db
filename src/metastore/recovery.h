#pragma once

#include <stop_token>

#include "metastore/address.h"

// The end of two-phase commits that their routers left unfinished. Any number of routers may run
// these at once.
namespace shoal::metastore {

// In a transaction's name, says that it must commit on this shard only after all others.
std::string last_to_commit(ShardId shard);

// Commits or rolls back one shard's in-doubt transactions, as their deciders say. Those whose
// deciders are still at work, or unreachable, are left for a later call.
void settle_in_doubt(ShardId shard, const Addresses& shards, const Addresses& removed,
                     const std::stop_token& stop);

// Deletes the decisions that nobody can need again. Throws unless every shard answers.
void forget_decisions(const Addresses& shards, const std::stop_token& stop);

}  // namespace shoal::metastore
