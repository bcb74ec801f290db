#include "cli/local.h"

#include <fmt/core.h>
#include <unistd.h>

#include <list>

#include "base/log.h"
#include "cli/daemon.h"
#include "cli/local_replicas.h"
#include "cli/local_server.h"
#include "cli/node.h"
#include "metastore/connection.h"
#include "metastore/metastore.h"
#include "metastore/schema.h"

namespace shoal::cli {
namespace {

// Starts and stops all servers side by side.
struct Servers {
  explicit Servers(const LocalFolder& folder) {
    log::info(fmt::format("starting {} servers of PostgreSQL {}", folder.shards(),
                          folder.installation().major));
    for (int n = 0; n < folder.shards(); ++n) {
      const auto name = fmt::format("s{}", n);
      sort_out_servers(folder, name);
      all.emplace_back(folder, name);
    }
    for (auto& server : all) server.start();
    for (auto& server : all) server.wait_until_ready();
    for (const auto& server : all) replicas.emplace_back(folder, server);
  }

  ~Servers() {
    for (auto& server : all) server.begin_stop();
    // Only now, since a primary sends them its last records as it ends.
    all.clear();
    for (auto& set : replicas) set.begin_stop();
  }

  void start_replicas() {
    for (auto& set : replicas) set.create();
    for (auto& set : replicas) set.start();
    for (auto& set : replicas) set.wait_until_ready();
  }

  std::list<LocalServer> all;
  std::list<LocalReplicas> replicas;
};

// The user's libpq settings and password file are meant for other servers.
void take_over_libpq_settings(const LocalFolder& folder) {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("PG")) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const auto& name : names) unsetenv(name.c_str());
  setenv("PGPASSWORD", folder.password().c_str(), 1);
  setenv("PGPASSFILE", folder.path("pgpass").c_str(), 1);
}

// Adding a shard takes a pg_dump that is as new as the servers.
void prefer_programs_of(const Installation& installation) {
  const char* path = std::getenv("PATH");
  setenv("PATH", (installation.folder + (path != nullptr ? std::string(":") + path : "")).c_str(),
         1);
}

metastore::Connection connect(const std::string& url) {
  return {{.options = metastore::parse_options(url)}, metastore::kLongTimeout};
}

// Ports change from run to run. Returns the servers that are not shards yet: the catalog, not a
// file, says how far an interrupted first start got.
std::vector<const LocalServer*> update_catalog(const std::list<LocalServer>& servers) {
  auto home = connect(servers.front().url());
  if (!home.holds("SELECT to_regnamespace('shoal') IS NOT NULL")) {
    metastore::initialize(servers.front().url(), servers.front().name());
  }
  metastore::read_format(home);  // Refuses a newer one.
  const bool may_have_replicas = home.holds("SELECT to_regclass('shoal.replica') IS NOT NULL");
  std::vector<const LocalServer*> newcomers;
  for (const auto& server : servers) {
    if (may_have_replicas) {
      home.query(
          "WITH own AS (SELECT id FROM shoal.shard WHERE name = $1), "
          "replicas AS (DELETE FROM shoal.replica WHERE shard IN (TABLE own)) "
          "DELETE FROM shoal.server_state WHERE shard IN (TABLE own)",
          {server.name()});
    }
    if (!home.holds("UPDATE shoal.shard SET url = $2 WHERE name = $1 RETURNING true",
                    {server.name(), server.url()})) {
      newcomers.push_back(&server);
    }
  }
  return newcomers;
}

}  // namespace

void run_local(const LocalOptions& options, const ConfigSource& source) {
  const auto config = source.read();
  log::use_json(config.logs_json);
  const LocalFolder folder(options);
  take_over_libpq_settings(folder);
  prefer_programs_of(folder.installation());
  Daemon daemon;
  Servers servers(folder);
  const auto newcomers = update_catalog(servers.all);

  Node node(servers.all.front().url(), source, config);
  const auto router_url =
      fmt::format("host={} port={} user=postgres dbname=postgres", node.host(), node.port());
  for (const auto* server : newcomers) {
    if (connect(servers.all.front().url())
            .holds("SELECT true FROM shoal.removed_shard WHERE name = $1", {server->name()})) {
      log::info(fmt::format("server {} has been removed from the cluster; it is at \"{}\"",
                            server->name(), server->url()));
      servers.replicas.remove_if([&](const auto& set) { return &set.primary() == server; });
    } else {
      connect(router_url).query("SELECT shoal.add_shard($1, $2)", {server->name(), server->url()});
    }
  }
  servers.start_replicas();
  for (const auto& set : servers.replicas) {
    for (const auto& replica : set.servers()) {
      connect(router_url)
          .query("SELECT shoal.add_replica($1, $2)", {set.primary().name(), replica.url()});
    }
  }

  const auto announce = [&] {
    folder.write_env(node.host(), node.port(), servers.all.front().url(), node.dashboard_url());
    log::info(fmt::format("the cluster is ready: source {}, then run psql", folder.path("env")));
  };
  node.run(daemon, announce, [&] {
    for (auto& server : servers.all) server.check();
    for (auto& set : servers.replicas) set.check();
  });
  folder.remove_env();
}

}  // namespace shoal::cli
