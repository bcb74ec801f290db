#pragma once

#include <thread>

#include "jobs/shards.h"

namespace shoal::jobs {

// While it exists, writes a job's progress to the catalog, and passes on what administrators ask.
// It ends the term when the job is cancelled, or home is lost.
class Reporter {
 public:
  Reporter(const Crew& crew, std::string job, Meter& meter, std::stop_source term);

 private:
  std::jthread thread_;
};

}  // namespace shoal::jobs
