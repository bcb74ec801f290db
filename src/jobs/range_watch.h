#pragma once

#include "metastore/metastore.h"
#include "metastore/worker.h"

namespace shoal::jobs {

// Measures the ranges of keyspaces that have a size limit, and starts the jobs that split and merge
// them. It has a thread of its own, so that no job waits for it. One router does it at a time.
class RangeWatch {
 public:
  explicit RangeWatch(metastore::Membership& membership);

 private:
  void watch(const std::stop_token& stop);

  metastore::Membership& membership_;
  metastore::Worker worker_;
};

}  // namespace shoal::jobs
