#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/config.h"

namespace shoal::cli {

// Where a router's configuration comes from, at its start and at each reload. Failures throw Error.
struct ConfigSource {
  struct Reloaded {
    frontend::Config config;  // With the running values of the keys that need a restart.
    std::vector<std::string_view> changed, awaiting_restart;
  };

  frontend::Config read() const;
  Reloaded reload(const frontend::Config& running) const;

  std::optional<std::string> path;
  std::function<void(frontend::Config&)> apply_command_line;
};

// Takes HOST:PORT, with an IPv6 address in brackets.
frontend::ListenAddress parse_listen_address(std::string_view address);

}  // namespace shoal::cli
