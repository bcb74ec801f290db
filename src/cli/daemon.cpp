#include "cli/daemon.h"

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "base/log.h"

namespace shoal::cli {

struct Daemon::State {
  std::atomic<bool> running = false;
  std::promise<void> stop;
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
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::thread([signals, state = state_] {
    // Only the first counts: a terminal and a wrapping script often send one each.
    int signal = 0;
    sigwait(&signals, &signal);
    if (!state->running) std::_Exit(128 + signal);
    state->stop.set_value();
  }).detach();
}

void Daemon::run(const std::function<void()>& announce, const std::function<void()>& tick) {
  const auto stop = state_->stop.get_future();
  state_->running = true;
  announce();
  while (stop.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) tick();
  log::info("stopping");
}

}  // namespace shoal::cli
