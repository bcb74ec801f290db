#include "metastore/schema.h"

#include <fmt/format.h>

#include "auth/scram.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "metastore/metastore.h"
#include "metastore/scripts.h"

namespace shoal::metastore {
namespace {

std::string random_hex(std::size_t byte_count) {
  std::string text;
  for (const char byte : auth::random_bytes(byte_count)) {
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return text;
}

// The server's own verifier cannot be read, so the same password gets a new one.
void record_own_password(Connection& home, const std::string& password) {
  if (password.empty()) {
    throw Error("42501", "the administrator may not read pg_authid, and has given no password")
        .hint("Give its password, or have a superuser grant it SELECT ON pg_authid.");
  }
  const std::string verifier = auth::make_verifier(password);
  try {
    home.run("ALTER ROLE SESSION_USER PASSWORD " + quote_literal(verifier));
  } catch (Error& error) {
    error.set('H', "Have a superuser grant the administrator SELECT ON pg_authid.");
    throw;
  }
  home.query("SELECT shoal.record_verifier(session_user, $1)", {verifier});
  log::warning(
      "the administrator may not read pg_authid, so another role can log in only once its password "
      "has been set through a router");
}

}  // namespace

bool has_schema(Connection& server) {
  return server.holds("SELECT to_regclass('shoal.cluster') IS NOT NULL");
}

bool reads_format_of(Connection& server) {
  return server.holds(
      "SELECT coalesce((to_jsonb(c) ->> 'oldest_format')::int, format) <= $1 FROM shoal.cluster c",
      {std::to_string(release().format)});
}

Error needs_later_release() {
  return Error("55000",
               fmt::format("the catalog needs a later release than this, whose format is {}",
                           release().format))
      .hint("Run the release of Shoal that last upgraded the cluster.");
}

int read_format(Connection& server) {
  if (!has_schema(server)) {
    throw Error("55000", "the database is not part of a Shoal cluster")
        .hint("Run \"shoal init\" on it first.");
  }
  if (!reads_format_of(server)) throw needs_later_release();
  return std::stoi(server.value("SELECT format FROM shoal.cluster"));
}

Identity read_identity(Connection& home) {
  const Row row = home.query(R"(
      SELECT id, secret, shard, shard IN (SELECT id FROM shoal.shard) FROM shoal.cluster)")
                      .at(0);
  if (row[3] == "f") {
    throw Error("55000", "the database is no longer, or not yet, a shard of its cluster")
        .hint("Give the URL of the database on which \"shoal init\" was run.");
  }
  if (row[2] != "0") {
    throw Error("55000", "the database is a shard of a cluster, but not its home shard")
        .hint("Give the URL of the database on which \"shoal init\" was run.");
  }
  return {.id = *row[0], .secret = *row[1]};
}

std::string make_secret() {
  return random_hex(32);
}

std::string schema_owner(Connection& server) {
  return server.value("SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'shoal'");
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
      FROM (VALUES ('pg_read_all_stats', pg_has_role('pg_read_all_stats', 'USAGE')),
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
  for (const char* script : schema_scripts()) server.run(script);
  server.query("INSERT INTO shoal.cluster VALUES ($1, $2, $3, $4, DEFAULT, $5)",
               {std::to_string(release().format), cluster.id, cluster.secret, std::to_string(shard),
                std::to_string(release().oldest_format)});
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
  install_schema(home, {.id = random_hex(16), .secret = make_secret()}, kHomeShard);
  home.query("SELECT shoal.found_cluster($1, $2)", {shard_name, format_options(location)});
  if (!home.holds("SELECT shoal.reads_verifiers()"))
    record_own_password(home, reached.at("password"));
  home.run("COMMIT");
}

}  // namespace shoal::metastore
