#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backend/cluster.h"
#include "executor/relay.h"
#include "transaction/tally.h"

namespace shoal::executor {

// Runs many sessions' quick reads as one pipeline on one connection, with one Sync: the server
// then wakes, reads, commits and writes once for all of them. Whatever goes wrong in such a batch,
// its reads are handed back, and each session runs its own alone. One thread has one of these.
class SharedReads {
 public:
  struct Read {
    Planned& planned;
    ShardId shard;
    Request request;
    backend::Borrower& borrower;
    std::string& answer;                      // The shard's messages for this read.
    transaction::Bracket* bracket = nullptr;  // To be filled in, for a read across shards.
    enum class State { queued, sent, answered, declined } state = State::queued;
  };

  explicit SharedReads(backend::Cluster& cluster) : cluster_(cluster) {}

  // One session's reads, each for another shard. False if it must run them itself.
  Task<bool> run(backend::Account& account, const backend::ProfilePtr& profile,
                 std::span<Read> reads);
  // How long a read may take before it is holding others up.
  net::Clock::duration stall_time(ShardId shard) const;
  // Call now and then.
  void forget_idle_queues();

 private:
  // Reads with the same role and settings, for the same shard.
  struct Queue {
    backend::Account& account;
    backend::ProfilePtr profile;
    ShardId shard;
    std::vector<Read*> waiting;
    std::size_t batches = 0;
    bool gathering = false;  // A batch has yet to take `waiting`.
  };
  struct Load {
    std::size_t connections = 0;
    net::Clock::duration usual_time{};  // Of a batch.
  };
  class Batch;

  Queue& queue_of(backend::Account& account, const backend::ProfilePtr& profile, ShardId shard);
  void start_batch(Queue& queue);
  Task<> run_batch(Queue& queue);

  backend::Cluster& cluster_;
  std::map<std::pair<const backend::Profile*, ShardId>, Queue> queues_;
  std::vector<Load> shards_;
  std::size_t readers_ = 0;
};

}  // namespace shoal::executor
