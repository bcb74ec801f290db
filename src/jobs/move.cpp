#include "jobs/move.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "jobs/change.h"
#include "jobs/switching.h"

namespace shoal::jobs {

std::string Move::phase() {
  return home_.value("SELECT phase FROM shoal.job WHERE id = $1", {job_});
}

void Move::run() {
  if (const std::string at = phase(); at == "queued" || at == "planning") plan();
  if (!home_.holds("SELECT EXISTS (SELECT FROM shoal.move WHERE job = $1)", {job_})) return;
  mirrors_.tend();
  start_mirrors(/*afresh=*/false);
  catch_up();
  if (phase() != "switching") {
    home_.query("SELECT shoal.set_phase($1, 'verifying')", {job_});
    meter_.pass(0, shards_.crew());
    verify();
    meter_.pass(0, shards_.crew());
    change_catalog(shards_,
                   [&](Connection& home) { home.query("SELECT shoal.gate_job($1)", {job_}); });
  }
  switch_waves(shards_, mirrors_, job_, meter_);
}

void Move::plan() {
  meter_.pass(0, shards_.crew());
  home_.query("SELECT shoal.set_phase($1, 'planning')", {job_});
  require_no_obstacles();
  for (bool is_prepared = false; !is_prepared; meter_.pass(0, shards_.crew())) {
    change_catalog(shards_, [&](Connection& home) {
      is_prepared = home.holds("SELECT shoal.prepare_job($1)", {job_});
    });
  }
  if (!home_.holds("SELECT EXISTS (SELECT FROM shoal.job_leg WHERE job = $1)", {job_})) return;
  require_no_obstacles();
  // Only a source can tell how its rows lie within a range.
  Rows legs = home_.query("SELECT keyspace, source, target, keys FROM shoal.job_leg WHERE job = $1",
                          {job_});
  for (Row& leg : legs) {
    leg[3] = shards_[shard_in(leg[1])].value("SELECT ARRAY(SELECT shoal.waves_of($1, $2))",
                                             {*leg[0], *leg[3]});
  }
  change_catalog(shards_, [&](Connection& home) {
    if (home.holds("SELECT is_cancelled FROM shoal.job WHERE id = $1", {job_}))
      throw Error("57014", "the job was cancelled");
    if (home.holds("SELECT shoal.can_turn_round($1)", {job_})) {
      home.query("SELECT shoal.turn_round($1)", {job_});
    } else {
      for (const Row& leg : legs)
        home.query("SELECT shoal.add_waves($1, $2, $3, $4, $5)",
                   {job_, *leg[0], *leg[1], *leg[2], *leg[3]});
    }
    home.query("SELECT shoal.begin_job($1)", {job_});
  });
}

// Where replication slots are short, earlier jobs give theirs up, the oldest first.
void Move::require_no_obstacles() {
  // A revert that has its job's mirror needs nothing more.
  const Rows involved = home_.query(R"(
      SELECT shard, array_agg(DISTINCT keyspace)
      FROM shoal.job_leg, unnest(ARRAY[source, target]) AS shard
      WHERE job = $1 AND NOT shoal.can_turn_round($1) GROUP BY shard)",
                                    {job_});
  ShardSet shards;
  std::map<ShardId, std::string> keyspaces;
  for (const Row& row : involved) {
    add_shard(shards, shard_in(row[0]));
    keyspaces[shard_in(row[0])] = *row[1];
  }
  for (;;) {
    std::mutex mutex;
    std::map<ShardId, Error> shortages;
    shards_.on_each(shards, [&](Connection& shard, ShardId id) {
      try {
        mirror::require_mirrorable(shard, keyspaces.at(id));
      } catch (const Error& error) {
        if (error.sqlstate() != "53400") throw;
        const std::scoped_lock lock(mutex);
        shortages.emplace(id, error);
      }
    });
    if (shortages.empty()) return;
    const auto& [shard, shortage] = *shortages.begin();
    const Rows given_up = home_.query(R"(
        UPDATE shoal.job SET is_mirrored = false
        WHERE id = (SELECT min(job) FROM shoal.live_move WHERE $1 IN (source, target))
        RETURNING id)",
                                      {std::to_string(shard)});
    if (given_up.empty()) throw Error(shortage);
    mirrors_.tend();
  }
}

