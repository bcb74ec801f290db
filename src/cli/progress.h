#pragma once

#include <string>

#include "cli/table.h"

namespace shoal::cli {

// One line about a row of shoal.jobs.
std::string describe_progress(const Json& job);

// Shows a job on standard error: as one line that changes on a terminal, and otherwise as a line
// for each phase and each tenth of the way.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const Json& job);

 private:
  const bool is_terminal_;
  std::string milestone_;
};

}  // namespace shoal::cli
