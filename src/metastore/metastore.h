#pragma once

#include <memory>
#include <string>

#include "catalog/control.h"

// The control plane's entry points. `url` is a libpq connection string for the home shard.
// Failures throw Error.
namespace shoal::metastore {

// Makes the database the home shard of a new cluster.
void initialize(const std::string& url, const std::string& shard_name);

// Joins the cluster as a router. Until the result is destroyed, threads follow the catalog, send
// heartbeats and settle in-doubt transactions.
std::unique_ptr<catalog::Control> join(const std::string& url);

}  // namespace shoal::metastore
