#include "metastore/server_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/log.h"
#include "metastore/worker.h"

namespace shoal::metastore {
namespace {

using catalog::Server;

constexpr Duration kProbeInterval{200};

Server::State state_of(const std::optional<Sighting>& seen, const Reign& latest) {
  if (!seen) return Server::State::down;
  const bool is_current = seen->reign == latest && latest.since != Reign::kUnseen;
  if (seen->is_standby) return is_current ? Server::State::replica : Server::State::astray;
  return is_current ? Server::State::primary : Server::State::deposed;
}

}  // namespace

catalog::Endpoint place_of(Options options) {
  return {.host = options[options["host"].empty() ? "hostaddr" : "host"],
          .port = options["port"].empty() ? "5432" : options["port"]};
}

struct ServerWatch::Watched {
  const ShardId shard;
  const Address address;
  Probe probe;
  Server shown;
  std::optional<Sighting> seen;  // Absent while it is down.
  std::string started;           // As last seen.
  bool is_visited = false;
  // The states that have been stored through the probe's present connection.
  std::map<std::uint32_t, Connection::Parameters> told;
  Clock::time_point told_since;
  std::optional<Worker> worker;

  bool holds(const std::shared_ptr<catalog::Tenure>& tenure) const {
    return tenure && tenure->server.id == shown.id;
  }
};

ServerWatch::ServerWatch(catalog::Topology& topology, std::string cluster_id,
                         const Listings& shards)
    : topology_(topology), cluster_id_(std::move(cluster_id)) {
  follow(shards);
  const std::scoped_lock lock(mutex_);
  is_ready_ = true;
  for (const auto& [id, shard] : shards_) judge(id);
}

ServerWatch::~ServerWatch() {
  follow({});
}

bool ServerWatch::has_visited_all() const {
  return std::ranges::all_of(shards_, [](const auto& entry) {
    return std::ranges::all_of(entry.second.servers, &Watched::is_visited);
  });
}

void ServerWatch::follow(const Listings& shards) {
  std::set<std::shared_ptr<Watched>> leaving;
  std::unique_lock lock(mutex_);
  for (const auto& [id, shard] : shards_) {
    leaving.insert(shard.servers.begin(), shard.servers.end());
    if (!shards.contains(id)) topology_.set(id, nullptr);
  }
  std::erase_if(shards_, [&](const auto& entry) { return !shards.contains(entry.first); });
  for (const auto& [id, listing] : shards) {
    Shard& shard = shards_[id];
    shard.name = listing.name;
    const auto before = std::exchange(shard.servers, {});
    for (const auto& [url, address] : listing.servers) {
      const auto kept =
          std::ranges::find(before, url, [](const auto& server) { return server->shown.url; });
      if (kept != before.end()) {
        shard.servers.push_back(*kept);
        leaving.erase(*kept);
        continue;
      }
      Watched& server = *shard.servers.emplace_back(new Watched{
          .shard = id,
          .address = address,
          .probe = {address, cluster_id_, id},
          .shown = {.id = ++last_server_id_, .url = url, .endpoint = place_of(address.options)}});
      server.worker.emplace(fmt::format("watch a server of shard {}", shard.name), kProbeInterval,
                            [this, &server](const std::stop_token& stop) { visit(server, stop); });
    }
    judge(id);
  }
  visited_.wait(lock, [this] { return has_visited_all(); });
  lock.unlock();
  std::vector<std::jthread> farewells;
  farewells.reserve(leaving.size());
  for (const auto& server : leaving) farewells.emplace_back([&server] { server->worker->stop(); });
}

Address ServerWatch::primary_of(ShardId shard) const {
  const std::scoped_lock lock(mutex_);
  const auto found = shards_.find(shard);
  if (found == shards_.end()) return {};
  const Shard& listed = found->second;
  const auto& tenure = listed.shown.tenure;
  Address address = listed.servers.front()->address;
  for (const auto& server : listed.servers) {
    if (server->holds(tenure)) address = server->address;
  }
  address.servers = topology_.of(shard);
  address.shard_name = listed.name;
  address.renew = [this, shard] { return primary_of(shard); };
  return address;
}

void ServerWatch::visit(Watched& server, const std::stop_token& stop) {
  const auto deadline = Clock::now() + server.probe.patience();
  std::optional<Sighting> seen;
  std::exception_ptr failure;
  std::string reason;
  catalog::Endpoint endpoint;
  try {
    endpoint = endpoint_of(server.address.options);
    seen = server.probe.look(stop);
  } catch (const std::exception& error) {
    failure = std::current_exception();
    reason = error.what();
  }
  {
    const std::scoped_lock lock(mutex_);
    if (stop.stop_requested() || !shards_.contains(server.shard)) return;
    server.is_visited = true;
    // Another machine may go on with a vanished one's disk, and so in the same reign.
    if (seen && std::exchange(server.started, seen->started) != seen->started &&
        server.shown.is_silent && server.holds(shards_.at(server.shard).shown.tenure)) {
      shards_.at(server.shard).served.reset();
    }
    server.shown.is_silent = !seen && (server.shown.is_silent || Clock::now() >= deadline);
    server.shown.failure = std::move(reason);
    server.seen = seen;
    if (seen) {
      server.shown.endpoint = std::move(endpoint);
      server.shown.timeline = static_cast<std::uint32_t>(seen->reign.timeline);
      server.shown.lsn = seen->lsn;
      server.shown.asked_at = seen->asked_at;
      shards_.at(server.shard).has_had_standby |= seen->standbys > 0;
      learn(server.shard, seen->reign);
      for (const auto& [other, reign] : seen->others) learn(other, reign);
    }
    judge(server.shard);
    visited_.notify_one();
  }
  if (failure) std::rethrow_exception(failure);
  pass_on_news(server);
}

void ServerWatch::learn(ShardId shard, const Reign& reign) {
  if (!reign.deposes(latest_[shard])) return;
  latest_[shard] = reign;
  if (shards_.contains(shard)) judge(shard);
}

void ServerWatch::judge(ShardId id) {
  Shard& shard = shards_.at(id);
  catalog::ShardServers& shown = shard.shown;
  const Reign& latest = latest_[id];
  shown.servers.clear();
  for (const auto& server : shard.servers) {
    server->shown.state = state_of(server->seen, latest);
    shown.servers.push_back(server->shown);
  }
  shown.has_standby = shard.has_had_standby || shard.servers.size() > 1;
  if (std::ranges::count(shown.servers, Server::State::primary, &Server::state) > 0) {
    shown.down_since.reset();
  } else if (!shown.down_since) {
    shown.down_since = Clock::now();
  }

  const auto old = std::exchange(shown.tenure, next_tenure(shard, latest));
  if (shown.tenure && shown.tenure != old) {
    shard.tenure_since = Clock::now();
    if (std::exchange(shard.served, latest).value_or(latest) != latest) {
      ++shown.failovers;
      const catalog::Endpoint& where = shown.tenure->server.endpoint;
      log::info(fmt::format("shard {} has a new primary at {}:{}, on timeline {}", shard.name,
                            where.host, where.port, latest.timeline));
    }
  }
  // In this order, whoever finds a tenure over can see what has come after it.
  topology_.set(id, std::make_shared<catalog::ShardServers>(shown));
  if (old && old != shown.tenure) old->end();
}

std::shared_ptr<catalog::Tenure> ServerWatch::next_tenure(Shard& shard, const Reign& latest) const {
  if (!is_ready_) return nullptr;
  const catalog::ShardServers& shown = shard.shown;
  const Server* holder = shard.served == latest ? shown.primary() : nullptr;
  if (holder != nullptr && holder->state == Server::State::primary) return shown.tenure;
  const auto found = std::ranges::find(shown.servers, Server::State::primary, &Server::state);
  if (found != shown.servers.end()) return std::make_shared<catalog::Tenure>(*found, latest.text());
  if (holder == nullptr) return nullptr;
  // Nothing else ends the waits of those who have sent something to a frozen or vanished server.
  const bool is_hopeless =
      holder->is_silent && Clock::now() - std::max(*shown.down_since, shard.tenure_since) >
                               topology_.failover_timeout(shown);
  return is_hopeless ? std::make_shared<catalog::Tenure>(*holder, latest.text()) : shown.tenure;
}

// Each primary keeps the others' reigns, for routers that start later or cannot see a successor.
void ServerWatch::pass_on_news(Watched& server) {
  std::vector<Connection::Parameters> reigns;
  std::map<std::uint32_t, Connection::Parameters> states;
  {
    const std::scoped_lock lock(mutex_);
    if (!is_ready_ || server.shown.state != Server::State::primary) return;
    for (const auto& [id, reign] : latest_) {
      if (id == server.shard || !reign.follows_failover() || server.seen->others[id] == reign)
        continue;
      reigns.push_back({std::to_string(id), std::to_string(reign.lineage),
                        std::to_string(reign.timeline), std::to_string(reign.since)});
    }
    for (const auto& [id, shard] : shards_) {
      if (server.shard != kHomeShard) break;
      for (const Server& other : shard.shown.servers) {
        if (shard.servers.size() == 1 || (!other.is_up() && other.failure.empty())) continue;
        const bool is_primary =
            other.state == Server::State::primary || &other == shard.shown.primary();
        states[other.id] = {std::to_string(id), other.url, is_primary ? "t" : "f",
                            std::string(name_of(other.state)), std::to_string(other.timeline)};
      }
    }
  }
  Connection& connection = server.probe.connection();
  for (const auto& reign : reigns)
    connection.query("SELECT shoal.note_reign($1, $2, $3, $4)", reign);
  if (std::exchange(server.told_since, server.probe.connected_at()) != server.told_since) {
    server.told.clear();
  }
  for (const auto& [id, state] : states) {
    if (server.told[id] != state)
      connection.query("SELECT shoal.note_server($1, $2, $3, $4, $5)", state);
  }
  server.told = std::move(states);
}

}  // namespace shoal::metastore
