#include "http/health.h"

#include <algorithm>

namespace shoal::http {
namespace {

using State = catalog::Server::State;

ShardHealth::Replica replica_health(const catalog::Server& server, const catalog::Server* primary) {
  const catalog::Endpoint& place = server.endpoint;
  ShardHealth::Replica replica{(place.host.empty() ? place.address : place.host) + ':' + place.port,
                               name_of(server.state), server.state == State::replica};
  if (replica.follows && primary != nullptr)
    replica.lag_bytes = std::max(primary->lsn, server.lsn) - server.lsn;
  return replica;
}

}  // namespace

std::vector<ShardHealth> health_of(const catalog::Control& control) {
  std::vector<ShardHealth> result;
  const catalog::Snapshot catalog = control.snapshot();
  for (const catalog::Shard& shard : catalog->shards) {
    if (shard.is_removed) continue;
    ShardHealth& health = result.emplace_back(ShardHealth{shard.id, shard.name});
    const auto known = control.topology.of(shard.id);
    if (!known) continue;
    const catalog::Server* primary = known->primary();
    health.is_up = primary != nullptr && primary->state == State::primary;
    health.failovers = known->failovers;
    for (const catalog::Server& server : known->servers) {
      // A second address may lead to the primary, and a lone server is nobody's replica.
      if (&server == primary || server.state == State::primary || known->servers.size() == 1)
        continue;
      health.replicas.push_back(replica_health(server, primary));
    }
  }
  return result;
}

}  // namespace shoal::http
