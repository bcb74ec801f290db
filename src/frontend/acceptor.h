#pragma once

#include <optional>
#include <thread>

#include "frontend/worker.h"

namespace shoal::frontend {

// A thread that takes connections and deals them out to the workers. While too many are logging
// in, new ones queue in the kernel.
class Acceptor {
 public:
  Acceptor(Shared& shared, net::Socket listener);

 private:
  void run(const std::stop_token& stop);
  void make_room();

  Shared& shared_;
  const net::Socket listener_;
  // Given up when descriptors run out, so that a client can be told.
  std::optional<net::Socket> spare_;
  net::Clock::time_point next_warning_;
  std::jthread thread_;
};

}  // namespace shoal::frontend
