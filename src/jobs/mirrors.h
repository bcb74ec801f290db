#pragma once

#include <map>

#include "jobs/shards.h"
#include "mirror/mirror.h"

namespace shoal::jobs {

using mirror::Mirror;

// The mirrors that are running, of all jobs.
class Mirrors {
 public:
  explicit Mirrors(Shards& shards) : shards_(shards) {}

  Mirror& get(std::int64_t id, ShardId from);
  // Stops a mirror on all shards, and leaves its slots.
  void stop(std::int64_t id);
  // Ends the mirrors that are no longer wanted, and keeps those of finished jobs running.
  void tend();

 private:
  void drop_unwanted();
  void keep_running(const std::string& job, std::int64_t id, ShardId from);

  Shards& shards_;
  std::map<std::pair<std::int64_t, ShardId>, Mirror> running_;
  std::string wanted_;  // Their ids, as of the last `drop_unwanted`.
};

}  // namespace shoal::jobs
