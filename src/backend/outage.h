#pragma once

#include <optional>

#include "backend/cluster.h"

namespace shoal::backend {

// Holds a borrower that has yet to send its statement, while a shard has no primary.
class Outage {
 public:
  // A `statement_timeout` of zero is none.
  Outage(Cluster& cluster, Borrower& borrower, ShardId shard,
         std::chrono::milliseconds statement_timeout = {})
      : cluster_(cluster), borrower_(borrower), shard_(shard), timeout_(statement_timeout) {}

  // Returns once the shard has a primary, and throws if that takes too long.
  Task<> await_end();
  // Returns if it is worth connecting again, and otherwise throws `failure`.
  Task<> pause_after(Error failure);

 private:
  Task<> pause(net::Clock::duration time);

  Cluster& cluster_;
  Borrower& borrower_;
  const ShardId shard_;
  const std::chrono::milliseconds timeout_;
  const net::Clock::time_point since_ = cluster_.loop().now();
};

}  // namespace shoal::backend
