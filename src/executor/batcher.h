#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "backend/cluster.h"

namespace shoal::executor {

// How far a statement has come on a shared connection. One that is declined has had no effect.
enum class Sharing { queued, sent, answered, declined };

// Gathers many sessions' statements into batches, each for one connection. A `Member` has a
// `borrower` and a `state`. One thread has one of these for reads and one for writes.
template <typename Member>
class Batcher {
 public:
  Batcher(const Batcher&) = delete;
  virtual ~Batcher() = default;

  // Call now and then.
  void forget_idle_queues() {
    std::erase_if(queues_, [](const auto& entry) { return entry.second.batches == 0; });
  }

  static void conclude(Member& member, Sharing state) {
    member.state = state;
    member.borrower.signal.notify();
  }

 protected:
  // Statements with the same role and settings, for the same shard. It lasts while it has batches.
  struct Queue {
    backend::Account& account;
    backend::ProfilePtr profile;
    ShardId shard;
    std::uint64_t lane;           // Keeps some apart from the rest, which have 0.
    backend::ReplicaPtr replica;  // Null for the primary.
    std::vector<Member*> waiting;
    std::size_t batches = 0;
    bool gathering = false;  // A batch has yet to take `waiting`.
  };

  Batcher(backend::Cluster& cluster, std::size_t batches_per_queue)
      : cluster_(cluster), batches_per_queue_(batches_per_queue) {}

  // May wait for more members. Must then call `gather`, `make_way` and `free_connection` once each.
  virtual Task<> run_batch(Queue& queue) = 0;

  backend::Cluster& cluster() const { return cluster_; }
  // In all queues.
  std::size_t waiting() const { return waiting_; }

  Queue& queue_of(backend::Account& account, const backend::ProfilePtr& profile, ShardId shard,
                  std::uint64_t lane = 0) {
    if (connections_.size() <= shard) connections_.resize(shard + 1);
    const Key key(profile.get(), shard, lane);
    auto found = queues_.find(key);
    if (found == queues_.end())
      found = queues_.emplace(key, Queue{account, profile, shard, lane}).first;
    return found->second;
  }

  void enqueue(Queue& queue, Member& member) {
    member.state = Sharing::queued;
    queue.waiting.push_back(&member);
    ++waiting_;
    start_batch(queue);
  }

  // Whether its session must wait on. One that is interrupted is withdrawn, unless it has been
  // sent.
  bool is_under_way(Queue& queue, Member& member) {
    if (member.state == Sharing::queued && (member.borrower.cancelled || member.borrower.evicted)) {
      waiting_ -= std::erase(queue.waiting, &member);
      member.state = Sharing::declined;
    }
    return member.state == Sharing::queued || member.state == Sharing::sent;
  }

  // Takes those that wait, and gives their connection. If there is none, they have been declined.
  Task<std::optional<backend::Lease>> gather(Queue& queue, backend::Borrower& borrower,
                                             std::vector<Member*>& members) {
    std::optional<backend::Lease> lease;
    try {
      if (!queue.replica && cluster_.is_down(queue.shard)) throw Error("08001", "it is down");
      const auto catalog = cluster_.catalog();
      lease.emplace(co_await queue.account.borrow(
          borrower, catalog->shards.at(queue.shard),
          {.profile = queue.profile, .replica = queue.replica.get()}));
    } catch (const Error&) {
      decline_waiting(queue);  // Each session meets the error for itself.
    }
    const auto end =
        queue.waiting.begin() + static_cast<long>(std::min(queue.waiting.size(), kLargestBatch));
    members.assign(queue.waiting.begin(), end);
    queue.waiting.erase(queue.waiting.begin(), end);
    waiting_ -= members.size();
    for (Member* member : members) member->state = Sharing::sent;
    queue.gathering = false;
    co_return lease;
  }

  void start_batch(Queue& queue) {
    if (queue.waiting.empty() || queue.gathering || queue.batches >= batches_per_queue_) return;
    if (connections_[queue.shard] < kConnectionsPerShard) {
      ++connections_[queue.shard];
      ++queue.batches;
      queue.gathering = true;
      cluster_.loop().spawn(run_batch(queue));
    } else if (queue.batches == 0) {
      decline_waiting(queue);
    }
  }

  // The batch no longer holds the next one back. It must not use the queue again.
  void make_way(Queue& queue) {
    --queue.batches;
    start_batch(queue);
  }

  void free_connection(ShardId shard) { --connections_[shard]; }

 private:
  using Key = std::tuple<const backend::Profile*, ShardId, std::uint64_t>;
  static constexpr std::size_t kConnectionsPerShard = 8;
  static constexpr std::size_t kLargestBatch = 128;

  void decline_waiting(Queue& queue) {
    waiting_ -= queue.waiting.size();
    for (Member* member : std::exchange(queue.waiting, {})) conclude(*member, Sharing::declined);
  }

  backend::Cluster& cluster_;
  std::size_t batches_per_queue_;
  std::map<Key, Queue> queues_;
  std::vector<std::size_t> connections_;  // By shard.
  std::size_t waiting_ = 0;
};

}  // namespace shoal::executor
