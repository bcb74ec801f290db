#pragma once

namespace shoal::cli {

// Runs the command line and returns the exit status: 0, 1 for a failure, or 2 for bad usage.
int run(int argc, char** argv);

}  // namespace shoal::cli
