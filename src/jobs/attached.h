#pragma once

#include "metastore/connection.h"
#include "metastore/metastore.h"

namespace shoal::jobs {

// A connection that is ended with the router's others if that falls silent, and so can hold a seat
// or a lock.
inline metastore::Connection attached(const metastore::Membership& membership,
                                      const catalog::Shard& shard, const std::stop_token& stop,
                                      metastore::Duration timeout = metastore::kLongTimeout) {
  metastore::Connection connection(membership.address_of(shard), timeout, stop);
  connection.never_reconnect();
  connection.query("SELECT shoal.attach($1, $2)", {membership.secret(), membership.router_id()});
  return connection;
}

}  // namespace shoal::jobs
