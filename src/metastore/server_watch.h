#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "catalog/topology.h"
#include "metastore/probe.h"

namespace shoal::metastore {

// Only the host and the port.
catalog::Endpoint place_of(Options options);

// Keeps a Topology current, and so follows promotions. Each server has a thread of its own, so that
// a dead one delays the news of no other.
class ServerWatch {
 public:
  struct Listing {
    std::string name;
    std::vector<std::pair<std::string, Address>> servers;  // With their URLs.
  };
  using Listings = std::map<ShardId, Listing>;

  ServerWatch(catalog::Topology& topology, std::string cluster_id, const Listings& shards);
  ~ServerWatch();

  // For one thread at a time. Returns once every server has answered or failed to, as any may know
  // of a promotion.
  void follow(const Listings& shards);
  // Whichever server is the primary whenever a connection is opened. Any thread may call.
  Address primary_of(ShardId shard) const;

 private:
  struct Watched;
  struct Shard {
    std::string name;
    std::vector<std::shared_ptr<Watched>> servers;
    catalog::ShardServers shown;
    std::optional<Reign> served;  // The reign of the last tenure.
    Clock::time_point tenure_since;
    bool has_had_standby = false;
  };

  void visit(Watched& server, const std::stop_token& stop);
  void learn(ShardId shard, const Reign& reign);
  void judge(ShardId id);
  std::shared_ptr<catalog::Tenure> next_tenure(Shard& shard, const Reign& latest) const;
  void pass_on_news(Watched& server);
  bool has_visited_all() const;

  catalog::Topology& topology_;
  const std::string cluster_id_;
  mutable std::mutex mutex_;
  std::condition_variable visited_;
  std::map<ShardId, Shard> shards_;
  std::map<ShardId, Reign> latest_;
  std::uint32_t last_server_id_ = 0;
  bool is_ready_ = false;
};

}  // namespace shoal::metastore
