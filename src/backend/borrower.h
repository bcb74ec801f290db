#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/epoch_pin.h"
#include "catalog/samples.h"
#include "net/loop.h"
#include "placement/shard_id.h"

namespace shoal::backend {

class Trace;

// The coroutine on whose behalf connections are taken and waited for.
struct Borrower {
  explicit Borrower(net::Loop& loop) : signal(loop) {}

  void throw_if_interrupted() const {
    if (evicted) throw eviction();
    if (cancelled) throw Error("57014", "canceling statement due to user request");
    if (is_overdue()) throw timeout();
  }
  // Call before waiting for a shard. It interrupts a statement once, so that cleaning up can wait.
  void before_wait() {
    if (evicted || (supervised && (cancelled || is_overdue()))) {
      supervised = false;
      throw_if_interrupted();
    }
  }
  Task<> sleep_for(net::Clock::duration time) {
    for (const net::Alarm alarm(signal, time); !alarm.rung();) {
      throw_if_interrupted();
      co_await signal.wait();
    }
  }
  bool is_left_behind() const { return epoch && !epoch->is_valid(); }
  bool is_overdue() const { return deadline && deadline->rung(); }
  static Error timeout() { return {"57014", "canceling statement due to statement timeout"}; }
  static Error eviction() {
    return Error("57P01", "terminating connection due to administrator command").fatal();
  }

  net::Signal signal;
  bool cancelled = false;  // The client has cancelled the running statement.
  bool evicted = false;    // The router is stopping: wait for nothing more.
  // The statement has several steps, so no one shard can time it or is sure to hear its cancel.
  bool supervised = false;
  std::optional<net::Alarm> deadline;
  std::vector<std::string> awaited_jobs;  // See transaction/job_wait.h.
  bool is_in_statement = false;
  bool is_committing = false;   // A router that stops gives it a moment.
  bool reads_replicas = false;  // The statement has a replica in some primary's place.
  std::optional<EpochPin> epoch;
  Trace* trace = nullptr;                 // Under EXPLAIN ANALYZE.
  std::optional<catalog::Sample> sample;  // See executor/sampling.h.
  // A shard waits for an id in the middle of a statement.
  std::function<void(ShardId, std::string_view question)> on_id_wanted;
};

}  // namespace shoal::backend
