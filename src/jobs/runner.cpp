#include "jobs/runner.h"

#include <fmt/format.h>

#include "base/log.h"
#include "jobs/attached.h"
#include "jobs/change.h"
#include "jobs/cleaning.h"
#include "jobs/copy_keeper.h"
#include "jobs/lag_watch.h"
#include "jobs/move.h"
#include "jobs/reporter.h"

namespace shoal::jobs {
namespace {

constexpr metastore::Duration kStandbyInterval{500};
constexpr metastore::Duration kPauseAfterError{250};
// A slot that was lost, say, fails once and is then replaced.
constexpr int kMostSetbacks = 3;

}  // namespace

class Runner::Term {
 public:
  Term(Runner& runner, metastore::Connection& seat, std::string number, const std::stop_token& stop)
      : runner_(runner),
        seat_(seat),
        stop_with_runner_(stop, [this] { end_.request_stop(); }),
        shards_(Crew(runner.membership_, std::move(number), end_.get_token())) {}

  // Returns when there is nothing left to do or to keep, or to begin again after a revert.
  void run() {
    try {
      keep_copies();
      settle(shards_);
      while (seat_.holds("SELECT shoal.has_job_work()")) take_step();
      mirrors_.tend();
    } catch (const Error& error) {
      if (end_.stop_requested()) return;
      end_.request_stop();
      note_setback(error);
      throw;
    }
  }

 private:
  void keep_copies() {
    if (!copy_keeper_ && seat_.holds("SELECT shoal.has_copy_work()"))
      copy_keeper_.emplace(shards_.crew());
  }

  void take_step() {
    keep_copies();
    mirrors_.tend();
    const Rows jobs = seat_.query(R"(
        SELECT id, coalesce(max_rate, 0), is_paused,
               CASE WHEN is_failing THEN 'failed' WHEN is_cancelled THEN 'abandoned' ELSE outcome END
        FROM shoal.active_job)");
    if (clean_up(shards_, mirrors_)) return;
    if (!jobs.empty()) return run_job(jobs[0]);
    seat_.await_notification(kStandbyInterval);
    shards_.crew().pause({});
  }

  void run_job(const Row& job) {
    job_ = *job[0];
    if (!job[3]) {
      Meter meter(std::stoll(*job[1]), [&] {
        keep_copies();
        if (meter.is_paused) clean_up_meanwhile();
      });
      meter.is_paused = job[2] == "t";
      const Reporter reporter(shards_.crew(), job_, meter, end_);
      Move(shards_, mirrors_, job_, meter).run();
    }
    end_job(shards_, mirrors_, job_, job[3].value_or("served"));
    job_.clear();
  }

  // On a thread of the job, for which this one waits. A failure is not the job's.
  void clean_up_meanwhile() {
    std::string paused = std::exchange(job_, {});
    clean_up(shards_, mirrors_);
    job_ = std::move(paused);
  }

  // Shows the error on the jobs that it holds up. A job's own error fails it: at once if it is
  // found in planning or by comparing rows.
  void note_setback(const Error& error) {
    const bool is_own = !job_.empty() && !is_passing(error);
    const bool is_final =
        is_own && (++runner_.setbacks_[job_] >= kMostSetbacks || error.sqlstate() == "XX001");
    const auto field = [&error](char code) { return std::string(error.get(code)); };
    // The term's own transaction may still hold the row.
    seat_.query("SELECT shoal.end_terms_before(term + 1) FROM shoal.fence");
    seat_.query(R"(
        UPDATE shoal.job
        SET error = shoal.storable_error(id, ARRAY[$1, $2, nullif($3, ''), nullif($4, '')]),
          is_failing = id::text = $5 AND outcome IS NULL AND ($6 OR $7 AND phase = 'planning')
        WHERE NOT is_failing AND (phase = 'cleaning' OR id = (SELECT id FROM shoal.active_job)))",
                {field('C'), field('M'), field('D'), field('H'), job_, is_final ? "t" : "f",
                 is_own ? "t" : "f"});
  }

  Runner& runner_;
  metastore::Connection& seat_;
  std::stop_source end_;
  std::stop_callback<std::function<void()>> stop_with_runner_;
  Shards shards_;
  Mirrors mirrors_{shards_};
  LagWatch lag_watch_{shards_.crew()};
  std::optional<CopyKeeper> copy_keeper_;
  std::string job_;  // The one that is running, if any.
};

Runner::Runner(metastore::Membership& membership)
    : membership_(membership),
      worker_("run jobs", kPauseAfterError,
              [this](const std::stop_token& stop) { stand_by(stop); }) {}

// The seat goes with a connection to home, which is ended with the router's others if that falls
// silent.
void Runner::stand_by(const std::stop_token& stop) {
  metastore::Connection seat =
      attached(membership_, membership_.snapshot()->shards.at(kHomeShard), stop);
  seat.run("LISTEN shoal_catalog");
  for (; !stop.stop_requested(); seat.await_notification(kStandbyInterval)) {
    std::string term = seat.value("SELECT shoal.take_seat() WHERE shoal.has_job_work()");
    if (term.empty()) continue;
    Term(*this, seat, std::move(term), stop).run();
    seat.query("SELECT shoal.leave_seat()");
  }
}

}  // namespace shoal::jobs
