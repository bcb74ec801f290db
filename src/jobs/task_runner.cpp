#include "jobs/task_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <ranges>

#include "base/log.h"
#include "jobs/attached.h"
#include "jobs/attempt.h"

namespace shoal::jobs {
namespace {

constexpr metastore::Duration kTaskStandby{500};
// A notification would have every start_saga take PostgreSQL's one lock for those.
constexpr metastore::Duration kShortestLook{5};
constexpr metastore::Duration kLongestLook{100};
constexpr metastore::Duration kUpkeepInterval{1000};

// One holding of the seat. Each attempt has a thread, and the seat's starts them.
class Shift {
 public:
  Shift(metastore::Membership& membership, const FrontDoor& door, metastore::Connection& seat,
        const std::stop_token& stop)
      : membership_(membership),
        seat_(seat),
        stop_with_runner_(stop, [this] { end_.request_stop(); }),
        deputies_(membership, door, end_.get_token()) {}
  Shift(const Shift&) = delete;
  ~Shift() { end_.request_stop(); }

  // Returns when there is nothing left to look for.
  void run() {
    metastore::Duration pause = kShortestLook;
    while (!end_.stop_requested() && keep_up()) {
      pause = start_due() ? kShortestLook : std::min(pause + kShortestLook / 5, kLongestLook);
      for (const Ending& ending : await_endings(pause)) {
        running_.erase(ending.attempt.task);
        if (ending.failure && !end_.stop_requested()) record(ending.attempt, *ending.failure);
      }
    }
  }

 private:
  struct Ending {
    Attempt attempt;
    std::optional<Failure> failure;
  };

  bool keep_up() {
    if (metastore::Clock::now() < next_upkeep_) return true;
    next_upkeep_ = metastore::Clock::now() + kUpkeepInterval;
    seat_.query("SELECT shoal.forget_sagas()");
    deputies_.dismiss_idle();
    return !running_.empty() || seat_.holds("SELECT shoal.has_task_work()");
  }

  bool start_due() {
    const Rows due =
        seat_.query("SELECT * FROM shoal.take_tasks($1)",
                    {fmt::format("{{{}}}", fmt::join(std::views::keys(running_), ","))});
    for (const Row& row : due) {
      Attempt attempt(row);
      // The task may have come in one commit with its tables.
      if (attempt.catalog_version > membership_.snapshot()->version) membership_.refresh();
      const std::string task = attempt.task;
      running_[task] = std::jthread([this, attempt = std::move(attempt)]() mutable {
        std::optional<Failure> failure = attempt.run(deputies_);
        const std::scoped_lock lock(mutex_);
        endings_.push_back({std::move(attempt), std::move(failure)});
        has_endings_.notify_one();
      });
    }
    return !due.empty();
  }

  std::vector<Ending> await_endings(metastore::Duration limit) {
    std::unique_lock lock(mutex_);
    has_endings_.wait_for(lock, end_.get_token(), limit, [this] { return !endings_.empty(); });
    return std::exchange(endings_, {});
  }

  void record(const Attempt& attempt, const Failure& failure) {
    const auto field = [&failure](char code) { return std::string(failure.error.get(code)); };
    if (seat_.holds(
            "SELECT shoal.fail_task($1, $2, ARRAY[$3, $4, nullif($5, ''), nullif($6, '')], $7)",
            {attempt.task, attempt.ticket, field('C'), field('M'), field('D'), field('H'),
             failure.is_own ? "t" : "f"})) {
      log::warning(fmt::format("job {} failed: {} {}", attempt.task, field('M'), field('D')));
    }
  }

  metastore::Membership& membership_;
  metastore::Connection& seat_;
  std::stop_source end_;
  std::stop_callback<std::function<void()>> stop_with_runner_;
  Deputies deputies_;
  metastore::Clock::time_point next_upkeep_;
  std::mutex mutex_;
  std::condition_variable_any has_endings_;
  std::vector<Ending> endings_;
  std::map<std::string, std::jthread> running_;  // By task. Last, as they use all the rest.
};

}  // namespace

TaskRunner::TaskRunner(metastore::Membership& membership, FrontDoor door)
    : membership_(membership),
      door_(std::move(door)),
      worker_("run sagas and refreshes", kTaskStandby,
              [this](const std::stop_token& stop) { stand_by(stop); }) {}

void TaskRunner::stand_by(const std::stop_token& stop) {
  metastore::Connection seat =
      attached(membership_, membership_.snapshot()->shards.at(kHomeShard), stop);
  for (; !stop.stop_requested(); seat.await_notification(kTaskStandby)) {
    if (!seat.holds("SELECT shoal.claim_seat('tasks') WHERE shoal.has_task_work()")) continue;
    Shift(membership_, door_, seat, stop).run();
    seat.query("SELECT shoal.leave_seat()");
  }
}

}  // namespace shoal::jobs
