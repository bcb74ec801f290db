#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "backend/account.h"
#include "backend/limits.h"
#include "backend/sampler.h"
#include "catalog/control.h"

namespace shoal::backend {

// The keys of each role's latest login, which open its shard connections. Threads share it.
class KeyRing {
 public:
  void remember(Oid role, const auth::ScramKeys& keys);
  auth::ScramKeys find(Oid role) const;
  // The settings that home gives the role, for logins while home is down.
  void remember_defaults(Oid role, std::int64_t roles_version, Settings defaults);
  std::optional<Settings> find_defaults(Oid role, std::int64_t roles_version) const;

 private:
  mutable std::mutex mutex_;
  std::map<Oid, auth::ScramKeys> keys_;
  std::map<Oid, std::pair<std::int64_t, Settings>> defaults_;
};

// One thread's view of the cluster.
class Cluster {
 public:
  // Runs a function on the Cluster of every thread, later.
  using Everywhere = std::function<void(std::function<void(Cluster&)>)>;

  Cluster(net::Loop& loop, catalog::Control& control, KeyRing& keys, Limits limits,
          Everywhere everywhere);

  net::Loop& loop() const { return loop_; }
  catalog::Control& control() const { return control_; }
  KeyRing& keys() const { return keys_; }
  const Limits& limits() const { return limits_; }
  void set_limits(const Limits& limits);

  // The newest snapshot. Copy it to keep it past a `co_await`.
  const catalog::Snapshot& catalog() {
    if (control_.generation() != generation_) adopt_catalog();
    return catalog_;
  }
  Task<> refresh();

  // Null for a shard whose joining has not committed. Valid until the next call.
  const catalog::ShardServers* servers_of(ShardId shard);
  bool is_down(ShardId shard) {
    const catalog::ShardServers* servers = servers_of(shard);
    return servers != nullptr && servers->down_since;
  }
  ShardSet living(ShardSet shards);
  // For what any shard can do.
  ShardId home_or_stand_in();

  // A role that has been made again, or whose standing has changed, shares nothing with the
  // sessions that it had before.
  Account& log_in(const std::string& role, const catalog::Login& login,
                  const auth::ScramKeys& keys);
  // A number that this thread gives out once.
  std::uint64_t unique_number() { return ++numbers_; }

  void make_room_on(ShardId shard);
  void close_expired();
  void close_all() { accounts_.clear(); }

  ThreadEpochs epochs;
  Sampler sampler;

 private:
  void adopt_catalog();

  net::Loop& loop_;
  catalog::Control& control_;
  KeyRing& keys_;
  Limits limits_;
  Everywhere everywhere_;
  std::uint64_t generation_;
  catalog::Snapshot catalog_;
  std::map<std::tuple<Oid, std::string, std::string>, Account> accounts_;
  std::vector<std::pair<std::uint64_t, std::shared_ptr<const catalog::ShardServers>>> servers_;
  std::uint64_t numbers_ = 0;
};

}  // namespace shoal::backend
