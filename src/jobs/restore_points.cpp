#include "jobs/restore_points.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "jobs/attached.h"
#include "metastore/tallies.h"
#include "mirror/together.h"

namespace shoal::jobs {
namespace {

constexpr metastore::Duration kRequestInterval{500};
constexpr metastore::Duration kPointCallLimit{5000};
constexpr metastore::Duration kLongestWaitForCalm{100};
constexpr metastore::Duration kPauseBetweenTries{200};
constexpr std::chrono::seconds kPointLimit{20};

// While all shards write the point, no commit across shards is decided or half finished, and no
// check on another shard gives its answer. A transaction that is prepared then is thus undecided
// in the restored cluster too, and is rolled back there.
class Point {
 public:
  Point(metastore::Membership& membership, std::string name, const std::stop_token& stop)
      : membership_(membership), name_(std::move(name)), stop_(stop) {}

  // Returns each shard's place in its WAL.
  std::string make() {
    const auto deadline = metastore::Clock::now() + kPointLimit;
    while (!try_to_hold_still()) {
      for (auto& [id, shard] : shards_) shard.run("ROLLBACK");
      if (metastore::Clock::now() > deadline) {
        throw Error("55P03", "a change to the cluster, or a commit in doubt, did not end in time");
      }
      std::this_thread::sleep_for(kPauseBetweenTries);
    }
    write();
    // A shard that had let go of its locks too early would fail here.
    mirror::together(shards_, [](auto& entry) { entry.second.run("COMMIT"); });
    // An archive gets only whole files.
    mirror::together(shards_, [](auto& entry) { entry.second.run("SELECT pg_switch_wal()"); });
    return places_.dump();
  }

  // Home's goes with the record of the outcome. Another that stays does no harm.
  void remove_marks() {
    mirror::together(shards_, [](auto& entry) {
      try {
        if (!entry.second.is_idle()) entry.second.run("ROLLBACK");
        if (entry.first != kHomeShard) entry.second.run("DELETE FROM shoal.restore_mark");
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      }
    });
  }

 private:
  void reach_shards() {
    membership_.refresh();
    catalog_ = membership_.snapshot();
    std::erase_if(shards_, [&](auto& entry) { return catalog_->shards[entry.first].is_removed; });
    for (const ShardId id : catalog_->all_shards()) {
      if (shards_.contains(id)) continue;
      metastore::Connection shard =
          attached(membership_, catalog_->shards[id], stop_, kPointCallLimit);
      // A router that froze here would hold up the cluster.
      shard.run("SET lock_timeout = '100ms'; SET idle_in_transaction_session_timeout = '5s'");
      shard.query("SELECT shoal.mark_for_restore($1)", {name_});
      shards_.emplace(id, std::move(shard));
    }
  }

  bool try_to_hold_still() {
    try {
      reach_shards();
      // A job's record on home must not get ahead of its work on the other shards.
      home().run("BEGIN; LOCK shoal.cluster, shoal.job IN SHARE MODE");
      for (auto& [id, shard] : shards_)
        shard.run(
            fmt::format("{}LOCK shoal.barrier IN SHARE MODE", id == kHomeShard ? "" : "BEGIN;"));
      const auto deadline = metastore::Clock::now() + kLongestWaitForCalm;
      while (metastore::has_half_finished_commit(shards_)) {
        if (metastore::Clock::now() > deadline) return false;
      }
      for (auto& [id, shard] : shards_) shard.run("LOCK shoal.errand_gate IN EXCLUSIVE MODE");
    } catch (const Error& error) {
      if (error.sqlstate() != "55P03") throw;
      return false;
    }
    return home().holds("SELECT array_agg(id ORDER BY id) = $1 FROM shoal.shard",
                        {fmt::format("{{{}}}", fmt::join(catalog_->all_shards(), ","))});
  }

  // Home is last, so that its sequences are past every id that the others hold.
  void write() {
    std::mutex mutex;
    const auto write_on = [&](ShardId id) {
      const Row place =
          shards_.at(id)
              .query("SELECT lsn, pg_walfile_name(lsn) FROM pg_create_restore_point($1) lsn",
                     {name_})
              .at(0);
      const std::scoped_lock lock(mutex);
      places_[catalog_->shards[id].name] = nlohmann::json::array({*place[0], *place[1]});
    };
    mirror::together(catalog_->all_shards(), [&](ShardId id) {
      if (id != kHomeShard) write_on(id);
    });
    write_on(kHomeShard);
  }

  metastore::Connection& home() { return shards_.at(kHomeShard); }

  metastore::Membership& membership_;
  const std::string name_;
  const std::stop_token stop_;
  catalog::Snapshot catalog_;
  std::map<ShardId, metastore::Connection> shards_;
  nlohmann::json places_;
};

void end_request(metastore::Connection& seat, const std::string& name, const std::string& places,
                 const std::optional<Error>& failure) {
  seat.query(R"(
      WITH unmarked AS (DELETE FROM shoal.restore_mark)
      UPDATE shoal.restore_request
      SET ended_at = now(), places = nullif($2, '')::jsonb,
          error = CASE WHEN $3 <> '' THEN ARRAY[$3, $4] END
      WHERE name = $1)",
             {name, places, failure ? std::string(failure->sqlstate()) : "",
              failure ? failure->what() : ""});
}

void answer_request(metastore::Membership& membership, metastore::Connection& seat,
                    const std::string& name, const std::stop_token& stop) {
  if (!seat.holds("UPDATE shoal.restore_request SET is_begun = true "
                  "WHERE name = $1 AND NOT is_begun RETURNING true",
                  {name})) {
    return end_request(seat, name, "", Error("55000", "a router or the home shard went away"));
  }
  Point point(membership, name, stop);
  std::string places;
  std::optional<Error> failure;
  try {
    places = point.make();
    log::info(fmt::format("made restore point \"{}\"", name));
  } catch (Error& error) {
    failure = std::move(error);
  }
  point.remove_marks();
  end_request(seat, name, places, failure);
}

}  // namespace

RestorePoints::RestorePoints(metastore::Membership& membership)
    : membership_(membership),
      worker_("make restore points", kRequestInterval,
              [this](const std::stop_token& stop) { stand_by(stop); }) {}

void RestorePoints::stand_by(const std::stop_token& stop) {
  constexpr const char* kOpen =
      "SELECT name FROM shoal.restore_request WHERE ended_at IS NULL ORDER BY id";
  metastore::Connection seat =
      attached(membership_, membership_.snapshot()->shards.at(kHomeShard), stop);
  for (; !stop.stop_requested(); seat.await_notification(kRequestInterval)) {
    if (seat.query(kOpen).empty() || !seat.holds("SELECT shoal.claim_seat('restore points')"))
      continue;
    for (const Row& row : seat.query(kOpen)) answer_request(membership_, seat, *row[0], stop);
    seat.query("SELECT shoal.leave_seat()");
  }
}

}  // namespace shoal::jobs
