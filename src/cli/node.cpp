#include "cli/node.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "metastore/metastore.h"

namespace shoal::cli {

Node::Node(const std::string& url, ConfigSource source, const frontend::Config& config)
    : source_(std::move(source)),
      host_(config.listen.host),
      control_(metastore::join(url)),
      router_(config, *control_) {
  if (config.http) http_.emplace(router_, *control_);
  runner_.emplace(*control_);
  task_runner_.emplace(*control_, jobs::FrontDoor{host_, port()});
}

void Node::run(Daemon& daemon, const std::function<void()>& announce,
               const std::function<void()>& tick) {
  daemon.begin_serving();
  if (http_) log::info("the dashboard is at " + http_->url());
  const bool ipv6 = host_.find(':') != std::string::npos;
  log::info(fmt::format("listening on {}:{}", ipv6 ? '[' + host_ + ']' : host_, port()));
  announce();
  for (;;) {
    const auto request = daemon.next_request(std::chrono::seconds(1));
    if (request == Daemon::Request::drain) drain(daemon);
    if (request >= Daemon::Request::drain) break;
    if (request == Daemon::Request::reload) reload();
    control_->require_current_release();
    if (http_) http_->tidy_up();
    tick();
  }
  log::info("stopping");
}

// Other routers take the jobs over meanwhile.
void Node::drain(Daemon& daemon) {
  const auto deadline = std::chrono::steady_clock::now() + router_.config()->drain_timeout;
  task_runner_.reset();
  router_.drain();
  log::info("draining");
  runner_.reset();
  while (router_.has_clients() && std::chrono::steady_clock::now() < deadline &&
         daemon.next_request(std::chrono::milliseconds(10)) != Daemon::Request::stop) {
  }
}

void Node::reload() {
  try {
    const auto [config, changed, awaiting_restart] = source_.reload(*router_.config());
    router_.reconfigure(config);
    log::use_json(config.logs_json);
    if (!awaiting_restart.empty()) {
      log::warning(fmt::format("a restart is needed for {}", fmt::join(awaiting_restart, ", ")));
    }
    log::info(changed.empty()
                  ? "reloaded; no setting has changed"
                  : fmt::format("reloaded, with new values of {}", fmt::join(changed, ", ")));
  } catch (const Error& error) {
    log::warning(fmt::format("could not reload, so nothing has changed: {}. {}", error.what(),
                             error.get('H')));
  }
}

}  // namespace shoal::cli
