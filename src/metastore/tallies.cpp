#include "metastore/tallies.h"

#include <fmt/format.h>

#include <thread>

#include "base/log.h"
#include "metastore/connection.h"

namespace shoal::metastore {
namespace {

constexpr std::chrono::seconds kMendingTimeout{10};

ShardId shard_named_by(const std::optional<std::string>& text) {
  return static_cast<ShardId>(std::stoi(text.value()));
}

}  // namespace

bool has_half_finished_commit(ShardConnections& shards) {
  for (auto& [id, shard] : shards) {
    for (const Row& row : shard.query("SELECT decider, gid FROM shoal.prepared")) {
      const auto decider = shards.find(shard_named_by(row[0]));
      if (decider == shards.end() ||
          decider->second.holds("SELECT committed FROM shoal.decision WHERE gid = $1", {*row[1]}))
        return true;
    }
  }
  return false;
}

std::map<std::pair<ShardId, ShardId>, std::int64_t> tally_differences(ShardConnections& shards) {
  std::map<std::pair<ShardId, ShardId>, std::int64_t> differences;
  for (auto& [id, shard] : shards) {
    for (const Row& row : shard.query("SELECT peer, marks FROM shoal.peer_tally")) {
      const ShardId peer = shard_named_by(row[0]);
      if (shards.contains(peer)) differences[std::minmax(id, peer)] ^= std::stoll(*row[1]);
    }
  }
  std::erase_if(differences, [](const auto& entry) { return entry.second == 0; });
  return differences;
}

// Behind the barrier no commit is decided. So once the decided ones have finished, whatever two
// tallies differ by is the marks of the commits that one side has lost.
void mend_tallies(const Addresses& addresses, const std::stop_token& stop) {
  ShardConnections shards;
  for (const auto& [id, address] : addresses) {
    Connection& shard = shards.try_emplace(id, address, kMendingTimeout, stop).first->second;
    shard.never_reconnect();
    // A router that froze here would hold up the cluster.
    shard.run("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'");
  }
  for (auto& [id, shard] : shards) shard.run("LOCK shoal.barrier IN SHARE MODE");
  for (const auto deadline = Clock::now() + kMendingTimeout; has_half_finished_commit(shards);) {
    if (Clock::now() > deadline) {
      throw Error("55006", "could not compare the shards, as a commit is still in doubt")
          .hint("Try again once pg_prepared_xacts is empty on each shard.");
    }
    std::this_thread::sleep_for(Duration(10));
  }

  for (const auto& [pair, difference] : tally_differences(shards)) {
    shards.at(pair.first)
        .query("SELECT shoal.add_mark(secret, 0, ARRAY[$1::smallint], $2) FROM shoal.cluster",
               {std::to_string(pair.second), std::to_string(difference)});
    log::warning(fmt::format("accepting that the shards with ids {} and {} differ in their commits",
                             pair.first, pair.second));
  }
  for (auto& [id, shard] : shards) shard.run("COMMIT");
}

}  // namespace shoal::metastore
