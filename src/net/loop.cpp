#include "net/loop.h"

#include <sys/timerfd.h>
#include <unistd.h>
#include <uv.h>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <mutex>
#include <thread>

#include "net/stream.h"

namespace shoal::net {
namespace {

// Enough that a few calls stuck on a dead server do not hold up the rest.
constexpr std::size_t kBlockingThreads = 16;
constexpr std::size_t kHeavyThreads = 2;
constexpr std::size_t kLoginThreads = 1;  // They take turns on one connection anyway.
constexpr auto kLongestWaitForLull = std::chrono::milliseconds(1);

struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached run_counted(Task<> task, std::size_t& count) {
  ++count;
  co_await task;
  --count;
}

template <typename Handle>
Loop& owner(Handle* handle) {
  return *static_cast<Loop*>(handle->loop->data);
}

}  // namespace

struct Loop::Handles {
  uv_loop_t loop;
  uv_prepare_t before_poll;
  uv_idle_t stay_awake;
  uv_async_t wake;
  // Not libuv's timer, which sets and withdraws a kernel timer at every wait.
  Socket clock{timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)};
  uv_poll_t timer;
  std::mutex mutex;
  std::vector<std::function<void()>> posted;
};

Loop::Loop() : handles_(std::make_unique<Handles>()) {
  if (const int status = uv_loop_init(native()); status != 0) {
    throw Error("58000", std::string("could not create an event loop: ") + uv_strerror(status));
  }
  native()->data = this;
  uv_prepare_init(native(), &handles_->before_poll);
  uv_prepare_start(&handles_->before_poll, [](uv_prepare_t* hook) { owner(hook).finish_turn(); });
  uv_idle_init(native(), &handles_->stay_awake);
  uv_async_init(native(), &handles_->wake, [](uv_async_t* wake) { owner(wake).run_posted(); });
  uv_poll_init(native(), &handles_->timer, handles_->clock.descriptor());
  uv_poll_start(&handles_->timer, UV_READABLE,
                [](uv_poll_t* timer, int, int) { owner(timer).ring_alarms(); });
}

Loop::~Loop() {
  const std::lock_guard last_post_has_returned(handles_->mutex);
  uv_close(reinterpret_cast<uv_handle_t*>(&handles_->before_poll), nullptr);
  uv_close(reinterpret_cast<uv_handle_t*>(&handles_->stay_awake), nullptr);
  uv_close(reinterpret_cast<uv_handle_t*>(&handles_->wake), nullptr);
  uv_close(reinterpret_cast<uv_handle_t*>(&handles_->timer), nullptr);
  uv_run(native(), UV_RUN_DEFAULT);
  uv_loop_close(native());
}

uv_loop_s* Loop::native() {
  return &handles_->loop;
}

void Loop::run() {
  uv_run(native(), UV_RUN_DEFAULT);
}

void Loop::post(std::function<void()> work) {
  const std::lock_guard lock(handles_->mutex);
  handles_->posted.push_back(std::move(work));
  uv_async_send(&handles_->wake);
}

void Loop::run_posted() {
  std::vector<std::function<void()>> posted;
  {
    const std::lock_guard lock(handles_->mutex);
    posted.swap(handles_->posted);
  }
  for (const auto& work : posted) work();
}

void Loop::spawn(Task<> task) {
  run_counted(std::move(task), tasks_);
}

Task<> Loop::offload(std::function<void()> work, Lane lane) {
  using Pool = boost::asio::thread_pool;
  static Pool pools[] = {Pool(kBlockingThreads), Pool(kHeavyThreads), Pool(kLoginThreads)};
  Signal done(*this);
  std::exception_ptr failure;
  boost::asio::post(pools[static_cast<int>(lane)], [&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    post([&done] { done.notify(); });
  });
  co_await done.wait();
  if (failure) std::rethrow_exception(failure);
}

void Loop::finish_turn() {
  now_ = Clock::now();
  const bool quiet = ready_.empty();
  if (!quiet) awake_until_ = {};
  if (!awaiting_lull_.empty() && (quiet || now_ > lull_deadline_)) {
    last_.insert(last_.end(), awaiting_lull_.begin(), awaiting_lull_.end());
    awaiting_lull_.clear();
  }
  do {
    while (!ready_.empty() || !last_.empty()) {
      running_.swap(ready_.empty() ? last_ : ready_);
      for (const auto task : running_) task.resume();
      running_.clear();
    }
    for (Stream* stream : unflushed_) stream->flush_turn();
    unflushed_.clear();
  } while (!ready_.empty());
  if (awaiting_lull_.empty() && now_ >= awake_until_) {
    uv_idle_stop(&handles_->stay_awake);
  } else {
    uv_idle_start(&handles_->stay_awake, [](uv_idle_t*) {});
    // Whatever shares this core may be what the loop is waiting for.
    std::this_thread::yield();
  }
  if (stopping_ && tasks_ == 0) uv_stop(native());
}

void Loop::await_lull(std::coroutine_handle<> task) {
  if (awaiting_lull_.empty()) lull_deadline_ = Clock::now() + kLongestWaitForLull;
  awaiting_lull_.push_back(task);
}

void Loop::ring_alarms() {
  std::uint64_t expirations = 0;
  if (read(handles_->clock.descriptor(), &expirations, sizeof expirations) < 0) return;
  const auto now = Clock::now();
  while (!alarms_.empty() && alarms_.begin()->first <= now) {
    Alarm* alarm = alarms_.begin()->second;
    alarms_.erase(alarms_.begin());
    alarm->rung_ = true;
    alarm->signal_.notify();
  }
  armed_for_ = Clock::time_point::max();
  arm_timer();
}

// Most alarms are withdrawn before they ring, so the timer only ever moves earlier.
void Loop::arm_timer() {
  if (alarms_.empty() || alarms_.begin()->first >= armed_for_) return;
  armed_for_ = alarms_.begin()->first;
  const auto [seconds, nanoseconds] =
      std::lldiv(std::chrono::nanoseconds(armed_for_.time_since_epoch()).count(), std::nano::den);
  const itimerspec when{.it_value = {seconds, nanoseconds}};
  timerfd_settime(handles_->clock.descriptor(), TFD_TIMER_ABSTIME, &when, nullptr);
}

Alarm::Alarm(Signal& signal, Clock::duration delay)
    : signal_(signal), position_(signal.loop().alarms_.emplace(Clock::now() + delay, this)) {
  signal.loop().arm_timer();
}

Alarm::~Alarm() {
  if (!rung_) signal_.loop().alarms_.erase(position_);
}

}  // namespace shoal::net
