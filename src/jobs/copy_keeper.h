#pragma once

#include "jobs/shards.h"
#include "metastore/worker.h"

namespace shoal::jobs {

// Keeps all second copies current, beside whatever job is running. After an error it begins again
// from the shards' slots, which forget a change only once every copy has it.
class CopyKeeper {
 public:
  explicit CopyKeeper(Crew crew);

 private:
  class Shift;

  void keep(const std::stop_token& stop);

  Crew crew_;
  metastore::Worker worker_;
};

}  // namespace shoal::jobs
