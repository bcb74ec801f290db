#pragma once

#include "jobs/deputies.h"
#include "metastore/worker.h"

namespace shoal::jobs {

// Runs the cluster's tasks (metastore/sql/tasks.sql) whenever no other router does. It sends each
// statement to its own router as a client would, and keeps nothing in memory that matters.
class TaskRunner {
 public:
  TaskRunner(metastore::Membership& membership, FrontDoor door);

 private:
  void stand_by(const std::stop_token& stop);

  metastore::Membership& membership_;
  FrontDoor door_;
  metastore::Worker worker_;
};

}  // namespace shoal::jobs
