#include "metastore/provision.h"

#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "metastore/dump.h"
#include "metastore/probe.h"
#include "metastore/schema.h"
#include "metastore/scripts.h"

namespace shoal::metastore {
namespace {

constexpr const char* kWipe =
#include "metastore/sql/wipe.sql.inc"
    ;

// Unlike the system identifier, this tells a server from its clone.
constexpr const char* kRunningServer =
    "SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || current_setting('port')";

// The names of the ICU locale's column differ between versions.
constexpr const char* kLocale = R"(
    SELECT concat_ws(' ', pg_encoding_to_char(encoding), datcollate, datctype, datlocprovider,
                     to_jsonb(d) ->> 'daticulocale', to_jsonb(d) ->> 'datlocale',
                     to_jsonb(d) ->> 'daticurules')
    FROM pg_database d WHERE datname = current_database())";

constexpr const char* kHashesAgree = R"(
    SELECT array_agg((hash >> 50) & 16383) = '{3690, 13123, 14706, 7114, 3190, 10291}'
           AND (getdatabaseencoding() <> 'UTF8'
                OR (hashtextextended(convert_from('\xc3a9e697a5', getdatabaseencoding()), 0) >> 50)
                   & 16383 = 13295)
    FROM unnest(ARRAY[hashint8extended(0, 0), hashint8extended(1, 0), hashint8extended(-1, 0),
                      hashint8extended(42, 0), hashtextextended('a', 0),
                      uuid_hash_extended('00000000-0000-0000-0000-000000000000', 0)]) hash)";

// Whatever a user creates depends on a schema, is one, or is an extension.
constexpr const char* kSomeUserObject = R"(
    SELECT pg_describe_object(class, object, 0)
    FROM (SELECT classid, objid FROM pg_depend
          WHERE refclassid = 'pg_namespace'::regclass AND objid >= 16384
            AND classid <> 'pg_default_acl'::regclass
            AND refobjid NOT IN (SELECT oid FROM pg_namespace
                                 WHERE nspname ~ '^pg_.*temp_|^shoal_superuser$')
          UNION ALL
          SELECT tableoid, oid FROM pg_namespace
          WHERE oid >= 16384 AND nspname !~ '^pg_|^(public|shoal_superuser)$'
          UNION ALL
          SELECT tableoid, oid FROM pg_extension WHERE oid >= 16384) AS created (class, object)
    LIMIT 1)";

[[noreturn]] void refuse(std::string cause, std::string remedy) {
  throw Error("55000", std::move(cause)).hint(std::move(remedy));
}

int major_version(Connection& server) {
  return std::stoi(server.value("SHOW server_version_num")) / 10000;
}

void require_two_phase_commit(Connection& server, std::string_view description) {
  if (server.value("SHOW max_prepared_transactions") != "0") return;
  refuse(fmt::format("max_prepared_transactions is 0 on {}", description),
         "Set it to max_connections there, and restart that server.");
}

void require_plain_url(const std::string& url) {
  Options options = parse_options(url);
  if (options.contains("password") || options.contains("sslpassword")) {
    throw Error("22023", "the catalog cannot hold a password")
        .hint("Take it out of the URL, and put it in each router's password file.");
  }
  const std::string hosts = options["host"] + options["hostaddr"];
  if (hosts.empty() || hosts.find(',') != std::string::npos || options.contains("service")) {
    throw Error("22023", "the URL must name one host, and no service")
        .hint("Write postgresql://host:port/database, so that every router finds the same server.");
  }
}

void require_reachable(Connection& server) {
  try {
    server.run("SET lock_timeout = '30s'");
  } catch (Error& error) {
    error.set('C', "08001");
    error.set('H',
              "Check the URL, and that the database exists. A password in the URL is not used: "
              "routers log in with the home shard's, or with one from their password file.");
    throw;
  }
}

