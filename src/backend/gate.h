#pragma once

#include <list>

#include "backend/borrower.h"
#include "backend/limits.h"
#include "base/meters.h"

namespace shoal::backend {

// Limits how many transactions run at once. One that is through may take a connection on any
// shard without queueing again, so that two can never wait for each other's connections.
class Gate {
  struct Holder {
    explicit Holder(net::Clock::time_point start) : since(start) {}
    net::Clock::time_point since;
    Counted is_running{Meters::own().running_transactions};
  };

 public:
  class Pass {
   public:
    Pass(Gate& gate, std::list<Holder>::iterator holder) : gate_(&gate), holder_(holder) {}
    Pass(Pass&& other) noexcept
        : gate_(std::exchange(other.gate_, nullptr)), holder_(other.holder_) {}
    ~Pass() {
      if (gate_ != nullptr) gate_->leave(holder_);
    }

   private:
    Gate* gate_;
    std::list<Holder>::iterator holder_;
  };

  explicit Gate(const Limits& limits) : limits_(limits) {}

  Task<Pass> enter(Borrower& borrower);
  // For one that has stepped out with its connections, and so must not queue.
  Pass come_back() { return {*this, counted_.emplace(counted_.end(), net::Clock::now())}; }

 private:
  std::size_t limit() const { return limits_.share_of(limits_.pool_size); }
  Task<> wait_for_room(Borrower& borrower);
  void excuse_oldest(bool stalled);
  void leave(std::list<Holder>::iterator holder);
  void wake_first();

  const Limits& limits_;
  std::list<Holder> counted_;  // Oldest first.
  std::list<Holder> excused_;  // Long transactions, which must not starve the short ones.
  std::list<net::Signal*> queue_;
  std::uint64_t departures_ = 0;
};

}  // namespace shoal::backend
