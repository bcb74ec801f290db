#pragma once

#include <CLI/CLI.hpp>

namespace shoal::cli {

void add_advise(CLI::App& app);

}  // namespace shoal::cli
