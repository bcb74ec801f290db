#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "cli/cancel_relay.h"
#include "cli/config_file.h"
#include "cli/daemon.h"
#include "frontend/router.h"
#include "http/port.h"
#include "jobs/restore_points.h"
#include "jobs/runner.h"
#include "jobs/task_runner.h"

namespace shoal::cli {

// All that runs in a router's process, for `shoal serve` and `shoal local`.
class Node {
 public:
  // `config` is what `source` gave at the start.
  Node(const std::string& url, ConfigSource source, const frontend::Config& config);

  const std::string& host() const { return host_; }
  std::uint16_t port() const { return router_.port(); }
  // Empty without an HTTP port.
  std::string dashboard_url() const { return http_ ? http_->url() : ""; }

  // Obeys signals until one says to stop. Calls `announce` first, and `tick` now and then.
  void run(
      Daemon& daemon, const std::function<void()>& announce = [] {},
      const std::function<void()>& tick = [] {});

 private:
  void reload();
  void drain(Daemon& daemon);

  const ConfigSource source_;
  const std::string host_;
  const std::unique_ptr<metastore::Membership> control_;
  frontend::Router router_;
  CancelRelay cancel_relay_{*control_, router_};
  jobs::RestorePoints restore_points_{*control_};
  std::optional<http::Port> http_;
  std::optional<jobs::Runner> runner_;
  std::optional<jobs::TaskRunner> task_runner_;
};

}  // namespace shoal::cli
