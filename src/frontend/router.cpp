#include "frontend/router.h"

#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>

#include "base/log.h"
#include "frontend/worker.h"

namespace shoal::frontend {
namespace {

Setup load_setup(const Config& config) {
  Setup setup{config};
  if (config.threads == 0) setup.config.threads = std::max(std::thread::hardware_concurrency(), 1U);
  if (!config.tls_certificate.empty()) {
    setup.tls = net::TlsContext::server(config.tls_certificate, config.tls_key);
  }
  return setup;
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
  std::uint16_t port = listener.port();
  std::mutex mutex;  // Guards the next two.
  std::shared_ptr<const Config> config;
  std::optional<net::TlsContext> tls;
  std::atomic<bool> stopping = false;
  std::vector<std::jthread> threads;
  std::jthread acceptor;
};

Router::Router(const Config& config, catalog::Control& control) {
  const Setup setup = load_setup(config);
  state_.reset(new State{{control}, net::Socket::listen(config.listen.host, config.listen.port)});
  state_->config = std::make_shared<Config>(config);
  state_->tls = setup.tls;
  auto& workers = state_->shared.workers;
  for (std::size_t i = 0; i < setup.config.threads; ++i)
    workers.push_back(std::make_unique<Worker>(state_->shared, i, setup));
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
  return state_->port;
}

std::shared_ptr<const Config> Router::config() const {
  const std::lock_guard lock(state_->mutex);
  return state_->config;
}

std::optional<net::TlsContext> Router::tls() const {
  const std::lock_guard lock(state_->mutex);
  return state_->tls;
}

bool Router::draining() const {
  return state_->shared.draining;
}

void Router::reconfigure(const Config& config) {
  Setup setup = load_setup(config);
  setup.config.threads = state_->shared.workers.size();
  for (const auto& worker : state_->shared.workers) worker->reconfigure(setup);
  const std::lock_guard lock(state_->mutex);
  state_->config = std::make_shared<Config>(config);
  state_->tls = setup.tls;
}

}  // namespace shoal::frontend
