#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>

#include "metastore/connection.h"

namespace shoal::metastore {

// A primary's time on one timeline; see sql/servers.sql.
struct Reign {
  static constexpr std::int64_t kUnseen = std::numeric_limits<std::int64_t>::max();

  std::int64_t lineage = 0;
  std::int64_t timeline = 0;
  std::int64_t since = kUnseen;

  bool operator==(const Reign&) const = default;
  bool deposes(const Reign& other) const;
  bool follows_failover() const { return lineage > 0 || timeline > 1; }
  std::string text() const;
};

// What a server says of itself.
struct Sighting {
  bool is_standby = false;
  Reign reign;
  std::uint64_t lsn = 0;
  int standbys = 0;
  std::map<ShardId, Reign> others;  // Other shards' reigns.
  std::string started;
  Clock::time_point asked_at;
};

// Throws if the server belongs to another cluster or shard.
Sighting sight(Connection& server, const std::string& cluster_id, ShardId shard);

// Keeps asking at one address, for one thread.
class Probe {
 public:
  Probe(Address address, std::string cluster_id, ShardId shard);

  // Gives a newly promoted server its reign. Throws if no answer comes within `patience`.
  Sighting look(const std::stop_token& stop);
  Duration patience() const;
  // To the server that the last look saw.
  Connection& connection() { return connection_.value(); }
  Clock::time_point connected_at() const { return connected_at_; }

 private:
  Sighting look_anew(const std::stop_token& stop);
  Sighting look_through(Connection& connection) const;
  bool may_lead_elsewhere(const Sighting& seen);

  const Address address_;
  const std::string cluster_id_;
  const ShardId shard_;
  std::optional<Connection> connection_;
  Clock::time_point dialled_at_, connected_at_, alert_until_;
  std::optional<Clock::time_point> heard_at_;
  Duration time_to_connect_{};
  int standbys_ = 0;
};

}  // namespace shoal::metastore
