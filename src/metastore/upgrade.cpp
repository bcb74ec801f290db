#include "metastore/upgrade.h"

#include <fmt/format.h>

#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "metastore/fleet.h"
#include "metastore/redefinition.h"
#include "metastore/schema.h"
#include "metastore/scripts.h"

namespace shoal::metastore {
namespace {

constexpr const char* kKeepGrants =
#include "metastore/sql/migrations/keep_grants.sql.inc"
    ;
constexpr const char* kBeforeMigrations =
#include "metastore/sql/migrations/before.sql.inc"
    ;
constexpr const char* kAfterMigrations =
#include "metastore/sql/migrations/after.sql.inc"
    ;
constexpr const char* kForLiveUpgrade =
#include "metastore/sql/migrations/live.sql.inc"
    ;

constexpr Duration kLookInterval{100};
constexpr Duration kPauseForTraffic{500};
constexpr std::chrono::seconds kLiveUpgradeLimit{60};
// Guards that are installed anew may read whole tables.
constexpr Duration kShardUpgradeTimeout = std::chrono::hours(24);

bool is_half_upgraded(Connection& home) {
  return home.holds("SELECT to_regclass('shoal.unfinished_upgrade') IS NOT NULL");
}

bool needs_upgrade(Connection& home) {
  return read_format(home) < release().format || is_half_upgraded(home);
}

// The entrance may be a standby, or a primary that has been deposed. Format 1 knows of neither.
Addresses find_primaries(Entrance& entrance) {
  Connection& door = entrance.connection();
  const std::string cluster_id = read_identity(door).id;  // Refuses any other shard.
  if (read_format(door) == 1 || is_half_upgraded(door))
    return {{kHomeShard, {.options = door.resolved_options()}}};
  catalog::Topology topology;
  const auto listings = entrance.list_servers(entrance.read_shards());
  const ServerWatch watch(topology, cluster_id, listings);
  Addresses primaries;
  for (const auto& [id, listing] : listings) {
    const Address primary = watch.primary_of(id);
    if (primary.servers->down_since) throw primary.servers->lack_of_primary(listing.name);
    primaries[id] = {.options = primary.options, .fallback_password = primary.fallback_password};
  }
  return primaries;
}

// What both kinds of upgrade do.
class Upgrade {
 protected:
  using Shard = Fleet::Shard;

  // Reading a format waits for the commit of an earlier attempt, if that is still under way.
  Upgrade(const Addresses& primaries, bool is_home_last) {
    const Address& home = primaries.at(kHomeShard);
    Connection catalog(home, kLongTimeout);
    std::map<ShardId, std::string> instances;
    for (const Row& row :
         catalog.query(fmt::format("SELECT id, name, {}, instance FROM shoal.shard ORDER BY id {}",
                                   read_format(catalog) == 1 ? "url" : "shoal.primary_url(id)",
                                   is_home_last ? "DESC" : ""))) {
      const auto id = static_cast<ShardId>(std::stoi(*row[0]));
      fleet_.add(id, *row[1],
                 primaries.contains(id) ? primaries.at(id) : shard_address(*row[2], home.options));
      instances[id] = *row[3];
    }
    fleet_.on_each([&](Shard& shard) {
      shard.server.run("SET lock_timeout = '30s'");
      if (!has_schema(shard.server) ||
          shard.server.value("SELECT instance FROM shoal.cluster") != instances[shard.id]) {
        throw Error("55000", "its URL leads to another database")
            .hint("Correct the URL in table shoal.shard on the home shard.");
      }
      formats_[shard.id] = read_format(shard.server);
    });
  }

  void on_outdated(const std::function<void(Shard&)>& step) {
    fleet_.on_each([&](Shard& shard) {
      if (formats_.at(shard.id) < release().format) step(shard);
    });
  }

  // As a replica's, the statements that follow fire none of users' event triggers.
  static void begin(Shard& shard) {
    shard.server.run(
        fmt::format("BEGIN; SET LOCAL session_replication_role = replica; SET LOCAL ROLE {}",
                    quote_name(schema_owner(shard.server))));
    shard.server.run(kKeepGrants);
  }

  void run_migrations(Shard& shard) {
    for (const char* script : migration_scripts().subspan(formats_.at(shard.id) - 1))
      shard.server.run(script);
    if (!shard.server.holds(
            "UPDATE shoal.cluster SET format = $1, oldest_format = $2 WHERE format = $3 RETURNING "
            "true",
            {std::to_string(release().format), std::to_string(release().oldest_format),
             std::to_string(formats_.at(shard.id))})) {
      throw Error("55006", "another router has upgraded it").hint("Start this router again.");
    }
  }

  void commit(Shard& shard) {
    shard.server.run("COMMIT");
    log::info(fmt::format("upgraded shard {} from format {} to {}", shard.name,
                          formats_.at(shard.id), release().format));
  }

  Fleet fleet_{"upgrade", kShardUpgradeTimeout};
  std::map<ShardId, int> formats_;
};

// No shard commits until all have done their work, so a failure leaves the cluster to the old
// release. Home commits first, which shuts that release out, and bears a mark until the last has.
class StoppedUpgrade : Upgrade {
 public:
  explicit StoppedUpgrade(const Addresses& primaries) : Upgrade(primaries, false) {}

