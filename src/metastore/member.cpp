#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "catalog/directory_reader.h"
#include "metastore/deadlocks.h"
#include "metastore/entrance.h"
#include "metastore/heat_watch.h"
#include "metastore/logins.h"
#include "metastore/metastore.h"
#include "metastore/presence.h"
#include "metastore/provision.h"
#include "metastore/recovery.h"
#include "metastore/restore.h"
#include "metastore/schema.h"
#include "metastore/scripts.h"
#include "metastore/tallies.h"
#include "metastore/upgrade.h"

namespace shoal::metastore {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 1s;
constexpr Duration kEpochInterval = 100ms;
constexpr Duration kRetryInterval = 250ms;
constexpr Duration kCleanUpInterval = 30s;
// A router that sends heartbeats but has not loaded a change by then is cut off as well.
constexpr Duration kAcknowledgementLimit = 30s;
// A listener that is in the middle of a statement keeps a new shard waiting this long.
constexpr auto kListenersLimit = 3s;

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return fmt::format("{} (pid {})", name.data(), getpid());
}

class Member final : public Membership {
 public:
  explicit Member(Entrance entrance)
      : entrance_(std::move(entrance)),
        identity_(read_identity(entrance_.connection())),
        servers_(topology, identity_.id, entrance_.list_servers(entrance_.read_shards())),
        home_(servers_.primary_of(kHomeShard)),
        builtins_(catalog::load_builtins(
            entrance_.connection().value("SELECT shoal.builtin_functions()"))),
        registration_{.id = entrance_.connection().value("SELECT gen_random_uuid()"),
                      .host = host_name(),
                      .version = [this] { return version_.load(); },
                      .shards = [this] { return addresses(); },
                      .removed_shards = [this] { return addresses(true); }},
        logins_(home_),
        loader_(home_, kLongTimeout),
        listener_(home_, kBriefTimeout) {
    entrance_.close();
    refresh();
    deadlocks_.emplace(registration_);
    heat_.emplace(registration_, samples);
    follower_.emplace("follow the catalog", kRetryInterval,
                      [this](const std::stop_token& stop) { follow(stop); });
    cleaner_.emplace("clean up commit decisions", kCleanUpInterval,
                     [this](const std::stop_token& stop) { forget_decisions(addresses(), stop); });
  }

  ~Member() override {
    stopping_.request_stop();
    follower_.reset();
    cleaner_.reset();
    deadlocks_.reset();
    heat_.reset();
    std::vector<std::jthread> farewells;
    farewells.reserve(presences_.size());
    for (auto& entry : presences_) farewells.emplace_back([&entry] { entry.second.reset(); });
  }

  std::uint64_t generation() const override { return generation_.load(); }
  const std::string& router_id() const override { return registration_.id; }
  const std::string& secret() const override { return identity_.secret; }
  catalog::Login find_login(const std::string& role) override {
    return logins_.find(role, topology.of(kHomeShard)->down_since.has_value());
  }

  std::shared_ptr<void> report_stall(catalog::Stall stall,
                                     catalog::DeadlockHandler handler) override {
    return deadlocks_->report(std::move(stall), std::move(handler));
  }

  catalog::Snapshot snapshot() const override {
    const std::scoped_lock lock(snapshot_mutex_);
    return snapshot_;
  }

  catalog::Endpoint endpoint(const catalog::Shard& shard) const override {
    return endpoint_of(address_of(shard).options);
  }

  int format() const override { return release().format; }
  void require_current_release() const override {
    if (is_outdated_) throw needs_later_release();
  }

  void refresh() override {
    const std::scoped_lock lock(refresh_mutex_);
    // The heartbeat comes first, so that whoever publishes a later version waits for this router.
    loader_.set_limits(kBriefTimeout, stopping_.get_token());
    const bool has_changed = registration_.send_heartbeat(loader_) != version_;
    logins_.renew(loader_, has_changed);
    if (!has_changed) return;
    loader_.set_limits(kLongTimeout, stopping_.get_token());
    const std::string json = loader_.value("SELECT shoal.catalog($1)", {secret()});
    adopt(catalog::load(json, builtins_, read_directories()));
  }

  // NOTIFY is sent from here because a transaction that has used it cannot be prepared.
  void publish() override {
    ask_home("NOTIFY shoal_catalog");
    refresh();
    const std::string version = std::to_string(version_);
    const auto deadline = Clock::now() + kAcknowledgementLimit;
    for (Duration pause = 1ms;; pause = std::min<Duration>(pause + 1ms, 50ms)) {
      const Rows behind = ask_home(
          "SELECT id, is_live FROM shoal.routers WHERE version < $1 AND id <> $2 ORDER BY is_live",
          {version, router_id()});
      if (behind.empty()) return;
      if (behind[0][1] == "f" || Clock::now() > deadline) {
        evict(*behind[0][0]);
      } else {
        std::this_thread::sleep_for(pause);
      }
    }
  }

  std::string provision(const std::string& joining) override {
    return provision_shards(addresses(), joining, stopping_.get_token());
  }

