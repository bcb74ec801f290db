#include "catalog/topology.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>

namespace shoal::catalog {
namespace {

constexpr std::chrono::seconds kTimeForFailover{30};
constexpr std::chrono::seconds kTimeForRestart{3};

}  // namespace

std::string_view name_of(Server::State state) {
  constexpr std::array kNames{"down", "primary", "replica", "astray", "deposed"};
  return kNames.at(static_cast<std::size_t>(state));
}

void Tenure::end() {
  const std::scoped_lock lock(mutex_);
  is_over_ = true;
  for (const int socket : sockets_) shutdown(socket, SHUT_RDWR);
}

std::shared_ptr<void> Tenure::bind(const std::shared_ptr<Tenure>& tenure, int socket) {
  const std::scoped_lock lock(tenure->mutex_);
  if (tenure->is_over_) shutdown(socket, SHUT_RDWR);
  tenure->sockets_.insert(socket);
  return {tenure.get(), [tenure, socket](void*) {
            const std::scoped_lock releasing(tenure->mutex_);
            tenure->sockets_.erase(socket);
          }};
}

const Server* ShardServers::primary() const {
  if (!tenure) return nullptr;
  const auto found = std::ranges::find(servers, tenure->server.id, &Server::id);
  return found == servers.end() ? nullptr : &*found;
}

Error ShardServers::lack_of_primary(std::string_view shard_name) const {
  std::string states;
  for (const Server& server : servers) {
    states += fmt::format("{}{}:{} is {}{}{}.", states.empty() ? "" : " ", server.endpoint.host,
                          server.endpoint.port, name_of(server.state),
                          server.failure.empty() ? "" : ": ", server.failure);
  }
  return Error("08001",
               fmt::format("could not connect to shard \"{}\": it has no primary", shard_name))
      .detail(std::move(states))
      .hint("Start its primary, or promote a replica. Then try again.");
}

std::shared_ptr<const ShardServers> Topology::of(ShardId shard) const {
  const std::scoped_lock lock(mutex_);
  return shards_.at(shard);
}

void Topology::set(ShardId shard, std::shared_ptr<const ShardServers> servers) {
  const std::scoped_lock lock(mutex_);
  shards_.at(shard).swap(servers);
  ++generations_[shard];
}

void Topology::set_failover_timeout(std::chrono::seconds timeout) {
  timeout_seconds_ = timeout.count();
}

// A silent server may only be busy, so it gets the longer time.
std::chrono::seconds Topology::failover_timeout(const ShardServers& shard) const {
  if (const std::int64_t chosen = timeout_seconds_) return std::chrono::seconds(chosen);
  const bool is_silent = std::ranges::any_of(shard.servers, &Server::is_silent);
  return shard.has_standby || is_silent ? kTimeForFailover : kTimeForRestart;
}

}  // namespace shoal::catalog
