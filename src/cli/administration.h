#pragma once

#include <CLI/CLI.hpp>

// The commands that are clients of a router.
namespace shoal::cli {

// For servers and jobs.
void add_administration(CLI::App& app);
// For tables, keys and what is made of them.
void add_data_commands(CLI::App& app);

}  // namespace shoal::cli