  void run(Connection& home) {
    on_outdated(cut_off_routers);
    on_outdated([this](Shard& shard) { fleet_.settle_transactions(shard); });
    // A router that was frozen or out of reach has the old secret, and so can attach to no shard.
    const std::string secret =
        formats_.at(kHomeShard) < release().format ? make_secret() : read_identity(home).secret;
    on_outdated([&](Shard& shard) {
      try {
        migrate(shard, secret);
      } catch (Error& error) {
        if (error.sqlstate() == "2BP01")
          error.set('H', "Drop what depends on it with the old release, and make it again later.");
        throw;
      }
    });
    on_outdated([this](Shard& shard) { commit(shard); });
    home.run("DROP TABLE IF EXISTS shoal.unfinished_upgrade");
  }

 private:
  [[noreturn]] static void refuse_old_router(const std::string& host) {
    throw Error("55006", "a router of an older release is running on " + host)
        .hint("Stop all of the cluster's routers, and then start this one again.");
  }

  // One that has been killed looks alive for some seconds, but sends no further heartbeat.
  static void cut_off_routers(Shard& shard) {
    const std::string start = shard.server.value("SELECT now()");
    for (;; std::this_thread::sleep_for(kLookInterval)) {
      const Rows live = shard.server.query(
          "SELECT host, seen_at > $1 FROM shoal.routers WHERE is_live ORDER BY seen_at DESC",
          {start});
      if (live.empty()) break;
      if (live[0][1] == "t") refuse_old_router(*live[0][0]);
    }
    shard.server.query("SELECT pg_terminate_backend(pid, 5000) FROM shoal.live_backend");
  }

  void migrate(Shard& shard, const std::string& secret) {
    Connection& server = shard.server;
    begin(shard);
    server.run("LOCK shoal.cluster, shoal.router, shoal.backend");
    const std::string late = server.value("SELECT host FROM shoal.routers WHERE is_live");
    if (!late.empty()) refuse_old_router(late);
    server.run("DELETE FROM shoal.router");

    server.run(kBeforeMigrations);
    run_migrations(shard);
    server.query("UPDATE shoal.cluster SET secret = $1", {secret});
    if (shard.id == kHomeShard)
      server.run("CREATE TABLE IF NOT EXISTS shoal.unfinished_upgrade ()");
    for (const char* script : schema_scripts()) server.run(redefinition_of(script, false));
    server.run(kAfterMigrations);
    server.run("SELECT pg_temp.restore_grants()");
  }
};

// The old routers can work with either format, so each shard commits by itself. Home is last, and
// so tells the next router whether anything is left to do. No table of users is locked.
class LiveUpgrade : Upgrade {
 public:
  explicit LiveUpgrade(const Addresses& primaries) : Upgrade(primaries, true) {}

  void run() {
    const std::string oldest = std::to_string(release().oldest_format);
    on_outdated([&](Shard& shard) {
      const std::string host = shard.server.value(
          "SELECT host FROM shoal.routers WHERE format < $1 AND is_live", {oldest});
      if (host.empty()) return;
      throw Error("55006", "a router that is too old for this release is running on " + host)
          .hint(fmt::format("First replace it with one whose format is {} or later.", oldest));
    });
    on_outdated([&](Shard& shard) {
      const auto deadline = Clock::now() + kLiveUpgradeLimit;
      while (!try_migration(shard, deadline)) std::this_thread::sleep_for(kPauseForTraffic);
      shard.server.query("SELECT shoal.evict(id) FROM shoal.router WHERE format < $1", {oldest});
    });
  }

 private:
  // Clients queue behind a lock that is waited for, so it is given only a moment.
  bool try_migration(Shard& shard, Clock::time_point deadline) {
    Connection& server = shard.server;
    try {
      begin(shard);
      server.run(
          "SET LOCAL lock_timeout = '50ms'; SET LOCAL idle_in_transaction_session_timeout = '5s'");
      if (shard.id == kHomeShard) hold_list_of_shards(server);
      run_migrations(shard);
      std::string script = kForLiveUpgrade;
      for (const char* part : schema_scripts()) script += redefinition_of(part, true);
      server.run(script + "SELECT pg_temp.restore_grants()");
      commit(shard);
      return true;
    } catch (Error& error) {
      // The last is "tuple concurrently updated", as by a GRANT of a user.
      const auto code = error.sqlstate();
      if (code != "55P03" && code != "40P01" && code != "XX000") throw;
      if (Clock::now() > deadline)
        throw std::move(error).hint("End long transactions there, and start this router again.");
    }
    server.run("ROLLBACK");
    return false;
  }

  void hold_list_of_shards(Connection& home) {
    home.run("LOCK shoal.cluster IN EXCLUSIVE MODE");
    for (const Row& row : home.query("SELECT id FROM shoal.shard")) {
      if (formats_.contains(static_cast<ShardId>(std::stoi(*row[0])))) continue;
      throw Error("55006", "a shard has been added meanwhile").hint("Start this router again.");
    }
  }
};

}  // namespace

void upgrade(Entrance& entrance) {
  if (!needs_upgrade(entrance.connection())) return;
  const Addresses primaries = find_primaries(entrance);
  Connection home(primaries.at(kHomeShard), kLongTimeout);
  Connection turn(primaries.at(kHomeShard), kShardUpgradeTimeout);
  turn.run("BEGIN; SELECT pg_advisory_xact_lock(hashtext('shoal.upgrade'), 0)");
  if (!needs_upgrade(home)) return;
  log::info(fmt::format("upgrading the cluster to format {}", release().format));
  if (read_format(home) >= release().oldest_format && !is_half_upgraded(home)) {
    LiveUpgrade(primaries).run();
  } else {
    StoppedUpgrade(primaries).run(home);
  }
}

}  // namespace shoal::metastore
