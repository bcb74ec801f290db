#pragma once

#include <map>
#include <stop_token>

#include "metastore/connection.h"

namespace shoal::metastore {

using ShardConnections = std::map<ShardId, Connection>;

// Whether a transaction that is decided is still prepared somewhere.
bool has_half_finished_commit(ShardConnections& shards);
// For each pair of shards whose tallies differ, the marks that only one of them has.
std::map<std::pair<ShardId, ShardId>, std::int64_t> tally_differences(ShardConnections& shards);

// Makes the shards' tallies agree again after one has lost commits; see sql/visibility.sql. Commits
// across shards wait meanwhile. For one caller at a time in the whole cluster.
void mend_tallies(const Addresses& shards, const std::stop_token& stop);

}  // namespace shoal::metastore
