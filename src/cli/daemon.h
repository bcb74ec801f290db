#pragma once

#include <functional>
#include <memory>

namespace shoal::cli {

// Sets the process up for serving: signals and the limit on descriptors. Make one before any other
// thread starts.
class Daemon {
 public:
  Daemon();

  // Calls `announce`, then `tick` every second until SIGINT or SIGTERM arrives. Before this call
  // those signals end the process at once, so that a start that hangs can be interrupted.
  void run(const std::function<void()>& announce, const std::function<void()>& tick = [] {});

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shoal::cli
