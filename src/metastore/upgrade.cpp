#include "metastore/upgrade.h"

#include <fmt/format.h>

#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "metastore/recovery.h"
#include "metastore/redefinition.h"
#include "metastore/schema.h"
#include "metastore/scripts.h"

namespace shoal::metastore {
namespace {

constexpr const char* kBeforeMigrations =
#include "metastore/sql/migrations/before.sql.inc"
    ;
constexpr const char* kAfterMigrations =
#include "metastore/sql/migrations/after.sql.inc"
    ;

constexpr Duration kLookInterval{100};
constexpr std::chrono::seconds kSettlingLimit{60};
// Guards that are installed anew may read whole tables.
constexpr Duration kShardUpgradeTimeout = std::chrono::hours(24);

bool needs_upgrade(Connection& home) {
  return read_format(home) < catalog::kFormat ||
         home.holds("SELECT to_regclass('shoal.unfinished_upgrade') IS NOT NULL");
}

[[noreturn]] void refuse_old_router(const std::string& host) {
  throw Error("55006", "a router of an older release is running on " + host)
      .hint("Stop all of the cluster's routers, and then start this one again.");
}

// No shard commits until all have done their work, so a failure leaves the cluster to the old
// release. Home commits first, which shuts that release out, and bears a mark until the last has.
class Upgrade {
 public:
  explicit Upgrade(const Address& home) {
    Connection catalog(home, kLongTimeout);
    for (const Row& row :
         catalog.query("SELECT id, name, url, instance FROM shoal.shard ORDER BY id")) {
      const auto id = static_cast<ShardId>(std::stoi(*row[0]));
      addresses_[id] = id == kHomeShard ? home : shard_address(*row[2], home.options);
      shards_.push_back({.id = id,
                         .name = *row[1],
                         .instance = *row[3],
                         .server = Connection(addresses_[id], kShardUpgradeTimeout)});
    }
  }

  void run() {
    on_each(&Upgrade::check);
    on_each(&Upgrade::cut_off_routers);
    on_each(&Upgrade::settle_transactions);
    // A router that was frozen or out of reach has the old secret, and so can attach to no shard.
    secret_ = shards_.front().format < catalog::kFormat
                  ? make_secret()
                  : read_identity(shards_.front().server).secret;
    on_each(&Upgrade::migrate);
    on_each(&Upgrade::commit);
    shards_.front().server.run("DROP TABLE IF EXISTS shoal.unfinished_upgrade");
  }

 private:
  struct Target {
    ShardId id = 0;
    std::string name;
    std::string instance;
    Connection server;
    int format = 0;
  };

  void on_each(void (Upgrade::*step)(Target&)) {
    for (Target& shard : shards_) {
      if (shard.format == catalog::kFormat) continue;
      try {
        (this->*step)(shard);
      } catch (Error& error) {
        error.set('M', fmt::format("could not upgrade shard \"{}\": {}", shard.name, error.what()));
        if (error.sqlstate() == "2BP01") {
          error.set('H', "Drop what depends on it with the old release, and make it again later.");
        }
        throw;
      }
    }
  }

  // Reading the format waits for the commit of an earlier attempt, if that is still under way.
  void check(Target& shard) {
    shard.server.run("SET lock_timeout = '30s'");
    if (!has_schema(shard.server) ||
        shard.server.value("SELECT instance FROM shoal.cluster") != shard.instance) {
      throw Error("55000", "its URL leads to another database")
          .hint("Correct the URL in table shoal.shard on the home shard.");
    }
    shard.format = read_format(shard.server);
  }

  // One that has been killed looks alive for some seconds, but sends no further heartbeat.
  void cut_off_routers(Target& shard) {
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

  void settle_transactions(Target& shard) {
    const auto deadline = Clock::now() + kSettlingLimit;
    for (;; std::this_thread::sleep_for(kLookInterval)) {
      settle_in_doubt(shard.id, addresses_, {}, {});
      const std::string gid = shard.server.value("SELECT gid FROM shoal.prepared");
      if (gid.empty()) return;
      if (Clock::now() > deadline) {
        throw Error("55006", fmt::format("transaction \"{}\" is still in doubt", gid))
            .hint("End the session that is deciding it, and start this router again.");
      }
    }
  }

  void migrate(Target& shard) {
    Connection& server = shard.server;
    // As a replica's, these statements fire none of users' event triggers.
    server.run(
        fmt::format("BEGIN; SET LOCAL session_replication_role = replica; SET LOCAL ROLE {};"
                    "LOCK shoal.cluster, shoal.router, shoal.backend",
                    quote_name(schema_owner(server))));
    const std::string late = server.value("SELECT host FROM shoal.routers WHERE is_live");
    if (!late.empty()) refuse_old_router(late);
    if (read_format(server) != shard.format) {
      throw Error("55006", "another router has upgraded it").hint("Start this router again.");
    }
    server.run("DELETE FROM shoal.router");

    server.run(kBeforeMigrations);
    for (const char* script : migration_scripts().subspan(shard.format - 1)) server.run(script);
    server.query("UPDATE shoal.cluster SET format = $1, secret = $2",
                 {std::to_string(catalog::kFormat), secret_});
    if (shard.id == kHomeShard)
      server.run("CREATE TABLE IF NOT EXISTS shoal.unfinished_upgrade ()");
    for (const char* script : schema_scripts()) server.run(redefinition_of(script));
    server.run(kAfterMigrations);
  }

  void commit(Target& shard) {
    shard.server.run("COMMIT");
    log::info(fmt::format("upgraded shard {} from format {} to {}", shard.name, shard.format,
                          catalog::kFormat));
  }

  std::vector<Target> shards_;  // Home is first.
  Addresses addresses_;
  std::string secret_;
};

}  // namespace

void upgrade(Connection& home) {
  if (!needs_upgrade(home)) return;
  read_identity(home);  // Refuses any other shard.
  const Address address{.options = home.resolved_options()};
  Connection turn(address, kShardUpgradeTimeout);
  turn.run("BEGIN; SELECT pg_advisory_xact_lock(hashtext('shoal.upgrade'), 0)");
  if (!needs_upgrade(home)) return;
  log::info(fmt::format("upgrading the cluster to format {}", catalog::kFormat));
  Upgrade(address).run();
}

}  // namespace shoal::metastore
