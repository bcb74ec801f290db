#pragma once

#include <string>
#include <string_view>

#include "frontend/config.h"

namespace shoal::cli {

frontend::Config read_config(const std::string& path);

// Takes HOST:PORT, with an IPv6 address in brackets.
void set_listen_address(frontend::Config& config, std::string_view address);

}  // namespace shoal::cli