void check_replica(Connection& server, Connection& primary, const std::string& cluster_id,
                   ShardId shard) {
  constexpr const char* kSystem = "SELECT system_identifier FROM pg_control_system()";
  constexpr const char* kRemedy = "Give the URL of a streaming standby of the shard's primary.";
  require_reachable(server);
  if (!server.holds("SELECT pg_is_in_recovery()")) refuse("the server is not a standby", kRemedy);
  if (server.value(kSystem) != primary.value(kSystem)) {
    refuse("the server is a standby of another server", kRemedy);
  }
  if (!has_schema(server)) {
    refuse("its database is not the shard's", "Check the URL, and that the standby has caught up.");
  }
  sight(server, cluster_id, shard);
}

class Provisioner {
 public:
  Provisioner(const Addresses& shards, const std::stop_token& stop)
      : shards_(shards),
        home_options_(shards.at(kHomeShard).options),
        stop_(stop),
        home_(shards.at(kHomeShard), kLongTimeout, stop) {}

  std::string run(const std::string& joining) {
    require_two_phase_commit(home_, "the home shard");
    for (const Row& row : home_.query(R"(
             SELECT id, name, url, instance FROM jsonb_populate_recordset(
               NULL::shoal.shard, shoal.unpack($1)) ORDER BY id)",
                                      {joining})) {
      const auto id = static_cast<ShardId>(std::stoi(*row[0]));
      if (row[3]) {
        survey(id, *row[1], *row[2]);
        continue;
      }
      try {
        prepare(id, *row[1], *row[2]);
      } catch (Error& error) {
        error.set('M', fmt::format("cannot add shard \"{}\": {}", *row[1], error.what()));
        throw;
      }
    }
    return home_.value(
        "SELECT shoal.pack(json_build_object('instances', json_object($1::text[]), "
        "'occupied', $2::text[]))",
        {fmt::format("{{{}}}", instances_), occupied_});
  }

 private:
  Connection connect(ShardId id, const std::string& url) const {
    return {shards_.contains(id) ? shards_.at(id) : shard_address(url, home_options_), kLongTimeout,
            stop_};
  }

  // Notes which server a present shard is, and which keyspaces hold rows on it. Home's rows are
  // left to shoal.admit_shards, which also sees those of the caller's transaction.
  void survey(ShardId id, const std::string& name, const std::string& url) {
    Connection server = connect(id, url);
    servers_[server.value(kRunningServer)] = name;
    if (id == kHomeShard) return;
    server.run("SET lock_timeout = '30s'");
    occupied_ =
        server.value("SELECT $1::text[] || ARRAY(SELECT shoal.occupied_keyspaces())", {occupied_});
  }

  void prepare(ShardId id, const std::string& name, const std::string& url) {
    require_plain_url(url);
    if (read_format(home_) > release().format) {
      throw Error("55000", "a later release has upgraded the cluster")
          .hint("Add the shard through a router of that release.");
    }
    Connection server = connect(id, url);
    require_reachable(server);
    check(server, name);

    const Identity cluster = read_identity(home_);
    const bool is_leftover = has_schema(server);
    if (is_leftover) release_leftover(server, cluster);
    server.run("BEGIN");
    if (is_leftover) server.run(kWipe);
    if (const std::string object = server.value(kSomeUserObject); !object.empty()) {
      refuse("its database is not empty: it has " + object, "Give the URL of an empty database.");
    }
    fill(server, cluster, id);
    instances_ += fmt::format("{}{},{}", instances_.empty() ? "" : ",", id,
                              server.value("SELECT instance FROM shoal.cluster"));
    server.run("COMMIT");
  }

  void check(Connection& server, const std::string& name) {
    const auto [known, is_new] = servers_.emplace(server.value(kRunningServer), name);
    if (!is_new) {
      refuse(fmt::format("its server already runs shard \"{}\"", known->second),
             "Give each shard a PostgreSQL server of its own.");
    }
    require_usable_server(server);
    if (major_version(server) != major_version(home_)) {
      refuse("it runs another major version of PostgreSQL than the home shard",
             fmt::format("Use PostgreSQL {}.", major_version(home_)));
    }
    if (const std::string own = server.value(kLocale), wanted = home_.value(kLocale);
        own != wanted) {
      refuse(fmt::format("its encoding and collation ({}) differ from the home shard's ({})", own,
                         wanted),
             "Create its database from template0, with the home shard's encoding and locale.");
    }
    require_two_phase_commit(server, "its server");
    if (!server.holds(kHashesAgree)) {
      refuse("its server hashes keys differently from the router",
             "Use a server on a little-endian processor.");
    }
  }

  // The caller holds the cluster lock, so an earlier attempt on this server can no longer commit.
  void release_leftover(Connection& server, const Identity& cluster) {
    const bool was_removed = home_.holds("SELECT true FROM shoal.removed_shard WHERE instance = $1",
                                         {server.value("SELECT instance FROM shoal.cluster")});
    if (!was_removed &&
        !server.holds("SELECT id = $1 AND version = 0 FROM shoal.cluster, shoal.state",
                      {cluster.id})) {
      refuse("its database is already part of a cluster", "Give the URL of an empty database.");
    }
    server.query("SELECT pg_terminate_backend(pid, 5000) FROM shoal.live_backend");
    for (const Row& row : server.query("SELECT gid FROM shoal.prepared")) {
      server.run("ROLLBACK PREPARED " + quote_literal(*row[0]));
    }
  }

  void fill(Connection& server, const Identity& cluster, ShardId id) {
    const std::string owner = schema_owner(home_);
    if (!server.holds("SELECT true FROM pg_roles WHERE rolname = $1", {owner})) {
      server.run("CREATE ROLE " + quote_name(owner));
    }
    server.run(fmt::format("GRANT CREATE ON DATABASE {0} TO {1}; SET ROLE {1}",
                           quote_name(server.value("SELECT current_database()")),
                           quote_name(owner)));
    install_schema(server, cluster, id);
    server.run("RESET ROLE");
    server.query("SELECT shoal.adopt_roles($1)", {home_.value("SELECT shoal.describe_roles()")});

    if (home_.holds("SELECT to_regnamespace('public') IS NULL")) {
      server.run("DROP SCHEMA IF EXISTS public");
    }
    if (dump_.empty()) dump_ = dump_schema(home_.resolved_options(), major_version(home_));
    server.run(fmt::format("SET ROLE {}; {}; RESET ROLE", quote_name(owner),
                           home_.value("SELECT shoal.creation_of_marks()")));
    server.run("SELECT shoal.open_schemas()");
    server.run(dump_);
    server.query("SELECT shoal.close_schemas($1)", {home_.value("SELECT shoal.schema_closings()")});
    server.query("SELECT shoal.shed_mirrors($1)",
                 {home_.value("SELECT shoal.describe_displaced()")});
  }

  const Addresses& shards_;
  const Options home_options_;
  const std::stop_token stop_;
  Connection home_;
  std::map<std::string, std::string> servers_;  // From kRunningServer to a shard's name.
  std::string occupied_ = "{}";                 // An array of keyspaces.
  std::string instances_;                       // Shard ids and their instances, in turn.
  std::string dump_;
};

}  // namespace

