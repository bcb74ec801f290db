#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "metastore/connection.h"
#include "metastore/worker.h"

namespace shoal::metastore {

// A router as it introduces itself to shards. Any thread may call the functions.
struct Registration {
  std::string id;
  std::string host;
  std::function<std::int64_t()> version;  // Of the catalog that it has loaded.
  std::function<Addresses()> shards;
  std::function<Addresses()> removed_shards;

  // Returns the shard's catalog version.
  std::int64_t send_heartbeat(Connection& shard) const;
};

// A router's work on one shard: heartbeats, cutting off silent routers, recovery, and the upkeep of
// mirrors. Each shard has threads of its own, so that a dead one delays no other. Destruction
// deregisters the router.
class Presence {
 public:
  Presence(const Registration& router, const catalog::Shard& shard, Address address);
  ~Presence();

  void beat_now() { heartbeats_.wake(); }
  // The shard has been removed. Statements that are still running there are left to finish.
  void note_removal() { is_removed_ = true; }

 private:
  void beat(const std::stop_token& stop);

  const Registration& router_;
  const ShardId shard_;
  Connection connection_;
  bool is_removed_ = false;
  std::atomic<bool> has_in_doubt_ = false;
  std::atomic<bool> needs_upkeep_ = false;
  Worker recovery_;
  Worker upkeep_;
  Worker heartbeats_;
};

}  // namespace shoal::metastore
