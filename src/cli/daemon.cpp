#include "cli/daemon.h"

#include <sys/resource.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

namespace shoal::cli {

struct Daemon::State {
  void take(int signal) {
    const std::lock_guard lock(mutex);
    if (signal == SIGHUP) {
      request = std::max(request, Request::reload);
    } else {
      if (!serving) std::_Exit(128 + signal);
      request = !std::exchange(ending, true) && signal == SIGTERM ? Request::drain : Request::stop;
    }
    arrived.notify_one();
  }

  std::mutex mutex;
  std::condition_variable arrived;
  Request request = Request::none;  // The gravest that has not been taken.
  bool serving = false, ending = false;
};

Daemon::Daemon() : state_(std::make_shared<State>()) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, it would discard exit statuses.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::thread([signals, state = state_] {
    for (int signal = 0; sigwait(&signals, &signal) == 0;) state->take(signal);
  }).detach();
}

void Daemon::begin_serving() {
  const std::lock_guard lock(state_->mutex);
  state_->serving = true;
}

Daemon::Request Daemon::next_request(std::chrono::milliseconds longest_wait) {
  std::unique_lock lock(state_->mutex);
  state_->arrived.wait_for(lock, longest_wait, [&] { return state_->request != Request::none; });
  return std::exchange(state_->request, Request::none);
}

}  // namespace shoal::cli