  void check_replicas(const std::string& joining) override {
    metastore::check_replicas(addresses(), joining, stopping_.get_token());
  }

  void mend_tallies() override { metastore::mend_tallies(addresses(), stopping_.get_token()); }

  placement::Directories read_directories() {
    const catalog::Snapshot last = snapshot();
    catalog::DirectoryReader reader(last ? last->directories : placement::Directories{});
    for (bool more = true; more;) {
      more = reader.add(loader_.value(catalog::DirectoryReader::kQuery,
                                      {secret(), reader.known(), reader.after()}));
    }
    return reader.take();
  }

  Address address_of(const catalog::Shard& shard) const override {
    Address primary = servers_.primary_of(shard.id);
    return primary.servers ? primary : entrance_.address_at(shard.url);
  }

 private:
  // Home goes last: while its row is there, other publishers keep waiting too.
  void evict(const std::string& router) {
    constexpr const char* kEvict = "SELECT shoal.evict($1)";
    Addresses others = addresses();
    others.erase(kHomeShard);
    std::vector<std::jthread> evictions;
    for (const auto& other : others) {
      evictions.emplace_back([&] {
        try {
          Connection(other.second, kBriefTimeout, stopping_.get_token()).query(kEvict, {router});
        } catch (const Error& error) {
          log::warning(fmt::format("could not cut off router {}: {}", router, error.what()));
        }
      });
    }
    evictions.clear();
    ask_home(kEvict, {router});
    log::info(fmt::format("cut off router {}, which did not acknowledge a change", router));
  }

  Addresses addresses(bool are_removed = false) const {
    const catalog::Snapshot catalog = snapshot();
    Addresses result;
    for (const catalog::Shard& shard : catalog->shards) {
      if (shard.is_removed == are_removed) result[shard.id] = address_of(shard);
    }
    return result;
  }

  Rows ask_home(const std::string& sql, const Connection::Parameters& parameters = {}) {
    const std::scoped_lock lock(refresh_mutex_);
    loader_.set_limits(kBriefTimeout, stopping_.get_token());
    return loader_.query(sql, parameters);
  }

  void adopt(const catalog::Snapshot& catalog) {
    servers_.follow(entrance_.list_servers(catalog->shards));
    {
      const std::scoped_lock lock(snapshot_mutex_);
      snapshot_ = catalog;
    }
    ++generation_;
    announced_epoch_ = catalog->epoch;
    listeners.await(catalog->roster(), kListenersLimit);
    version_ = catalog->version;
    for (const catalog::Shard& shard : catalog->shards) {
      const auto found = presences_.find(shard.id);
      if (found == presences_.end()) {
        if (shard.is_removed) continue;
        presences_[shard.id] = std::make_unique<Presence>(registration_, shard, address_of(shard));
      } else if (shard.is_removed) {
        found->second->note_removal();
        presences_.erase(found);
      } else {
        found->second->beat_now();
      }
    }
  }

  // The poll catches a change whose router died before it could publish.
  void follow(const std::stop_token& stop) {
    listener_.set_limits(kBriefTimeout, stop);
    for (Duration pause{}; !stop.stop_requested();) {
      listener_.run("LISTEN shoal_catalog");
      is_outdated_ = !reads_format_of(listener_);
      refresh();
      // A move waits for this router for as long as it has a statement of an earlier epoch.
      pause = report_epoch() ? Duration() : std::min(pause + 1ms, kEpochInterval);
      listener_.await_notification(pause == Duration() ? kPollInterval : pause);
    }
  }

  // Says whether it is the newest.
  bool report_epoch() {
    const std::int64_t newest = announced_epoch_;
    const std::int64_t oldest = std::min(newest, epochs.oldest());
    listener_.query("SELECT shoal.report_epoch($1, $2)", {router_id(), std::to_string(oldest)});
    return oldest == newest;
  }

  Entrance entrance_;
  const Identity identity_;
  ServerWatch servers_;
  const Address home_;
  const std::shared_ptr<const catalog::Functions> builtins_;
  const Registration registration_;
  Logins logins_;
  std::stop_source stopping_;

  mutable std::mutex snapshot_mutex_;
  catalog::Snapshot snapshot_;
  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<std::int64_t> version_ = 0;
  std::atomic<bool> is_outdated_ = false;
  std::atomic<std::int64_t> announced_epoch_ = 0;  // Set after `generation_`.

  std::mutex refresh_mutex_;  // Guards the next two.
  Connection loader_;
  std::map<ShardId, std::unique_ptr<Presence>> presences_;

  Connection listener_;
  std::optional<Worker> follower_;
  std::optional<Worker> cleaner_;
  std::optional<DeadlockDetector> deadlocks_;
  std::optional<HeatWatch> heat_;
};

}  // namespace

std::unique_ptr<Membership> join(const std::string& url) {
  Entrance entrance(url);
  refuse_restored_copy(entrance.connection(), url);
  upgrade(entrance);
  return std::make_unique<Member>(std::move(entrance));
}

}  // namespace shoal::metastore
