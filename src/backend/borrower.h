#pragma once

#include <cstdint>

#include "net/loop.h"

namespace shoal::backend {

// The coroutine on whose behalf connections are taken and waited for.
struct Borrower {
  explicit Borrower(net::Loop& loop) : signal(loop) {}

  void throw_if_interrupted() const {
    if (evicted) throw eviction();
    if (cancelled) throw Error("57014", "canceling statement due to user request");
  }
  static Error eviction() {
    return Error("57P01", "terminating connection due to administrator command").fatal();
  }

  net::Signal signal;
  bool cancelled = false;  // The client has cancelled the running statement.
  bool evicted = false;    // The router is stopping: wait for nothing more.
};

}  // namespace shoal::backend
