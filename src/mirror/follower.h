#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "mirror/mirror_plan.h"

namespace shoal::mirror {

// A thread that reads a mirror's slot and applies its changes. Its failure is thrown by the next
// call.
class Follower {
 public:
  Follower(const Crew& crew, const MirrorPlan& plan);

  // The transactions that committed before this are durable on the targets.
  changes::Lsn applied();
  bool await_applied(changes::Lsn lsn, metastore::Clock::time_point deadline);
  // Begins no transaction that committed at `lsn` or later.
  void hold_at(changes::Lsn lsn);
  void release() { hold_at(UINT64_MAX); }

 private:
  class Reading;

  std::mutex mutex_;
  std::condition_variable changed_;
  changes::Lsn applied_ = 0;
  changes::Lsn limit_ = UINT64_MAX;
  std::exception_ptr failure_;
  std::jthread thread_;
};

// Has a shard's followers apply at once what they have read. Returns a position that is past all
// that has committed, and that they will reach without any further write.
changes::Lsn hurry_followers(Connection& shard);

}  // namespace shoal::mirror
