#include "doctor/doctor.h"

#include <fmt/core.h>

#include <future>
#include <list>
#include <set>

#include "base/error.h"
#include "doctor/patient.h"
#include "metastore/entrance.h"
#include "metastore/schema.h"
#include "metastore/scripts.h"

namespace shoal::doctor {
namespace {

constexpr const char* kShardState =
#include "doctor/sql/shard.sql.inc"
    ;
constexpr const char* kHomeState =
#include "doctor/sql/home.sql.inc"
    ;

// Examines a shard's servers, on connections of its own.
class ShardVisit {
 public:
  ShardVisit(const std::string& cluster, ShardId id, const metastore::ServerWatch::Listing& shard)
      : id_(id) {
    for (const auto& [url, address] : shard.servers) {
      Patient& server = servers_.emplace_back(shard.name, address);
      bool is_new = true;
      server.attempt("identity", [&] { is_new = identify(server, cluster); });
      if (!is_new) servers_.pop_back();
    }
    for (Patient& server : servers_) check_settings(server, servers_.size() > 1);
    if (primary_ == nullptr && servers_.size() > 1) {
      servers_.front().note(true, "replication", "the shard has no primary",
                            "Start it, or promote a synchronous standby.");
    }
  }

  // Null if there is none.
  const metastore::Address* primary() const {
    return primary_ != nullptr ? &primary_->address : nullptr;
  }

  // `home` is its primary's address, if it has one.
  void examine_primary(const metastore::Address* home, bool reads_rows) {
    if (primary_ == nullptr) return;
    Patient& shard = *primary_;
    shard.attempt("privileges", [&] { metastore::require_usable_server(shard.connection); });
    if (id_ == kHomeShard) shard.ask("state", kHomeState);
    if (home == nullptr) return;
    metastore::Connection at_home(*home, metastore::kBriefTimeout);
    shard.attempt("state", [&] {
      prepare_to_examine(at_home);
      const std::string has_job =
          at_home.value("SELECT count(*) > 0 FROM shoal.job WHERE phase <> 'done'");
      shard.ask("state", kShardState, {has_job});
    });
    if (reads_rows) shard.attempt("rows", [&] { find_misplaced_rows(at_home, shard); });
    if (id_ == kHomeShard) return;
    shard.attempt("clock", [&] { compare_clocks(at_home, shard); });
    shard.attempt("privileges", [&] { find_missing_roles(at_home, shard); });
    shard.attempt("schema", [&] { find_drift(at_home, shard); });
    if (reads_rows) shard.attempt("rows", [&] { compare_reference_tables(at_home, shard); });
  }

  Report report() const {
    Report report{.servers = servers_.size()};
    for (const Patient& server : servers_)
      std::ranges::copy(server.findings, back_inserter(report.findings));
    return report;
  }

 private:
  // Returns false if another address has led to this server already.
  bool identify(Patient& server, const std::string& cluster) {
    metastore::read_format(server.connection);
    const Row probe = server.connection
                          .query(
                              "SELECT cluster, shard, pg_postmaster_start_time(), is_standby, "
                              "lineage, timeline FROM shoal.probe")
                          .at(0);
    if (probe[0] != cluster || probe[1] != std::to_string(id_)) {
      throw Error("55000", "the server belongs to another shard or cluster")
          .hint("Let its address lead to the right server again.");
    }
    if (!start_times_.insert(*probe[2]).second) return false;
    if (probe[3] == "f") meet_primary(server, {std::stoll(*probe[4]), std::stoll(*probe[5])});
    return true;
  }

  void meet_primary(Patient& server, std::pair<long long, long long> reign) {
    Patient* deposed = &server;
    if (primary_ == nullptr || reign > reign_) {
      deposed = std::exchange(primary_, &server);
      reign_ = reign;
    }
    if (deposed == nullptr) return;
    deposed->note(true, "replication", "it runs as a primary, but another was promoted since",
                  "Stop it, and make it a standby with pg_rewind or a fresh copy.");
  }

  const ShardId id_;
  std::list<Patient> servers_;
  std::set<std::string> start_times_;
  Patient* primary_ = nullptr;
  std::pair<long long, long long> reign_;  // The primary's lineage and timeline.
};

Report examine_lone_server(const metastore::Options& options) {
  Patient server("", {.options = options});
  server.attempt("privileges", [&] { metastore::require_usable_server(server.connection); });
  if (server.connection.holds("SELECT current_setting('server_version_num')::int >= 150000"))
    check_settings(server, false);
  return {.is_cluster = false, .servers = 1, .findings = std::move(server.findings)};
}

// A router gives its clients process ids of its own, as a pooler does, and settings.
void refuse_router(metastore::Connection& server) {
  if (!server.holds(
          "SELECT pg_backend_pid() <> $1 AND current_setting('shoal.read_from', true) <> ''",
          {std::to_string(server.process_id())}))
    return;
  throw Error("55000", "the URL leads to a router")
      .hint("Give the home shard's: " + server.value("SELECT shoal.primary_url(0)"));
}

void add_part(Report& whole, const Report& part) {
  whole.servers += part.servers;
  std::ranges::copy(part.findings, back_inserter(whole.findings));
}

}  // namespace

Report examine(const std::string& url, bool reads_rows) {
  // Each takes a connection to home.
  constexpr std::size_t kShardsAtOnce = 8;
  metastore::Entrance entrance(url);
  metastore::Connection& first = entrance.connection();
  if (!metastore::has_schema(first)) return examine_lone_server(first.resolved_options());
  refuse_router(first);
  if (metastore::read_format(first) < metastore::release().format) {
    throw Error("55000", "the cluster is of an older release")
        .hint("Stop its routers, and start one of this release, which upgrades it.");
  }
  const std::string cluster = metastore::read_identity(first).id;
  const auto shards = entrance.list_servers(entrance.read_shards());

  ShardVisit home(cluster, kHomeShard, shards.at(kHomeShard));
  std::list<std::future<Report>> visits;
  Report report{.is_cluster = true};
  for (const auto& shard : shards) {
    visits.push_back(std::async(std::launch::async, [&] {
      std::optional<ShardVisit> other;
      ShardVisit& visit =
          shard.first == kHomeShard ? home : other.emplace(cluster, shard.first, shard.second);
      visit.examine_primary(home.primary(), reads_rows);
      return visit.report();
    }));
    if (visits.size() < kShardsAtOnce) continue;
    add_part(report, visits.front().get());
    visits.pop_front();
  }
  for (auto& visit : visits) add_part(report, visit.get());
  return report;
}

}  // namespace shoal::doctor
