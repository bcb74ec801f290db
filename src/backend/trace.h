#pragma once

#include <map>
#include <string>
#include <vector>

#include "net/loop.h"
#include "placement/keyspace.h"
#include "wire/protocol.h"

namespace shoal::backend {

// The statements that a session has had the shards run on behalf of one of its own.
class Trace {
 public:
  struct Run {
    ShardId shard = 0;
    std::string sql;
    std::uint64_t rows = 0;  // Returned, or changed.
    net::Clock::duration time{};
  };

  void begin(ShardId shard, std::string_view sql);
  void hear(ShardId shard, const wire::Message& message);
  const std::vector<Run>& runs() const { return runs_; }

 private:
  struct Pending {
    std::size_t run = 0;
    net::Clock::time_point since;
  };

  std::vector<Run> runs_;
  std::map<ShardId, Pending> pending_;
};

}  // namespace shoal::backend