// A shard that only receives opens its slot last, so that it need not decode the copy.
void Move::start_mirrors(bool afresh) {
  senders_.clear();
  std::vector<Mirror*> all, to_copy, to_open;
  std::int64_t bytes = 0;
  for (const Row& row : home_.query(R"(
           SELECT mirror, shard, bool_or(shard = source AND NOT is_switched)
           FROM shoal.move, unnest(ARRAY[source, target]) AS shard
           WHERE job = $1 GROUP BY mirror, shard)",
                                    {job_})) {
    const std::int64_t id = std::stoll(*row[0]);
    if (all.empty()) mirrors_.stop(id);  // They may have run for the job that this one reverts.
    Mirror* mirror = &mirrors_.get(id, shard_in(row[1]));
    all.push_back(mirror);
    if (row[2] == "t") senders_.push_back(mirror);
  }
  std::mutex mutex;
  together(all, [&](Mirror* mirror) {
    if (!afresh && mirror->is_intact()) return;
    const std::int64_t estimate = mirror->estimate_bytes();
    const std::scoped_lock lock(mutex);
    (std::ranges::count(senders_, mirror) > 0 ? to_copy : to_open).push_back(mirror);
    bytes += estimate;
    has_copied_ = true;
  });
  if (has_copied_) {
    // What has been written to keys that have switched may be missing from their old side. The
    // phase goes back, so that whoever goes on with the job verifies the new copy.
    home_.query(R"(
        UPDATE shoal.job SET total_bytes = $2, copied_bytes = 0,
          phase = 'copying', phase_at = clock_timestamp(),
          is_mirrored = is_mirrored AND NOT EXISTS (SELECT FROM shoal.move WHERE job = $1 AND is_switched)
        WHERE id = $1)",
                {job_, std::to_string(bytes)});
    for (const auto* group : {&to_copy, &to_open})
      together(*group, [&](Mirror* mirror) { mirror->copy(meter_); });
    home_.query("UPDATE shoal.job SET total_bytes = $2, copied_bytes = $2 WHERE id = $1",
                {job_, std::to_string(meter_.passed())});
  }
  together(all, [](Mirror* mirror) { mirror->follow(); });
}

void Move::catch_up() {
  constexpr metastore::Duration kCloseBehind{500};
  for (Mirror* mirror : senders_) {
    while (!mirror->drain(kCloseBehind)) {
      std::int64_t lag = 0;
      for (Mirror* sender : senders_) lag += sender->lag();
      home_.query("UPDATE shoal.job SET lag_bytes = $2 WHERE id = $1", {job_, std::to_string(lag)});
    }
  }
}

// A revert is the way out of trouble, so it copies again rather than fail on rows that were kept.
void Move::verify() {
  const auto compare = [this] { together(senders_, [](Mirror* mirror) { mirror->verify(); }); };
  try {
    return compare();
  } catch (const Error& error) {
    if (error.sqlstate() != "XX001" || has_copied_ ||
        home_.holds("SELECT bool_and(mirror = job) FROM shoal.move WHERE job = $1", {job_}))
      throw;
    log::warning(fmt::format("job {} copies its rows again: {}", job_, error.what()));
  }
  start_mirrors(/*afresh=*/true);
  catch_up();
  compare();
}

void end_job(Shards& shards, Mirrors& mirrors, const std::string& job, const std::string& outcome) {
  // They start again with the legs that are left, and with their keyspace's last name.
  for (const Row& row :
       shards.home().query("SELECT DISTINCT mirror FROM shoal.move WHERE job = $1", {job}))
    mirrors.stop(std::stoll(*row[0]));
  for (bool has_ended = false; !has_ended;) {
    change_catalog(shards, [&](Connection& home) {
      home.query("SELECT shoal.end_waves(id, $2) FROM shoal.job WHERE id = $1 AND outcome IS NULL",
                 {job, outcome});
      has_ended = home.holds("SELECT shoal.end_job($1)", {job});
    });
  }
}

}  // namespace shoal::jobs
