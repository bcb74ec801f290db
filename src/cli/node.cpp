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
  runner_.emplace(*control_);
  task_runner_.emplace(*control_, jobs::FrontDoor{host_, port()});
}

void Node::run(Daemon& daemon, const std::function<void()>& announce,
               const std::function<void()>& tick) {
  using enum Daemon::Request;
  daemon.begin_serving();
  const bool ipv6 = host_.find(':') != std::string::npos;
  log::info(fmt::format("listening on {}:{}", ipv6 ? '[' + host_ + ']' : host_, port()));
  announce();
  for (;;) {
    const auto request = daemon.next_request(std::chrono::seconds(1));
    if (request == drain || request == stop) break;
    if (request == reload) this->reload();
    tick();
  }
  log::info("stopping");
}

void Node::reload() {
  try {
    const auto [config, changed, awaiting_restart] = source_.reload(*router_.config());
    router_.reconfigure(config);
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
