#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backend/cluster.h"
#include "executor/plan_cache.h"
#include "executor/shared_reads.h"
#include "executor/shared_writes.h"
#include "frontend/admission.h"
#include "frontend/config.h"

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
  catalog::Control& control;
  std::atomic<bool> draining = false;
  backend::KeyRing keys;
  Attendance attendance;
  std::vector<std::unique_ptr<Worker>> workers;
};

// What a client needs to cancel its session's statement. The process id names the thread too.
struct CancelKey {
  std::uint32_t process = 0;
  std::uint32_t secret = 0;
};

// One thread: its event loop, clients, pools and plans.
class Worker {
 public:
  Worker(Shared& shared, std::size_t index, Setup setup);

  void run();
  // Any thread may call these three.
  void reconfigure(Setup setup);
  void adopt(net::Socket socket);
  void stop();

  Shared& shared() const { return shared_; }
  // These two may change at any `co_await`.
  const Config& config() const { return setup_.config; }
  const std::optional<net::TlsContext>& tls() const { return setup_.tls; }
  backend::Cluster& cluster() { return cluster_; }
  executor::PlanCache& plans() { return plans_; }
  executor::SharedReads& shared_reads() { return shared_reads_; }
  executor::SharedWrites& shared_writes() { return shared_writes_; }

  // Passes the request to the session's thread. `requester` stays open until the shards have acted,
  // since its closing tells the client that its next statement is safe.
  void forward_cancel(CancelKey key, net::Socket requester);

 private:
  struct Visitor {
    backend::Borrower* borrower;
    std::uint32_t secret;
    Session* session = nullptr;  // Null until it has logged in.
  };

  Task<> serve(net::Socket socket);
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
  std::uint32_t last_serial_ = 0;
};

}  // namespace shoal::frontend
