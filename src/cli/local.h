#pragma once

#include "cli/local_folder.h"
#include "frontend/config.h"

namespace shoal::cli {

// `shoal local`. Returns after SIGINT or SIGTERM, when the router and the servers have stopped.
void run_local(const LocalOptions& options, const frontend::Config& config);

}  // namespace shoal::cli
