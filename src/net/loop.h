#pragma once

#include <chrono>
#include <coroutine>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/task.h"

struct uv_loop_s;

// Everything here belongs to its loop's thread, except where a comment says otherwise.
namespace shoal::net {

using Clock = std::chrono::steady_clock;

class Alarm;
class Stream;

// One turn: note which sockets are ready, run the coroutines that they woke, then write each
// socket once.
class Loop {
 public:
  Loop();
  ~Loop();

  // Returns once `stop` was called and every spawned task has ended.
  void run();
  void stop() { stopping_ = true; }
  bool stopping() const { return stopping_; }

  // When this turn began. It costs no reading of the clock.
  Clock::time_point now() const { return now_; }

  // Any thread may call.
  void post(std::function<void()> work);

  // Starts `task` now. It must not throw.
  void spawn(Task<> task);

  // Heavy work, and logins that may wait for a frozen home, have threads of their own, so that they
  // hold up nothing else.
  enum class Lane { ordinary, heavy, login };
  // Runs `work` on another thread, and rethrows what it throws.
  Task<> offload(std::function<void()> work, Lane lane = Lane::ordinary);

  // Resumes when all other coroutines of this turn have run, before sockets are written.
  auto end_of_turn() {
    struct Awaiter : std::suspend_always {
      Loop& loop;
      void await_suspend(std::coroutine_handle<> task) const { loop.last_.push_back(task); }
    };
    return Awaiter{{}, *this};
  }

  // Polls instead of sleeping, until there is work or `time` has passed.
  void stay_awake(Clock::duration time) { awake_until_ = Clock::now() + time; }

  // Resumes after a poll that finds nothing to do, or after a millisecond.
  auto lull() {
    struct Awaiter : std::suspend_always {
      Loop& loop;
      void await_suspend(std::coroutine_handle<> task) const { loop.await_lull(task); }
    };
    return Awaiter{{}, *this};
  }

 private:
  friend class Alarm;
  friend class Signal;
  friend class Stream;
  struct Handles;
  using Alarms = std::multimap<Clock::time_point, Alarm*>;

  uv_loop_s* native();
  void finish_turn();
  void await_lull(std::coroutine_handle<> task);
  void run_posted();
  void ring_alarms();
  void arm_timer();

  std::unique_ptr<Handles> handles_;
  std::vector<std::coroutine_handle<>> ready_, last_, running_, awaiting_lull_;
  Clock::time_point now_ = Clock::now(), lull_deadline_, awake_until_;
  std::vector<Stream*> unflushed_;
  Alarms alarms_;
  Clock::time_point armed_for_ = Clock::time_point::max();
  std::size_t tasks_ = 0;
  bool stopping_ = false;
};

// Wakes one coroutine, which then looks for what has changed. Sockets, alarms and queues can all
// notify the same signal, so a coroutine waits for any of them with one `co_await`.
class Signal {
 public:
  explicit Signal(Loop& loop) : loop_(loop) {}
  Signal(const Signal&) = delete;

  Loop& loop() const { return loop_; }
  void notify() {
    if (waiter_) loop_.ready_.push_back(std::exchange(waiter_, nullptr));
  }
  auto wait() {
    struct Awaiter : std::suspend_always {
      Signal& signal;
      void await_suspend(std::coroutine_handle<> task) const { signal.waiter_ = task; }
    };
    return Awaiter{{}, *this};
  }

 private:
  Loop& loop_;
  std::coroutine_handle<> waiter_;
};

// Notifies a signal after a delay, unless it is destroyed first.
class Alarm {
 public:
  Alarm(Signal& signal, Clock::duration delay);
  Alarm(const Alarm&) = delete;
  ~Alarm();

  bool rung() const { return rung_; }

 private:
  friend class Loop;

  Signal& signal_;
  Loop::Alarms::iterator position_;
  bool rung_ = false;
};

}  // namespace shoal::net
