#pragma once

#include <memory>
#include <string>

#include "catalog/control.h"
#include "metastore/address.h"

// The control plane's entry points. `url` is a libpq connection string for the home shard.
// Failures throw Error.
namespace shoal::metastore {

// Makes the database the home shard of a new cluster.
void initialize(const std::string& url, const std::string& shard_name);

// One router's membership of a cluster.
class Membership : public catalog::Control {
 public:
  virtual Address address_of(const catalog::Shard& shard) const = 0;
  // Throws once the cluster has been upgraded beyond this program.
  virtual void require_current_release() const = 0;
};

// Joins the cluster as a router, and upgrades an older one first. Until the result is destroyed,
// threads follow the catalog, send heartbeats and settle in-doubt transactions.
std::unique_ptr<Membership> join(const std::string& url);

}  // namespace shoal::metastore
