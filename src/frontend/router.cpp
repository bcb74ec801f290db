#include "frontend/router.h"

#include <atomic>
#include <cstring>
#include <thread>

#include "base/log.h"
#include "frontend/worker.h"

namespace shoal::frontend {
namespace {

std::optional<net::TlsContext> load_tls(const Config& config) {
  if (config.tls_certificate.empty()) return std::nullopt;
  return net::TlsContext::server(config.tls_certificate, config.tls_key);
}

}  // namespace

struct Router::State {
  void accept_clients() {
    for (std::size_t next = 0; !stopping;) {
      if (auto socket = listener.accept()) {
        shared.workers[next++ % shared.workers.size()]->adopt(std::move(socket));
      } else if (!stopping && errno != ECONNABORTED && errno != EINTR) {
        log::warning(std::string("could not accept a client: ") + std::strerror(errno));
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
      }
    }
  }

  Shared shared;
  net::Socket listener;
  std::atomic<bool> stopping = false;
  std::vector<std::jthread> threads;
  std::jthread acceptor;
};

Router::Router(const Config& config, catalog::Control& control)
    : state_(new State{{config, control, load_tls(config)},
                       net::Socket::listen(config.listen_host, config.listen_port)}) {
  const std::size_t count =
      config.threads != 0 ? config.threads : std::max(std::thread::hardware_concurrency(), 1U);
  auto& workers = state_->shared.workers;
  for (std::size_t i = 0; i < count; ++i)
    workers.push_back(std::make_unique<Worker>(state_->shared, i, count));
  for (const auto& worker : workers) state_->threads.emplace_back(&Worker::run, worker.get());
  state_->acceptor = std::jthread(&State::accept_clients, state_.get());
}

Router::~Router() {
  state_->stopping = true;
  state_->listener.shut_down();
  state_->acceptor.join();
  for (const auto& worker : state_->shared.workers) worker->stop();
}

std::uint16_t Router::port() const {
  return state_->listener.port();
}

}  // namespace shoal::frontend
