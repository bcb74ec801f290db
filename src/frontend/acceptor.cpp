#include "frontend/acceptor.h"

#include <cstring>

#include "base/log.h"

namespace shoal::frontend {
namespace {

constexpr auto kAcceptPause = std::chrono::milliseconds(10);
constexpr auto kAcceptWarningInterval = std::chrono::seconds(10);

}  // namespace

Acceptor::Acceptor(Shared& shared, net::Socket listener)
    : shared_(shared),
      listener_(std::move(listener)),
      spare_(listener_.duplicate()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Acceptor::run(const std::stop_token& stop) {
  const std::stop_callback end_wait(stop, [this] { listener_.shut_down(); });
  for (std::size_t next = 0; !stop.stop_requested();) {
    if (auto socket = listener_.accept()) {
      while (shared_.logins >= shared_.max_logins && !stop.stop_requested()) make_room();
      if (!spare_ || !*spare_) spare_.emplace(listener_.duplicate());
      shared_.workers[next++ % shared_.workers.size()]->adopt(
          {std::move(socket), Place(shared_.logins), !*spare_});
      continue;
    }
    const int cause = errno;
    if (stop.stop_requested() || cause == ECONNABORTED || cause == EINTR) continue;
    if (const auto now = net::Clock::now(); now >= next_warning_) {
      log::warning(std::string("could not accept a client: ") + std::strerror(cause));
      next_warning_ = now + kAcceptWarningInterval;
    }
    if (!spare_ || !*spare_) make_room();
    spare_.reset();
  }
}

void Acceptor::make_room() {
  for (const auto& worker : shared_.workers) worker->dismiss_slow_logins();
  std::this_thread::sleep_for(kAcceptPause);
}

}  // namespace shoal::frontend
