#include "cli/serve.h"

#include <fmt/core.h>

#include "base/log.h"
#include "cli/daemon.h"
#include "frontend/router.h"
#include "jobs/runner.h"
#include "jobs/task_runner.h"
#include "metastore/metastore.h"

namespace shoal::cli {

void serve(const std::string& url, const frontend::Config& config) {
  Daemon daemon;
  const auto control = metastore::join(url);
  const frontend::Router router(config, *control);
  const jobs::Runner runner(*control);
  const jobs::TaskRunner task_runner(*control, {config.listen_host, router.port()});
  daemon.run([&] { log_listening(config.listen_host, router.port()); });
}

void log_listening(const std::string& host, std::uint16_t port) {
  const bool ipv6 = host.find(':') != std::string::npos;
  log::info(fmt::format("listening on {}:{}", ipv6 ? '[' + host + ']' : host, port));
}

}  // namespace shoal::cli
