#pragma once

#include <CLI/CLI.hpp>

namespace shoal::cli {

void add_doctor(CLI::App& app);

}  // namespace shoal::cli
