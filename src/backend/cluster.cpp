#include "backend/cluster.h"

namespace shoal::backend {
namespace {

// The same snapshot with a reference count of its own, so that threads do not contend for one.
catalog::Snapshot for_this_thread(const catalog::Snapshot& shared) {
  return {shared.get(), [shared](const catalog::Catalog*) {}};
}

}  // namespace

void KeyRing::remember(Oid role, const auth::ScramKeys& keys) {
  const std::lock_guard lock(mutex_);
  keys_[role] = keys;
}

auth::ScramKeys KeyRing::find(Oid role) const {
  const std::lock_guard lock(mutex_);
  return keys_.at(role);
}

void KeyRing::remember_defaults(Oid role, std::int64_t roles_version, Settings defaults) {
  const std::lock_guard lock(mutex_);
  defaults_[role] = {roles_version, std::move(defaults)};
}

std::optional<Settings> KeyRing::find_defaults(Oid role, std::int64_t roles_version) const {
  const std::lock_guard lock(mutex_);
  const auto found = defaults_.find(role);
  if (found == defaults_.end() || found->second.first != roles_version) return std::nullopt;
  return found->second.second;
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
      catalog_(for_this_thread(control.snapshot())) {
  set_limits(limits);
}

void Cluster::set_limits(const Limits& limits) {
  limits_ = limits;
  control_.topology.set_failover_timeout(limits.failover_timeout);
}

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

const catalog::ShardServers* Cluster::servers_of(ShardId shard) {
  if (servers_.size() <= shard) servers_.resize(shard + 1);
  auto& [generation, servers] = servers_[shard];
  const std::uint64_t newest = control_.topology.generation(shard);
  if (std::exchange(generation, newest) != newest) servers = control_.topology.of(shard);
  return servers.get();
}

ShardSet Cluster::living(ShardSet shards) {
  const auto dead = std::ranges::remove_if(shards, [this](ShardId id) { return is_down(id); });
  shards.erase(dead.begin(), dead.end());
  return shards;
}

ShardId Cluster::home_or_stand_in() {
  if (!is_down(kHomeShard)) return kHomeShard;
  const ShardSet others = living(catalog()->all_shards());
  return others.empty() ? kHomeShard : others.front();
}

Account& Cluster::log_in(const std::string& role, const catalog::Login& login,
                         const auth::ScramKeys& keys) {
  keys_.remember(login.role, keys);
  return accounts_.try_emplace({login.role, role, login.standing}, *this, role, login.role)
      .first->second;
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
