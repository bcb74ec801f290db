#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "backend/cluster.h"
#include "executor/plan_cache.h"
#include "executor/shared_reads.h"
#include "executor/shared_writes.h"
#include "frontend/admission.h"
#include "frontend/cancels.h"
#include "frontend/config.h"
#include "frontend/room.h"

namespace shoal::frontend {

class Session;
class Worker;

// What a reload replaces: the configuration, and what is loaded from the files that it names.
struct Setup {
  Config config;
  std::optional<net::TlsContext> tls;
};

// What a router's threads have in common.
struct Shared {
  // Passes the request to its session's thread, or on to the other routers.
  void cancel(std::shared_ptr<Cancel> request) const;

  catalog::Control& control;
  std::atomic<bool> draining = false;
  std::atomic<std::size_t> logins = 0, max_logins = 0, clients = 0;
  std::atomic<std::size_t> connections = 0;  // Those that are leaving too.
  StrayCancels stray_cancels;
  backend::KeyRing keys;
  Attendance attendance;
  std::vector<std::unique_ptr<Worker>> workers;
};

// One thread: its event loop, clients, pools and plans.
class Worker {
 public:
  Worker(Shared& shared, std::size_t index, Setup setup);

  void run();
  // Any thread may call these six.
  void reconfigure(Setup setup);
  void adopt(Arrival arrival);
  void cancel(std::shared_ptr<Cancel> request);
  void dismiss_slow_logins();
  // Each session ends with its transaction.
  void drain();
  void stop();

  Shared& shared() const { return shared_; }
  // These two may change at any `co_await`.
  const Config& config() const { return setup_.config; }
  const std::optional<net::TlsContext>& tls() const { return setup_.tls; }
  backend::Cluster& cluster() { return cluster_; }
  executor::PlanCache& plans() { return plans_; }
  executor::SharedReads& shared_reads() { return shared_reads_; }
  executor::SharedWrites& shared_writes() { return shared_writes_; }

 private:
  struct Visitor {
    // Of one that is logging in.
    void dismiss(Error reason);
    void evict() const;

    backend::Borrower* borrower;
    net::Stream* stream;
    CancelKey key;
    net::Clock::time_point arrived_at = net::Clock::now();
    std::optional<Error> dismissal;
    Session* session = nullptr;  // Null until it has logged in.
  };

  Task<> serve(Arrival arrival);
  Task<> attend(Visitor& visitor, Arrival& arrival);
  Task<> evict_all();
  static Task<> see_off(net::Stream& stream, backend::Borrower& borrower);
  Task<> tidy_up();
  Task<> sample_waits();
  std::uint32_t new_process_id();

  Shared& shared_;
  std::size_t index_, count_;
  Setup setup_;
  net::Loop loop_;
  backend::Cluster cluster_;
  executor::PlanCache plans_;
  executor::SharedReads shared_reads_;
  executor::SharedWrites shared_writes_;
  net::Signal tidy_signal_, sample_signal_;
  std::map<std::uint32_t, Visitor> visitors_;
  std::set<Visitor*> logging_in_;
  // So that routers seldom give the same number, which is half of a cancel key.
  std::uint32_t last_serial_ = std::random_device()();
};

}  // namespace shoal::frontend
