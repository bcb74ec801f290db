#include "frontend/router.h"

#include <mutex>
#include <thread>

#include "frontend/acceptor.h"

namespace shoal::frontend {
namespace {

Setup load_setup(const Config& config) {
  Setup setup{config};
  fit_to_descriptors(setup.config);
  if (config.threads == 0) setup.config.threads = std::max(std::thread::hardware_concurrency(), 1U);
  if (!config.tls_certificate.empty()) {
    setup.tls = net::TlsContext::server(config.tls_certificate, config.tls_key);
  }
  return setup;
}

}  // namespace

struct Router::State {
  Shared shared;
  std::uint16_t port = 0;
  std::mutex mutex;  // Guards the next two.
  std::shared_ptr<const Config> config;
  std::optional<net::TlsContext> tls;
  std::vector<std::jthread> threads;
  std::optional<Acceptor> acceptor;
};

Router::Router(const Config& config, catalog::Control& control) {
  const Setup setup = load_setup(config);
  auto listener = net::Socket::listen(config.listen.host, config.listen.port);
  state_.reset(new State{{control}, listener.port()});
  state_->shared.max_logins = setup.config.max_logins;
  state_->config = std::make_shared<Config>(config);
  state_->tls = setup.tls;
  auto& workers = state_->shared.workers;
  for (std::size_t i = 0; i < setup.config.threads; ++i)
    workers.push_back(std::make_unique<Worker>(state_->shared, i, setup));
  for (const auto& worker : workers) state_->threads.emplace_back(&Worker::run, worker.get());
  state_->acceptor.emplace(state_->shared, std::move(listener));
}

Router::~Router() {
  drain();
  for (const auto& worker : state_->shared.workers) worker->stop();
}

void Router::drain() {
  state_->shared.draining = true;
  state_->acceptor.reset();
  for (const auto& worker : state_->shared.workers) worker->drain();
}

bool Router::has_clients() const {
  return state_->shared.connections > 0;
}

void Router::cancel(std::shared_ptr<Cancel> request) {
  state_->shared.cancel(std::move(request));
}

StrayCancels& Router::stray_cancels() {
  return state_->shared.stray_cancels;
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
  state_->shared.max_logins = setup.config.max_logins;
  for (const auto& worker : state_->shared.workers) worker->reconfigure(setup);
  const std::lock_guard lock(state_->mutex);
  state_->config = std::make_shared<Config>(config);
  state_->tls = setup.tls;
}

}  // namespace shoal::frontend
