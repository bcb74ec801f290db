#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tls_options.h"
#include "placement/shard_id.h"

// What a router knows of the shards' servers just now. Any thread may call, and nothing here waits
// for a server.
namespace shoal::catalog {

// A server's URL, resolved the libpq way.
struct Endpoint {
  std::string host;     // A name, an address or a socket directory.
  std::string address;  // hostaddr, or empty.
  std::string port;
  std::string database;
  std::string ssl_mode;         // disable, allow, prefer, require, verify-ca or verify-full.
  std::string channel_binding;  // disable, prefer or require.
  bool requires_scram = false;
  TlsOptions tls;
};

struct Server {
  enum class State {
    down,
    primary,
    replica,  // A standby with the present primary's history, however far behind.
    astray,   // A standby that has not followed the last promotion, or not yet.
    deposed,  // Runs as a primary, but another has been promoted since.
  };

  std::uint32_t id = 0;  // This router gives it to no other server.
  std::string url;       // Without a password.
  Endpoint endpoint;
  State state = State::down;
  bool is_silent = false;  // Down, and it has left a call unanswered rather than refusing it.
  std::string failure;     // Why it is down.
  // As last heard. The position is where a primary writes, or up to where a standby has replayed.
  std::uint32_t timeline = 0;
  std::uint64_t lsn = 0;
  std::chrono::steady_clock::time_point asked_at;  // It had reached `lsn` after this.

  bool is_up() const { return state != State::down; }
};
std::string_view name_of(Server::State state);

// The time for which a router's connections to a shard may go to one server. Its end cuts them all.
class Tenure {
 public:
  Tenure(Server holder, std::string its_reign)
      : server(std::move(holder)), reign(std::move(its_reign)) {}

  bool is_over() const { return is_over_.load(std::memory_order_acquire); }
  void end();
  // Shuts the socket down at the end, unless the result is destroyed first. That must be before
  // the socket is closed.
  static std::shared_ptr<void> bind(const std::shared_ptr<Tenure>& tenure, int socket);

  const Server server;  // As it was at the start.
  // An address may come to lead elsewhere, so each new connection passes this to
  // shoal.require_reign.
  const std::string reign;

 private:
  std::atomic<bool> is_over_ = false;
  std::mutex mutex_;
  std::set<int> sockets_;
};

struct ShardServers {
  std::vector<Server> servers;  // In all states.
  // It outlasts a restart that closed its sockets. Null while no server can be the primary.
  std::shared_ptr<Tenure> tenure;
  std::uint64_t failovers = 0;  // That this router has followed.
  bool has_standby = false;     // Registered or not.
  // Since when no server has answered as the primary.
  std::optional<std::chrono::steady_clock::time_point> down_since;

  // The tenure's server, whatever its state; or null.
  const Server* primary() const;
  // For a statement that has given up waiting for one.
  Error lack_of_primary(std::string_view shard_name) const;
};

class Topology {
 public:
  static constexpr std::size_t kMostShards = 1024;

  // One atomic load. It changes with the result of `of`, which is several times a second.
  std::uint64_t generation(ShardId shard) const { return generations_[shard].load(); }
  // Null for a shard whose joining has not committed, and for one that has been removed.
  std::shared_ptr<const ShardServers> of(ShardId shard) const;
  void set(ShardId shard, std::shared_ptr<const ShardServers> servers);

  // For how long statements wait for a shard that has no primary. Zero means the default.
  void set_failover_timeout(std::chrono::seconds timeout);
  std::chrono::seconds failover_timeout(const ShardServers& shard) const;

 private:
  mutable std::mutex mutex_;
  std::array<std::shared_ptr<const ShardServers>, kMostShards> shards_;
  std::array<std::atomic<std::uint64_t>, kMostShards> generations_{};
  std::atomic<std::int64_t> timeout_seconds_ = 0;
};

}  // namespace shoal::catalog
