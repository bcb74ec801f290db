#pragma once

#include <chrono>
#include <cstddef>

namespace shoal::backend {

// The part of the router's configuration that the data path reads. A reload replaces the values
// between two turns of the loop. cli/config_keys.cpp has the keys.
struct Limits {
  // One thread's part of a limit that holds over all threads.
  std::size_t share_of(std::size_t total) const { return (total + threads - 1) / threads; }

  std::size_t threads = 0;  // In the file, 0 is one a core. A running router has the true number.

  // Connections kept busy for each role and shard before clients queue, over all threads.
  std::size_t pool_size = 32;
  std::chrono::seconds pool_timeout{30};  // The longest wait for a connection.
  std::size_t max_waiting = 5000;         // Statements of one role, over all threads.
  std::chrono::seconds idle_timeout{60};  // Closes pooled connections.

  std::chrono::seconds failover_timeout{};  // Zero: see catalog/topology.cpp.
  std::chrono::seconds max_replica_lag{1};  // A replica that is further behind gets no reads.
};

}  // namespace shoal::backend
