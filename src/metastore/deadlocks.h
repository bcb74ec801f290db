#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "metastore/presence.h"
#include "metastore/wait_graph.h"

namespace shoal::metastore {

// Finds deadlocks that span shards. While this router has stalled sessions, it tells each shard
// which backends are theirs, reads every shard's waits, and ends those of its own sessions that are
// chosen as victims. It needs no shard but those of the deadlock, and is silent otherwise.
class DeadlockDetector {
 public:
  explicit DeadlockDetector(const Registration& router);

  // See catalog::Control::report_stall. Any thread may call.
  std::shared_ptr<void> report(catalog::Stall stall, catalog::DeadlockHandler handler);

 private:
  struct Entry {
    std::string session;
    catalog::Stall stall;
    catalog::DeadlockHandler handler;
  };
  struct Link {
    Connection connection;
    bool has_answered = false;  // Every call of this round.
    bool has_report = false;    // Of this router's, which must be withdrawn in the end.
    std::string clock;
    Rows waits;
  };

  void look(const std::stop_token& stop);
  bool has_work();
  void publish();
  LockWaits read_waits();
  std::map<std::string, catalog::Deadlock> own_victims(const LockWaits& waits);
  void on_each_shard(const std::function<void(ShardId, Link&)>& work);

  const Registration& router_;
  std::mutex mutex_;  // Guards the next two.
  std::map<std::uint64_t, Entry> entries_;
  std::uint64_t last_entry_ = 0;
  std::map<ShardId, Link> links_;
  std::optional<Error> failure_;
  Worker worker_;
};

}  // namespace shoal::metastore
