#include "metastore/recovery.h"

#include <fmt/format.h>

#include <exception>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/meters.h"
#include "base/text.h"
#include "metastore/connection.h"

namespace shoal::metastore {
namespace {

constexpr std::string_view kLockNotAvailable = "55P03";
constexpr std::string_view kAlreadyFinished = "42704";
constexpr std::string_view kBeingFinished = "55000";

void settle(Connection& participant, Connection& decider, ShardId decider_id,
            const std::string& gid, const std::optional<std::string>& preparer,
            const std::function<bool()>& is_too_early_to_commit) {
  try {
    const std::string verdict = decider.value(
        "SELECT shoal.settle($1) WHERE shoal.this_shard() = $2", {gid, std::to_string(decider_id)});
    if (verdict.empty())
      throw Error("42P01", "the decision of " + gid + " has gone with its shard");
    const bool committed = verdict == "t";
    if (committed && is_too_early_to_commit()) return;
    const std::string command =
        fmt::format("{} PREPARED {}", committed ? "COMMIT" : "ROLLBACK", quote_literal(gid));
    participant.run("SET ROLE NONE");
    if (preparer) participant.query("SELECT shoal.become($1)", {*preparer});
    participant.run(command);
    (committed ? Meters::own().recovered_commits : Meters::own().recovered_rollbacks).add();
    log::info("recovered a transaction: " + command);
  } catch (const Error& error) {
    const std::string_view code = error.sqlstate();
    if (code != kLockNotAvailable && code != kAlreadyFinished && code != kBeingFinished) throw;
  }
}

bool is_prepared_elsewhere(const std::string& gid, ShardId shard, const Addresses& shards,
                           const std::stop_token& stop) {
  for (const auto& [other, address] : shards) {
    if (other != shard && Connection(address, kBriefTimeout, stop)
                              .holds("SELECT true FROM shoal.prepared WHERE gid = $1", {gid}))
      return true;
  }
  return false;
}

}  // namespace

std::string last_to_commit(ShardId shard) {
  return fmt::format("last{}:", shard);
}

void settle_in_doubt(ShardId shard, const Addresses& shards, const Addresses& removed,
                     const std::stop_token& stop) {
  Connection participant(shards.at(shard), kBriefTimeout, stop);
  std::map<ShardId, Rows> by_decider;
  // A catalog that is about to be upgraded has no shoal.become.
  for (Row& row : participant.query(
           "SELECT decider, gid, CASE WHEN to_regproc('shoal.become') IS NOT NULL THEN owner END "
           "FROM shoal.prepared WHERE in_doubt")) {
    const auto decider = static_cast<ShardId>(std::stoi(*row[0]));
    if (shards.contains(decider) || removed.contains(decider))
      by_decider[decider].push_back(std::move(row));
  }

  std::exception_ptr failure;
  for (const auto& [id, rows] : by_decider) {
    Connection decider((shards.contains(id) ? shards : removed).at(id), kBriefTimeout, stop);
    for (const Row& row : rows) {
      try {
        settle(participant, decider, id, *row[1], row[2], [&] {
          return row[1]->find(last_to_commit(shard)) != std::string::npos &&
                 is_prepared_elsewhere(*row[1], shard, shards, stop);
        });
      } catch (const Error& error) {
        failure = std::current_exception();
        if (error.sqlstate().starts_with("08")) break;
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// The order matters: snapshots, then what is prepared, then the list of shards.
void forget_decisions(const Addresses& shards, const std::stop_token& stop) {
  constexpr std::chrono::seconds kTimeout{30};
  std::vector<Connection> servers;
  std::vector<std::string> snapshots;
  std::vector<ShardId> ids;
  for (const auto& [id, address] : shards) {
    ids.push_back(id);
    servers.emplace_back(address, kTimeout, stop);
    servers.back().query("SELECT shoal.fold_tallies(), shoal.forget_links()");
    snapshots.push_back(servers.back().value("SELECT pg_current_snapshot()"));
  }

  std::string unfinished = "{}";
  for (Connection& server : servers) {
    unfinished =
        server.value("SELECT $1::text[] || array_agg(gid) FROM shoal.prepared", {unfinished});
  }
  if (!servers.front().holds("SELECT bool_and(id = ANY ($1)) FROM shoal.shard",
                             {fmt::format("{{{}}}", fmt::join(ids, ","))})) {
    return;
  }

  for (std::size_t i = 0; i < servers.size(); ++i) {
    servers[i].query("SELECT shoal.forget_decisions($1, $2)", {snapshots[i], unfinished});
  }
}

}  // namespace shoal::metastore
