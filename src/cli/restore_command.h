#pragma once

#include <CLI/CLI.hpp>

namespace shoal::cli {

void add_restore(CLI::App& app);

}  // namespace shoal::cli
