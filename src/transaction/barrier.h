#pragma once

#include <memory>

#include "backend/cluster.h"

namespace shoal::transaction {

// The snapshots of replicas make no cut, and a barrier would not help. It never reaches a client.
constexpr std::string_view kTornReplicas = "SH050";

class Barrier;

// Paces a reader whose snapshots have straddled a commit: for its next try, the shards decide none.
//
// Only the tallies prove a cut. So the barrier stands on connections of its own, serves all of a
// thread's readers, and falls after a time whatever they are waiting for, which rules out
// deadlocks.
class CutAttempts {
 public:
  CutAttempts(backend::Account& account, backend::Borrower& borrower)
      : account_(account), borrower_(borrower) {}
  CutAttempts(const CutAttempts&) = delete;
  ~CutAttempts() { leave(); }

  // Call after each failed try. Throws 40001 after too many.
  Task<> next();
  // For a reader that has only one try. Returns when no decided commit is unfinished.
  Task<> await_calm();
  bool is_first() const { return failures_ == 0; }

 private:
  void leave();

  backend::Account& account_;
  backend::Borrower& borrower_;
  std::shared_ptr<Barrier> barrier_;
  net::Clock::duration hold_ = std::chrono::milliseconds(100);
  int failures_ = 0;
};

}  // namespace shoal::transaction
