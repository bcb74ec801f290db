#include "metastore/restore.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "metastore/fleet.h"
#include "metastore/schema.h"
#include "metastore/tallies.h"

namespace shoal::metastore {
namespace {

constexpr const char* kGiveRestoredUrl = "Give the URL of the server that was restored for it.";

std::string location_of(const Options& options) {
  Options location;
  for (const char* keyword : {"host", "port", "dbname"}) {
    if (options.contains(keyword)) location[keyword] = options.at(keyword);
  }
  return format_options(location);
}

class Restore {
 public:
  explicit Restore(const RestoredServers& given) : needs_point_(given.needs_point) {
    Connection home({.options = parse_options(given.home_url)}, kLongTimeout);
    if (read_format(home) < 2) {
      throw Error("0A000", "cannot finish the restore of a cluster that Shoal 0.1 has backed up")
          .hint("Correct the URLs in table shoal.shard on its home shard, before a router starts.");
    }
    cluster_ = read_identity(home).id;
    point_ = home.value("TABLE shoal.restored_point");
    const Options reached = home.resolved_options();
    auto urls = given.urls;
    for (const Row& row :
         home.query("SELECT id, name, gen_random_uuid() FROM shoal.shard ORDER BY id")) {
      const auto id = static_cast<ShardId>(std::stoi(*row[0]));
      const auto url = urls.extract(*row[1]);
      if (id != kHomeShard && !url) {
        throw Error("22023", fmt::format("shard \"{}\" has been given no server", *row[1]))
            .hint(fmt::format("Add --shard {}=URL, even if its address is the same.", *row[1]));
      }
      renewed_[*row[0]] =
          nlohmann::json::array({url ? url.mapped() : location_of(reached), *row[2]});
      fleet_.add(
          id, *row[1],
          id == kHomeShard ? Address{.options = reached} : shard_address(url.mapped(), reached));
    }
    if (urls.empty()) return;
    throw Error("42704",
                fmt::format("the restored cluster has no shard \"{}\"", urls.begin()->first))
        .hint("Table shoal.shard on its home shard lists them.");
  }

  std::string run() {
    fleet_.on_each([this](Fleet::Shard& shard) { check(shard); });
    // At a point, the tallies agree even before what is in doubt has been settled.
    if (needs_point_) compare_commits();
    fleet_.on_each([this](Fleet::Shard& shard) { fleet_.settle_transactions(shard); });
    if (!needs_point_) compare_commits();
    const std::string secret = make_secret();
    fleet_.on_each([&](Fleet::Shard& shard) {
      shard.server.query("SELECT shoal.leave_original($1, $2)", {secret, renewed_.dump()});
    });
    // Home is first, and routers may start from then on.
    fleet_.on_each([](Fleet::Shard& shard) { shard.server.run("DELETE FROM shoal.restore_mark"); });
    return point_;
  }

 private:
  void check(Fleet::Shard& shard) const {
    Connection& server = shard.server;
    const auto require = [](bool is_so, std::string message, std::string hint) {
      if (!is_so) throw Error("55000", std::move(message)).hint(std::move(hint));
    };
    require(has_schema(server) && server.holds("SELECT id = $1 AND shard = $2 FROM shoal.cluster",
                                               {cluster_, std::to_string(shard.id)}),
            "its URL leads to another database", kGiveRestoredUrl);
    require(!server.holds("SELECT pg_is_in_recovery()"), "its server is still in recovery",
            "Wait for it. If it has paused at its target, call pg_wal_replay_resume() there.");
    require(!server.holds("SELECT true FROM shoal.routers "
                          "WHERE is_live AND seen_at > pg_postmaster_start_time()"),
            "a router is using its server",
            fmt::format("{} Stop any routers there.", kGiveRestoredUrl));
    require(!needs_point_ || !point_.empty(), "its server has not been restored to a restore point",
            "Set recovery_target_name. For backups of a stopped cluster, give --without-point.");
    require(!needs_point_ || server.value("TABLE shoal.restored_point") == point_,
            fmt::format("its server has not been restored to \"{}\", as home has", point_),
            kGiveRestoredUrl);
    require(server.holds("SELECT current_setting('synchronous_standby_names') = '' "
                         "OR EXISTS (SELECT FROM pg_stat_replication WHERE sync_state <> 'async')"),
            "its server waits for a synchronous standby that it does not have",
            "Clear synchronous_standby_names there.");
  }

  void compare_commits() {
    std::map<ShardId, Connection> servers;
    for (const auto& [id, address] : fleet_.addresses())
      servers.try_emplace(id, address, kLongTimeout);
    if (tally_differences(servers).empty()) return;
    if (needs_point_) {
      throw Error("55000", "some shards have commits that others lack")
          .hint(fmt::format("Restore each with recovery_target_name = '{}'.", point_));
    }
    log::warning(
        "some shards have commits that others lack, so reads across shards will fail until "
        "shoal.accept_lost_commits() is called");
  }

  const bool needs_point_;
  Fleet fleet_{"finish the restore of", kLongTimeout};
  std::string cluster_, point_;
  nlohmann::json renewed_;
};

[[noreturn]] void refuse_copy(const std::string& sign, const std::string& otherwise) {
  throw Error("55000", "the home shard looks like a restored copy: " + sign)
      .hint("Its catalog leads to the original shards, so run \"shoal restore\" first. " +
            otherwise);
}

}  // namespace

std::string finish_restore(const RestoredServers& servers) {
  return Restore(servers).run();
}

void refuse_restored_copy(Connection& home, const std::string& url) {
  if (read_format(home) < 2) return;
  read_identity(home);  // Refuses any other shard.
  if (const std::string point = home.value("TABLE shoal.restored_point"); !point.empty()) {
    refuse_copy(fmt::format("it stands at restore point \"{}\"", point),
                "If it was promoted while that was being made, empty table shoal.restore_mark.");
  }
  // A standby is written to by no router, and several hosts say which servers are home's.
  const bool names_several = parse_options(url)["host"].find(',') != std::string::npos;
  if (names_several || home.holds("SELECT pg_is_in_recovery()")) return;

  // Any other copy shows by not being one of the servers that its catalog lists.
  const Options reached = home.resolved_options();
  std::vector<Address> listed;
  for (const Row& row : home.query("SELECT url FROM shoal.server WHERE shard = 0")) {
    listed.push_back(shard_address(*row[0], reached));
    if (location_of(listed.back().options) == location_of(reached)) return;
  }
  constexpr const char* kDescribe = R"(
      SELECT extract(epoch FROM pg_postmaster_start_time()), instance, NOT pg_is_in_recovery(),
             (SELECT ARRAY[lineage, timeline] FROM shoal.own_reign)
      FROM shoal.cluster)";
  const Row own = home.query(kDescribe).at(0);
  bool has_rival = false;
  for (const Address& address : listed) {
    try {
      const Row other = Connection(address, kBriefTimeout).query(kDescribe).at(0);
      if (other[0] == own[0]) return;
      has_rival |= other[1] == own[1] && other[2] == "t" &&
                   !home.holds("SELECT nullif($1, '')::bigint[] > nullif($2, '')::bigint[]",
                               {own[3].value_or(""), other[3].value_or("")});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the URL may mean nothing here
    }
  }
  constexpr const char* kDeclare = "If it is the true primary, call shoal.declare_primary() on it.";
  if (has_rival) refuse_copy("the server that its catalog names is running too", kDeclare);
  if (!own[3] && home.holds("SELECT true FROM shoal.reign WHERE shard = 0"))
    refuse_copy("it has a new timeline, at an address that its catalog does not name", kDeclare);
}

}  // namespace shoal::metastore
