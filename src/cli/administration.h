#pragma once

#include <CLI/CLI.hpp>

namespace shoal::cli {

// Adds the commands that are clients of a router: status, shard, rebalance and job.
void add_administration(CLI::App& app);

}  // namespace shoal::cli
