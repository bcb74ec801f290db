#pragma once

#include "metastore/metastore.h"
#include "metastore/worker.h"

namespace shoal::jobs {

// Makes the restore points that have been asked for, whenever no other router does.
class RestorePoints {
 public:
  explicit RestorePoints(metastore::Membership& membership);

 private:
  void stand_by(const std::stop_token& stop);

  metastore::Membership& membership_;
  metastore::Worker worker_;
};

}  // namespace shoal::jobs
