#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "metastore/connection.h"

namespace shoal::mirror {

// Connections that may be wanted again in a moment. Any thread may use it.
class IdleConnections {
 public:
  void add(ShardId shard, metastore::Connection connection);
  std::optional<metastore::Connection> take(ShardId shard);
  // Closes those that nobody has wanted for a while.
  void prune();

 private:
  struct Entry {
    ShardId shard;
    metastore::Connection connection;
    metastore::Clock::time_point since;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // The newest first.
};

}  // namespace shoal::mirror
