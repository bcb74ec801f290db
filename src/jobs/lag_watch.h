#pragma once

#include <map>

#include "jobs/shards.h"
#include "metastore/worker.h"

namespace shoal::jobs {

// While it exists, writes to the catalog how much of the shards' logs each job has yet to apply.
class LagWatch {
 public:
  explicit LagWatch(Crew crew);

 private:
  void measure(const std::stop_token& stop);

  Crew crew_;
  std::map<ShardId, Connection> connections_;
  metastore::Worker worker_;
};

}  // namespace shoal::jobs
