#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/error.h"
#include "jobs/range_watch.h"
#include "metastore/metastore.h"
#include "metastore/worker.h"

namespace shoal::jobs {

// Runs the cluster's jobs on a thread of its own, whenever no other router does. Any error ends its
// term, and the next begins from what the shards have stored, as after a crash.
class Runner {
 public:
  explicit Runner(metastore::Membership& membership);

 private:
  class Term;

  void stand_by(const std::stop_token& stop);

  metastore::Membership& membership_;
  std::map<std::string, int> setbacks_;  // By job.
  metastore::Worker worker_;
  RangeWatch range_watch_{membership_};
};

}  // namespace shoal::jobs
