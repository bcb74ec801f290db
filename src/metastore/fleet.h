#pragma once

#include <functional>
#include <string>
#include <vector>

#include "metastore/connection.h"

namespace shoal::metastore {

// A connection to every shard, for work that comes before a router joins.
class Fleet {
 public:
  struct Shard {
    ShardId id = 0;
    std::string name;
    Connection server;
  };

  // `job` completes "could not ... shard NAME".
  Fleet(std::string job, Duration timeout) : job_(std::move(job)), timeout_(timeout) {}

  void add(ShardId id, std::string name, const Address& address);
  const Addresses& addresses() const { return addresses_; }

  // In the order of their adding. An error names the shard.
  void on_each(const std::function<void(Shard&)>& step);
  // Returns once nothing is prepared there.
  void settle_transactions(Shard& shard) const;

 private:
  std::string job_;
  Duration timeout_;
  std::vector<Shard> shards_;
  Addresses addresses_;
};

}  // namespace shoal::metastore
