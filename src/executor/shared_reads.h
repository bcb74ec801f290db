#pragma once

#include <vector>

#include "executor/batcher.h"
#include "executor/relay.h"
#include "transaction/replica_choice.h"
#include "transaction/tally.h"

namespace shoal::executor {

struct SharedRead {
  Planned& planned;
  ShardId shard;
  Request request;
  backend::Borrower& borrower;
  std::string& answer;                      // The shard's messages for this read.
  transaction::Bracket* bracket = nullptr;  // To be filled in, for a read across shards.
  Sharing state = Sharing::queued;
  backend::ReplicaPtr replica;  // Null for the primary.
  std::uint64_t lane = 0;
};

// Runs many sessions' quick reads as one pipeline on one connection, with one Sync: the server
// then wakes, reads, commits and writes once for all of them. Whatever goes wrong in such a batch,
// its reads are handed back, and each session runs its own alone.
class SharedReads final : public Batcher<SharedRead> {
 public:
  using Read = SharedRead;

  explicit SharedReads(backend::Cluster& cluster) : Batcher(cluster, 2) {}

  // One session's reads, each for another shard. False if it must run them itself.
  Task<bool> run(backend::Account& account, const backend::ProfilePtr& profile,
                 transaction::ReplicaChoice& replicas, std::span<Read> reads);
  // How long a read may take before it is holding others up.
  net::Clock::duration stall_time(ShardId shard) const;

 private:
  class Batch;

  Task<> run_batch(Queue& queue) override;

  std::vector<net::Clock::duration> usual_times_;  // Of a batch, by shard.
  std::size_t readers_ = 0;
};

}  // namespace shoal::executor
