#pragma once

#include "cli/config_file.h"
#include "cli/local_folder.h"

namespace shoal::cli {

// `shoal local`. Returns after SIGINT or SIGTERM, when the router and the servers have stopped.
void run_local(const LocalOptions& options, const ConfigSource& source);

}  // namespace shoal::cli
