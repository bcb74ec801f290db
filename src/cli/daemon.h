#pragma once

#include <chrono>
#include <memory>

namespace shoal::cli {

// Sets the process up for serving: signals and the limit on descriptors. Make one before any other
// thread starts.
class Daemon {
 public:
  enum class Request { none, reload, drain, stop };

  Daemon();

  // Until this call, SIGINT and SIGTERM end the process at once, so that a start that hangs can be
  // interrupted.
  void begin_serving();
  // SIGHUP asks for a reload, the first SIGTERM for a drain, and SIGINT or another for a stop.
  Request next_request(std::chrono::milliseconds longest_wait);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shoal::cli
