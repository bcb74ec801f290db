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

 private:
  mutable std::mutex mutex_;
  std::map<Oid, auth::ScramKeys> keys_;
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
  const KeyRing& keys() const { return keys_; }
  const Limits& limits() const { return limits_; }
  void set_limits(const Limits& limits) { limits_ = limits; }

  // The newest snapshot. Copy it to keep it past a `co_await`.
  const catalog::Snapshot& catalog() {
    if (control_.generation() != generation_) adopt_catalog();
    return catalog_;
  }
  Task<> refresh();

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
  std::uint64_t numbers_ = 0;
};

}  // namespace shoal::backend
