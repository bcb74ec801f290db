#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "executor/batcher.h"
#include "executor/relay.h"

namespace shoal::executor {

struct SharedWrite {
  Planned& planned;
  ShardId shard;
  Request request;
  backend::Borrower& borrower;
  std::string& answer;    // The shard's messages for this write.
  std::uint64_t row = 0;  // A hash.
  Sharing state = Sharing::queued;
  bool may_try_again = false;  // It was declined for no fault of its own.
  std::optional<Error> doubt;  // It was answered with this, and may have been committed.
};

// Runs many sessions' small writes as one transaction, and adds up their increments of one row.
// None is answered before the commit, and none is handed back unless it was rolled back.
class SharedWrites final : public Batcher<SharedWrite> {
 public:
  // Counts a write that could be shared as under way, whether or not it is shared.
  class Presence {
   public:
    explicit Presence(SharedWrites& writes);
    Presence(const Presence&) = delete;
    ~Presence() { --writes_.writers_; }

    // With little company, a batch would only add to the write's time.
    bool is_in_crowd() const { return is_in_crowd_; }

   private:
    SharedWrites& writes_;
    bool is_in_crowd_;
  };

  explicit SharedWrites(backend::Cluster& cluster) : Batcher(cluster, 1) {}

  // False if the session must run it itself. Throws if its outcome is unknown.
  Task<bool> run(backend::Account& account, const backend::ProfilePtr& profile, SharedWrite& write);
  // Call now and then.
  void tidy_up();

 private:
  class Batch;

  Task<> run_batch(Queue& queue) override;
  const backend::ProfilePtr& with_limits(backend::Account& account,
                                         const backend::ProfilePtr& profile);
  Task<> await_company(net::Signal& signal);
  bool has_company() const;
  void note_arrival();
  Task<> follow(Batch& batch, backend::Connection& connection, backend::Borrower& borrower,
                Queue*& queue);
  std::uint64_t lane_of(const SharedWrite& write) const;
  void give_lane(std::uint64_t row);

  std::size_t writers_ = 0;
  net::Clock::time_point crowded_until_;
  std::size_t sharers_ = 0;  // Of the writers, those that are queued or in a batch.
  std::size_t most_sharers_ = 0, earlier_most_sharers_ = 0;  // In this period, and in the last.
  net::Clock::time_point period_end_;
  std::vector<net::Signal*> gatherers_;  // Of the batches that wait for more.
  net::Clock::duration usual_time_{};    // Of a batch.
  std::map<backend::ProfilePtr, backend::ProfilePtr> limited_;  // By the sessions' own.
  // Rows that others were found to lock. Each has a lane of its own, until that time.
  boost::unordered_flat_map<std::uint64_t, net::Clock::time_point> contended_;
};

}  // namespace shoal::executor
