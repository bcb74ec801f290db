#include "cli/local_replicas.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/log.h"
#include "base/text.h"

namespace shoal::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kTimeToStream = 30s;
constexpr auto kTimeToAnswer = 1s;

std::string replica_name(const std::string& shard, int number) {
  return fmt::format("{}r{}", shard, number);
}

bool is_standby(const fs::path& data) {
  return fs::exists(data / "standby.signal") && !fs::exists(data / "promote");
}

// The file of a server's latest promotion, whose name sorts by timeline.
struct History {
  explicit History(const fs::path& data) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(data / "pg_wal", absent)) {
      if (entry.path().extension() != ".history" || entry.path().filename() < name) continue;
      name = entry.path().filename();
      written_at = entry.last_write_time();
    }
  }
  // Of two that were promoted side by side, routers follow the earlier.
  bool succeeds(const History& other) const {
    return name > other.name || (name == other.name && written_at < other.written_at);
  }

  fs::path name;
  fs::file_time_type written_at;
};

// It may hold commits that no replica has, so it is never deleted.
void set_aside(const LocalFolder& folder, const fs::path& data) {
  fs::create_directories(folder.path("deposed"));
  for (int number = 1;; ++number) {
    const auto place = folder.path(fmt::format("deposed/{}-{}", data.filename().string(), number));
    if (fs::exists(place)) continue;
    log::info(fmt::format("the data of a deposed server is now in {}; delete it at will", place));
    return rename_durably(data, place);
  }
}

}  // namespace

void sort_out_servers(const LocalFolder& folder, const std::string& shard) {
  const fs::path own = folder.path("shards/" + shard);
  std::vector<std::pair<int, fs::path>> replicas;
  std::vector<Descriptor> locks;
  for (int number = 1; number <= kMaxLocalReplicas; ++number) {
    const fs::path data = folder.path("shards/" + replica_name(shard, number));
    if (!fs::exists(data)) continue;
    locks.push_back(lock_data(data));
    replicas.emplace_back(number, data);
  }
  if (replicas.empty()) return;
  if (fs::exists(own)) locks.push_back(lock_data(own));

  fs::path primary = own;
  for (const auto& [number, data] : replicas) {
    if (fs::exists(data / "standby.signal") || History(data).name <= History(own).name) continue;
    if (History(data).succeeds(History(primary))) primary = data;
  }
  if (!fs::exists(primary)) {
    throw Error("58P01", fmt::format("{} is gone, but its replicas are not", own.string()))
        .hint("Restore it, or give a replica's folder its name and delete standby.signal there.");
  }
  // In this order, a start that is interrupted comes to the same choice again.
  for (const auto& [number, data] : replicas) {
    if (data == primary) continue;
    if (!fs::exists(data / "standby.signal")) {
      set_aside(folder, data);
    } else if (number > folder.replicas() || primary != own) {
      delete_data(data);
    } else {
      fs::remove(data / "promote");
    }
  }
  if (primary == own) return;
  if (fs::exists(own)) set_aside(folder, own);
  rename_durably(primary, own);
}

LocalReplicas::LocalReplicas(const LocalFolder& folder, const LocalServer& primary)
    : folder_(folder),
      primary_(primary),
      connection_({.options = metastore::parse_options(primary.url())}, metastore::kLongTimeout) {
  if (folder.has_had_replicas()) require({});
}

void LocalReplicas::create() {
  for (int number = 1; number <= folder_.replicas(); ++number)
    servers_.emplace_back(folder_, replica_name(primary_.name(), number), &primary_);
}

void LocalReplicas::start() {
  for (LocalServer& replica : servers_) replica.start();
}

void LocalReplicas::wait_until_ready() {
  std::vector<std::string> names;
  for (LocalServer& replica : servers_) {
    if (!streams_soon(replica)) {
      log::info(fmt::format("replica {} cannot catch up, and is made again", replica.name()));
      replica.start_afresh();
      if (!streams_soon(replica)) throw replica.failure("stream to");
    }
    replica.wait_until_ready();
    names.push_back(replica.name());
  }
  if (!names.empty()) require(names);
  connection_.set_limits(metastore::kBriefTimeout, {});
}

bool LocalReplicas::streams_soon(LocalServer& replica) {
  const auto deadline = metastore::Clock::now() + kTimeToStream;
  const std::string written = connection_.value("SELECT pg_current_wal_flush_lsn()");
  while (!connection_.holds(
      "SELECT true FROM pg_stat_replication WHERE application_name = $1 AND replay_lsn >= $2",
      {replica.name(), written})) {
    if (!replica.is_running() || metastore::Clock::now() > deadline) return false;
    std::this_thread::sleep_for(20ms);
  }
  return true;
}

void LocalReplicas::require(const std::vector<std::string>& names) {
  if (required_ == names) return;
  const std::string list =
      names.empty() ? "" : fmt::format("FIRST {} ({})", names.size(), fmt::join(names, ", "));
  connection_.run("ALTER SYSTEM SET synchronous_standby_names = " + quote_literal(list));
  connection_.run("SELECT pg_reload_conf()");
  required_ = names;
}

void LocalReplicas::check() {
  for (LocalServer& replica : servers_) {
    replica.check();
    if (is_standby(replica.path()) || std::exchange(has_promotion_, true)) continue;
    log::info(fmt::format("{} has been promoted; restart `shoal local` to give it replicas",
                          replica.name()));
  }
  // A deposed primary goes on waiting, and so acknowledges no commit that its successor lacks.
  if (servers_.empty() || has_promotion_ || metastore::Clock::now() < marked_at_ + kTimeToAnswer)
    return;
  marked_at_ = metastore::Clock::now();
  try {
    require_those_that_answer();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a primary that is down commits nothing
  }
}

void LocalReplicas::require_those_that_answer() {
  std::vector<std::string> names, late;
  for (LocalServer& replica : servers_) {
    const std::string& name = replica.name();
    const bool answers = connection_.holds(
        "SELECT true FROM pg_stat_replication WHERE application_name = $1 AND flush_lsn >= $2",
        {name, mark_});
    if (!answers) late.push_back(name);
    const bool has_another_chance = replica.is_running() && std::ranges::count(late_, name) == 0 &&
                                    std::ranges::count(required_.value_or(names), name) > 0;
    if (answers || has_another_chance) names.push_back(name);
  }
  late_ = std::move(late);
  mark_ = connection_.value("SELECT pg_current_wal_flush_lsn()");
  if (std::ranges::all_of(servers_, is_standby, &LocalServer::path)) require(names);
}

void LocalReplicas::begin_stop() {
  for (LocalServer& replica : servers_) replica.begin_stop();
}

}  // namespace shoal::cli
