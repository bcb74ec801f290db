#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backend/gate.h"
#include "backend/id_batcher.h"
#include "backend/pool.h"
#include "backend/replicas.h"
#include "base/string_map.h"

namespace shoal::backend {

class Cluster;
class Usher;

// What a new session is given.
struct Greeting {
  ProfilePtr profile;
  // The parameters that the home shard reports. Those in `profile` take their values from there.
  std::map<std::string, std::string> parameters;
  net::Clock::time_point read_at = net::Clock::now();
};

// All that the sessions of one login role share on one thread.
class Account {
 public:
  Account(Cluster& cluster, std::string role, Oid role_oid);

  Cluster& cluster() const { return cluster_; }
  const std::string& role() const { return role_; }
  Gate& gate() { return gate_; }
  IdBatcher& id_batcher() { return id_batcher_; }
  ReplicaWatch& replicas_of(ShardId shard);

  // A connection with the wished-for settings, opened if none is idle. The catalog may be
  // newer afterwards. It does not wait for a failover: see outage.h.
  Task<Lease> borrow(Borrower& borrower, const catalog::Shard& shard, Wish wish);

  // Checks a client's start-up settings on the home shard. Every shard then gets the home shard's
  // defaults for the settings that change how statements are read and values are printed.
  Task<std::shared_ptr<const Greeting>> greet(Borrower& borrower, Settings requested);
  ProfilePtr intern(Settings settings);

  void close_idle(net::Clock::time_point idle_since, std::optional<ShardId> only = std::nullopt);
  // For when the role or its defaults have changed.
  void retire_connections();

  std::map<ShardId, std::weak_ptr<Usher>> ushers;  // See usher.h.
  std::size_t held_transactions = 0;  // They keep connections while they await a failover.

 private:
  const std::shared_ptr<Pool>& pool_of(const catalog::Shard& shard);
  static const std::shared_ptr<Pool>& pool_of(Replica& replica);
  void for_each_pool(const std::function<void(ShardId, Pool&)>& visit);
  Task<Greeting> read_greeting(Borrower& borrower, const Settings& requested);
  Task<std::unique_ptr<Connection>> take_or_open(Borrower& borrower, const catalog::Shard& shard,
                                                 Pool& pool, const Wish& wish);
  Task<std::unique_ptr<Connection>> open(Borrower& borrower, const catalog::Shard& shard,
                                         Pool& pool, bool is_replica);

  Cluster& cluster_;
  std::string role_;
  Oid role_oid_;
  Gate gate_;
  IdBatcher id_batcher_{*this};
  std::vector<std::shared_ptr<Pool>> pools_;  // By shard.
  std::map<ShardId, ReplicaWatch> replicas_;
  std::map<Settings, std::weak_ptr<const Profile>> profiles_;
  std::map<Settings, std::shared_ptr<const Greeting>> greetings_;
};

}  // namespace shoal::backend
