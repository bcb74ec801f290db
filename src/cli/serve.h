#pragma once

#include <cstdint>
#include <string>

#include "frontend/config.h"

namespace shoal::cli {

// `shoal serve`. Returns after SIGINT or SIGTERM.
void serve(const std::string& url, const frontend::Config& config);

void log_listening(const std::string& host, std::uint16_t port);

}  // namespace shoal::cli