std::string provision_shards(const Addresses& shards, const std::string& joining,
                             const std::stop_token& stop) {
  return Provisioner(shards, stop).run(joining);
}

void check_replicas(const Addresses& shards, const std::string& joining,
                    const std::stop_token& stop) {
  constexpr std::chrono::seconds kTimeout{10};
  Connection home(shards.at(kHomeShard), kTimeout, stop);
  const std::string cluster_id = read_identity(home).id;
  for (const Row& row : home.query("SELECT id, name, url FROM "
                                   "jsonb_populate_recordset(NULL::shoal.shard, shoal.unpack($1))",
                                   {joining})) {
    const auto id = static_cast<ShardId>(std::stoi(*row[0]));
    try {
      if (!shards.contains(id)) refuse("the shard is only just joining", "Commit that first.");
      require_plain_url(*row[2]);
      const Address address = shard_address(*row[2], shards.at(kHomeShard).options);
      endpoint_of(address.options);  // Refuses what the data path cannot honour.
      Connection server(address, kTimeout, stop);
      Connection primary(shards.at(id), kTimeout, stop);
      check_replica(server, primary, cluster_id, id);
    } catch (Error& error) {
      error.set('M',
                fmt::format("cannot add a replica to shard \"{}\": {}", *row[1], error.what()));
      throw;
    }
  }
}

}  // namespace shoal::metastore
