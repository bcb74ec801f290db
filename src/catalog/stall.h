#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "placement/keyspace.h"

namespace shoal::catalog {

// A session that holds connections to several shards, and has been waiting for a while.
struct Stall {
  // Of the sessions in a deadlock, the victim has the last stance, and then the latest `since`.
  enum class Stance { insists, ordinary, gives_way };

  struct Backend {
    ShardId shard = 0;
    std::int32_t pid = 0;
    std::string prepared_as;  // Empty unless it has been told to prepare.

    bool operator==(const Backend&) const = default;
  };

  Stance stance = Stance::ordinary;
  std::int64_t since = 0;       // Microseconds from 1970.
  bool in_transaction = false;  // Its backends keep their locks until all are done.
  std::vector<Backend> backends;

  bool operator==(const Stall&) const = default;
};

struct Deadlock {
  std::string description;   // A line for each wait.
  std::string blocked_wait;  // Identifies the wait that the victim holds up.
};

// Tells a stalled session that it is a victim. Runs on another thread, and must not block.
using DeadlockHandler = std::function<void(Deadlock)>;

}  // namespace shoal::catalog
