#pragma once

#include <stop_token>
#include <string>

#include "metastore/address.h"

namespace shoal::metastore {

// Checks the servers in the result of shoal.joining_shards(), and gives each the roles and the
// schema. Returns the argument for shoal.admit_shards(). The reference tables' rows and the guards
// follow in the caller's transaction; if that never commits, a later call starts the server afresh.
std::string provision_shards(const Addresses& shards, const std::string& joining,
                             const std::stop_token& stop);

// Throws unless each server in the result of shoal.joining_replicas() is a standby of its shard.
void check_replicas(const Addresses& shards, const std::string& joining,
                    const std::stop_token& stop);

}  // namespace shoal::metastore
