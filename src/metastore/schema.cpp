#include "metastore/schema.h"

#include <fmt/format.h>

#include "auth/scram.h"
#include "base/error.h"
#include "metastore/metastore.h"

namespace shoal::metastore {
namespace {

// In the order of their dependencies.
constexpr const char* kScripts[] = {
#include "metastore/sql/tables.sql.inc"
    ,
#include "metastore/sql/common.sql.inc"
    ,
#include "metastore/sql/keys.sql.inc"
    ,
#include "metastore/sql/key_sets.sql.inc"
    ,
#include "metastore/sql/map_changes.sql.inc"
    ,
#include "metastore/sql/spares.sql.inc"
    ,
#include "metastore/sql/gates.sql.inc"
    ,
#include "metastore/sql/jobs.sql.inc"
    ,
#include "metastore/sql/ids.sql.inc"
    ,
#include "metastore/sql/lent_ids.sql.inc"
    ,
#include "metastore/sql/time_ids.sql.inc"
    ,
#include "metastore/sql/gather.sql.inc"
    ,
#include "metastore/sql/any_value.sql.inc"
    ,
#include "metastore/sql/routers.sql.inc"
    ,
#include "metastore/sql/terms.sql.inc"
    ,
#include "metastore/sql/decisions.sql.inc"
    ,
#include "metastore/sql/visibility.sql.inc"
    ,
#include "metastore/sql/turns.sql.inc"
    ,
#include "metastore/sql/locks.sql.inc"
    ,
#include "metastore/sql/materialized.sql.inc"
    ,
#include "metastore/sql/conversion.sql.inc"
    ,
#include "metastore/sql/placing.sql.inc"
    ,
#include "metastore/sql/indexes.sql.inc"
    ,
#include "metastore/sql/foreign_keys.sql.inc"
    ,
#include "metastore/sql/checks.sql.inc"
    ,
#include "metastore/sql/capture.sql.inc"
    ,
#include "metastore/sql/apply.sql.inc"
    ,
#include "metastore/sql/owners.sql.inc"
    ,
#include "metastore/sql/errands.sql.inc"
    ,
#include "metastore/sql/passages.sql.inc"
    ,
#include "metastore/sql/moves.sql.inc"
    ,
#include "metastore/sql/arrivals.sql.inc"
    ,
#include "metastore/sql/ask_index.sql.inc"
    ,
#include "metastore/sql/guards.sql.inc"
    ,
#include "metastore/sql/index_entries.sql.inc"
    ,
#include "metastore/sql/uniqueness.sql.inc"
    ,
#include "metastore/sql/conflicts.sql.inc"
    ,
#include "metastore/sql/unique_ids.sql.inc"
    ,
#include "metastore/sql/foreign_key_queries.sql.inc"
    ,
#include "metastore/sql/foreign_key_links.sql.inc"
    ,
#include "metastore/sql/foreign_key_checks.sql.inc"
    ,
#include "metastore/sql/foreign_key_validation.sql.inc"
    ,
#include "metastore/sql/foreign_key_probes.sql.inc"
    ,
#include "metastore/sql/foreign_key_doubts.sql.inc"
    ,
#include "metastore/sql/foreign_key_triggers.sql.inc"
    ,
#include "metastore/sql/stamps.sql.inc"
    ,
#include "metastore/sql/reconcile.sql.inc"
    ,
#include "metastore/sql/definitions.sql.inc"
    ,
#include "metastore/sql/map.sql.inc"
    ,
#include "metastore/sql/clock.sql.inc"
    ,
#include "metastore/sql/code.sql.inc"
    ,
#include "metastore/sql/table_code.sql.inc"
    ,
#include "metastore/sql/catalog.sql.inc"
    ,
#include "metastore/sql/shards.sql.inc"
    ,
#include "metastore/sql/roles.sql.inc"
    ,
#include "metastore/sql/job_hooks.sql.inc"
    ,
#include "metastore/sql/views.sql.inc"
    ,
#include "metastore/sql/deadlocks.sql.inc"
    ,
#include "metastore/sql/measures.sql.inc"
    ,
#include "metastore/sql/shown.sql.inc"
    ,
#include "metastore/sql/access.sql.inc"
};

std::string random_hex(std::size_t byte_count) {
  std::string text;
  for (const char byte : auth::random_bytes(byte_count)) {
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return text;
}

}  // namespace

bool has_schema(Connection& server) {
  return server.holds("SELECT to_regclass('shoal.cluster') IS NOT NULL");
}

Identity read_identity(Connection& home) {
  if (!has_schema(home)) {
    throw Error("55000", "the database is not part of a Shoal cluster")
        .hint("Run \"shoal init\" on it first.");
  }
  catalog::require_format(std::stoi(home.value("SELECT format FROM shoal.cluster")));
  const Row row = home.query("SELECT id, secret, shard FROM shoal.cluster").at(0);
  if (row[2] != "0") {
    throw Error("55000", "the database is a shard of a cluster, but not its home shard")
        .hint("Give the URL of the database on which \"shoal init\" was run.");
  }
  return {.id = *row[0], .secret = *row[1]};
}

void require_usable_server(Connection& server) {
  if (server.holds("SELECT current_setting('server_version_num')::int < 150000")) {
    throw Error("55000", "the server runs PostgreSQL " + server.value("SHOW server_version"))
        .hint("Shoal needs PostgreSQL 15 or later.");
  }
  if (server.holds("SELECT pg_is_in_recovery()")) {
    throw Error("55000", "the server is a standby").hint("Give the URL of a primary.");
  }
  const std::string missing = server.value(R"(
      SELECT string_agg(format('GRANT %s TO %I;', privilege, current_user), ' ')
      FROM (VALUES ('SELECT ON pg_authid', has_table_privilege('pg_authid', 'SELECT')),
                   ('pg_read_all_stats', pg_has_role('pg_read_all_stats', 'USAGE')),
                   ('pg_signal_backend', pg_has_role('pg_signal_backend', 'USAGE')),
                   ('SET ON PARAMETER session_replication_role',
                    has_parameter_privilege('session_replication_role', 'SET')))
           AS needed (privilege, is_held)
      WHERE NOT is_held)");
  if (!missing.empty()) {
    throw Error("42501", "the administrator lacks privileges that a router needs")
        .hint("Connect as a superuser, or have one run: " + missing);
  }
}

void install_schema(Connection& server, const Identity& cluster, ShardId shard) {
  for (const char* script : kScripts) server.run(script);
  server.query(
      "INSERT INTO shoal.cluster VALUES ($1, $2, $3, $4)",
      {std::to_string(catalog::kFormat), cluster.id, cluster.secret, std::to_string(shard)});
}

void initialize(const std::string& url, const std::string& shard_name) {
  Connection home({.options = parse_options(url)}, kLongTimeout);
  require_usable_server(home);
  if (has_schema(home)) {
    throw Error("42P06", "the database is already part of a Shoal cluster")
        .hint("Start a router on the cluster's home shard with \"shoal serve\".");
  }
  const Options reached = home.resolved_options();
  Options location;
  for (const char* keyword : {"host", "port", "dbname"}) location[keyword] = reached.at(keyword);

  home.run("BEGIN");
  install_schema(home, {.id = random_hex(16), .secret = random_hex(32)}, kHomeShard);
  home.query("SELECT shoal.found_cluster($1, $2)", {shard_name, format_options(location)});
  home.run("COMMIT");
}

}  // namespace shoal::metastore
