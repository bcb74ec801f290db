#include "backend/cluster.h"

namespace shoal::backend {
namespace {

// The same snapshot with a reference count of its own, so that threads do not contend for one.
catalog::Snapshot for_this_thread(const catalog::Snapshot& shared) {
  return {shared.get(), [shared](const catalog::Catalog*) {}};
}

}  // namespace

bool KeyRing::remember(const std::string& role, const auth::ScramKeys& keys) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = keys_.try_emplace(role, keys);
  return !added && std::exchange(entry->second, keys) != keys;
}

auth::ScramKeys KeyRing::find(const std::string& role) const {
  const std::lock_guard lock(mutex_);
  return keys_.at(role);
}

Cluster::Cluster(net::Loop& loop, catalog::Control& control, KeyRing& keys, Limits limits,
                 Everywhere everywhere)
    : epochs{control.epochs.add_thread()},
      loop_(loop),
      control_(control),
      keys_(keys),
      limits_(limits),
      everywhere_(std::move(everywhere)),
      generation_(control.generation()),
      catalog_(for_this_thread(control.snapshot())) {}

void Cluster::adopt_catalog() {
  generation_ = control_.generation();
  const auto old = std::exchange(catalog_, for_this_thread(control_.snapshot()));
  for (const catalog::Shard& shard : catalog_->shards) {
    if (!shard.is_removed) continue;
    for (auto& [role, account] : accounts_) account.close_idle(net::Clock::now(), shard.id);
  }
  if (old->roles_version == catalog_->roles_version) return;
  for (auto& [role, account] : accounts_) account.retire_connections();
}

Task<> Cluster::refresh() {
  return loop_.offload([this] { control_.refresh(); });
}

Account& Cluster::log_in(const std::string& role, const auth::ScramKeys& keys) {
  Account& account = accounts_.try_emplace(role, *this, role).first->second;
  // New keys may belong to a new role of the old name.
  if (keys_.remember(role, keys)) {
    account.retire_connections();
    everywhere_([role, this](Cluster& other) {
      const auto found = other.accounts_.find(role);
      if (&other != this && found != other.accounts_.end()) found->second.retire_connections();
    });
  }
  return account;
}

void Cluster::make_room_on(ShardId shard) {
  everywhere_([shard](Cluster& cluster) {
    for (auto& [role, account] : cluster.accounts_) account.close_idle(net::Clock::now(), shard);
  });
}

void Cluster::close_expired() {
  const auto idle_since = net::Clock::now() - limits_.idle_timeout;
  for (auto& [role, account] : accounts_) account.close_idle(idle_since);
}

}  // namespace shoal::backend
