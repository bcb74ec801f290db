#pragma once

#include <stop_token>

#include "metastore/address.h"

namespace shoal::metastore {

// Makes the shards' tallies agree again after one has lost commits; see sql/visibility.sql. Commits
// across shards wait meanwhile. For one caller at a time in the whole cluster.
void mend_tallies(const Addresses& shards, const std::stop_token& stop);

}  // namespace shoal::metastore
