#include "jobs/copy_keeper.h"

#include <fmt/format.h>

#include <algorithm>

#include "jobs/copy_follower.h"
#include "jobs/patience.h"
#include "mirror/mirror_plan.h"
#include "mirror/row_connection.h"

namespace shoal::jobs {
namespace {

// Longer rounds cost less for each row, and add to the lag.
constexpr metastore::Duration kCopyRound{20};
constexpr metastore::Duration kReviewInterval{200};
constexpr metastore::Duration kPauseAfterShift{250};

// A batch must not wait long, as it may hold on one shard what its blocker needs next. Its rows are
// found by index, whatever the statistics say.
constexpr const char* kCopySettings = R"(
    SET session_replication_role = replica; SET shoal.moving = on; SET lock_timeout = 100;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan)";

}  // namespace

// The keeper's work until the list of shards changes.
class CopyKeeper::Shift {
 public:
  explicit Shift(const Crew& crew) : shards_(crew) {
    crew.membership().refresh();
    all_ = shards_.all();
    shards_.on_each(all_, [](Connection& shard, ShardId) {
      shard.run(mirror::kRowSettings);
      shard.run(kCopySettings);
    });
  }

  void run() {
    for (metastore::Clock::time_point next_review; all_ == shards_.all();) {
      const auto start = metastore::Clock::now();
      if (start >= next_review) {
        review();
        next_review = metastore::Clock::now() + kReviewInterval;
      }
      const bool has_more = take_round();
      shards_.crew().pause(has_more ? metastore::Duration()
                                    : std::chrono::ceil<metastore::Duration>(
                                          start + kCopyRound - metastore::Clock::now()));
    }
  }

 private:
  // Where each shard's log ended at a moment.
  struct Mark {
    std::string moment;
    std::vector<changes::Lsn> ends;
  };

  void review() {
    const Row now = shards_.home().query("SELECT version, now() FROM shoal.state").at(0);
    if (now[0] != version_) replan(*now[0]);
    if (streams_.empty()) return;
    Mark mark{*now[1], flush_logs(shards_)};
    const bool is_applied = std::ranges::none_of(
        followers_, [](const auto& entry) { return entry.second.has_backlog(); });
    for (auto& [shard, stream] : streams_) stream.confirm(is_applied);
    for (auto& [copy, follower] : followers_) follower.read_orders();
    if (mark_) return;
    mark_ = std::move(mark);
    for (auto& [copy, follower] : followers_) follower.note_mark();
  }

  // What is read here may be newer than `version`. No batch then gets past shoal.hold_copy.
  void replan(const std::string& version) {
    mark_.reset();
    shards_.crew().membership().refresh();
    if (all_ != shards_.all()) throw Error("55P03", "the list of shards has changed");
    // Home has committed the change, and another shard may have only prepared it.
    shards_.on_each(all_, [&](Connection& shard, ShardId) {
      while (!shard.holds("SELECT version >= $1 FROM shoal.state", {version}))
        shards_.crew().pause(metastore::Duration(2));
    });
    std::vector<std::string> copies;
    for (const Row& row : shards_.home().query("SELECT id FROM shoal.kept_copy"))
      copies.push_back(*row[0]);
    shards_.home().query("SELECT shoal.plan_scans($1)", {array_of(copies)});
    std::erase_if(followers_,
                  [&](const auto& entry) { return std::ranges::count(copies, entry.first) == 0; });
    for (const std::string& copy : copies) {
      const auto [found, is_new] = followers_.try_emplace(copy, shards_, copy, version);
      if (!is_new) found->second.replan(version);
    }
    for (const ShardId shard : all_) copies.empty() ? close_stream(shard) : open_stream(shard);
    shards_.home().query("SELECT shoal.forget_copies($1)", {array_of(copies)});
    version_ = version;
  }

  void open_stream(ShardId id) {
    Connection& shard = shards_[id];
    Rows tables = shard.query("SELECT * FROM shoal.copied_table ORDER BY id, member, turn");
    if (const auto open = streams_.find(id); open != streams_.end()) {
      if (open->second.tables() == tables) return;
      streams_.erase(open);
    }
    // No scan goes on until the new slot is there.
    if (const std::string slot = shard.value("SELECT shoal.lacking_copy_slot()"); !slot.empty()) {
      shards_.home().query("UPDATE shoal.copy_scan SET after = ''");
      shard.query("SELECT shoal.drop_slot($1)", {slot});
      mirror::open_stream(shards_.crew(), id).create_slot(slot, /*is_temporary=*/false);
    }
    streams_.try_emplace(id, shards_.crew(), id, shard, std::move(tables));
  }

  void close_stream(ShardId id) {
    streams_.erase(id);
    shards_[id].query("SELECT shoal.drop_slot(shoal.mirror_name(shoal.mirror_of_copies()))");
  }

  CopyNews read_news(ShardId id, CopyStream& stream) {
    try {
      return stream.read();
    } catch (const Error& error) {
      if (error.sqlstate() != "42704") throw;
      // The publication goes with the last copy, and no slot can be read past that.
      close_stream(id);
      if (shards_[id].holds("SELECT shoal.lacks_copy_publication()")) throw;
      throw Error("55P03", "the last second copy has been dropped");
    }
  }

  // Says whether more can be done at once.
  bool take_round() {
    bool has_more = false;
    const auto is_swamped = [](const auto& entry) { return entry.second.is_swamped(); };
    if (std::ranges::none_of(followers_, is_swamped)) {
      for (auto& [shard, stream] : streams_) {
        const CopyNews news = read_news(shard, stream);
        has_more |= news.has_more;
        spread(shard, news);
      }
    }
    for (auto& [copy, follower] : followers_) has_more |= follower.work();
    if (mark_ && std::ranges::all_of(streams_, [&](const auto& entry) {
          return entry.second.received() >= mark_->ends.at(entry.first);
        })) {
      for (auto& [copy, follower] : followers_) follower.reach_mark(mark_->moment);
      mark_.reset();
    }
    return has_more;
  }

  void spread(ShardId shard, const CopyNews& news) {
    if (news.xids.empty()) return;
    shards_[shard].query("SELECT shoal.await_commits($1)",
                         {fmt::format("{{{}}}", fmt::join(news.xids, ","))});
    for (auto& [copy, follower] : followers_) {
      if (news.truncated.contains(copy)) follower.scan_again();
      if (news.changed.contains(copy)) follower.note_changes(news.changed.at(copy));
    }
  }

  Shards shards_;
  ShardSet all_;
  std::string version_;  // Of the catalog.
  std::map<std::string, CopyFollower> followers_;
  std::map<ShardId, CopyStream> streams_;
  std::optional<Mark> mark_;
};

CopyKeeper::CopyKeeper(Crew crew)
    : crew_(std::move(crew)),
      worker_("keep the second copies current", kPauseAfterShift,
              [this](const std::stop_token& stop) { keep(stop); }) {}

void CopyKeeper::keep(const std::stop_token& stop) {
  const Crew crew = crew_.until(stop);
  try {
    Shift(crew).run();
  } catch (const Error& error) {
    if (Patience::ran_out(error)) return;
    mirror::RowConnection(crew, kHomeShard)
        .query("SELECT shoal.note_copy_error(id, $1, $2, $3) FROM shoal.kept_copy",
               {std::string(error.sqlstate()), error.what(), is_passing(error) ? "t" : "f"});
    throw;
  }
}

}  // namespace shoal::jobs
