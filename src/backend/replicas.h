#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "backend/pool.h"

// What the replicas of a shard show; see metastore/sql/replica_reads.sql. Moments are numbers from
// Cluster::unique_number, so it costs a writer nothing to note when it wrote.
namespace shoal::backend {

class Account;

// A primary's position in its log, just after a moment.
struct LogMark {
  std::uint64_t moment = 0;
  std::int64_t catalog_version = 0;  // That the thread had then.
  net::Clock::time_point time;
  std::uint64_t lsn = 0;
};

struct Replica {
  Replica(net::Loop& loop, catalog::Server its_server)
      : server(std::move(its_server)), prober(loop) {}

  // Queues a statement that fails unless the next one may read there, with a plan of that version.
  void send_check(Connection& connection, std::int64_t catalog_version) const;

  // Ends the waits of those who read there.
  void cut_off();

  const catalog::Server server;
  std::shared_ptr<Pool> pool;
  std::uint64_t run = 0;  // What it shows goes only forward while this stays the same.
  LogMark passed;         // The latest.
  bool is_listed = false, is_watched = false, has_failed = false;
  Borrower prober;
};
using ReplicaPtr = std::shared_ptr<Replica>;

// What a session's next read on a shard must show.
struct Freshness {
  std::int64_t catalog_version = 0;
  std::uint64_t floor = 0;      // All that had committed at this moment.
  std::uint64_t last_read = 0;  // Likewise, unless it goes where the last one did.
  std::uint64_t last_run = 0;   // Of that replica.
};

// Follows one shard's replicas for one role on one thread, while its sessions ask for them.
class ReplicaWatch {
 public:
  // For how long a statement waits for replicas to catch up, in all.
  static constexpr auto kPatience = std::chrono::milliseconds(100);

  ReplicaWatch(Account& account, ShardId shard);

  // Each in turn, of those that are fresh enough. Null if none is.
  ReplicaPtr choose(const Freshness& needed);
  // Waits for one that has been keeping up, if there is one.
  Task<ReplicaPtr> await(Borrower& borrower, Freshness needed, net::Clock::time_point deadline);

  const std::vector<ReplicaPtr>& replicas() const { return replicas_; }

 private:
  void keep_watching();
  void read_topology();
  bool is_wanted() const;
  bool suits(const Replica& replica, const Freshness& needed) const;
  net::Clock::duration arrears_of(const Replica& replica) const;
  bool keeps_up(const Replica& replica) const;
  void wake_waiters();

  Task<std::uint64_t> ask(Borrower& prober, std::optional<Lease>& lease, Replica* replica);
  Task<> watch_primary();
  Task<> mark_primary(std::optional<Lease>& lease);
  Task<> watch_replica(ReplicaPtr replica);
  Task<> follow_replay(Replica& replica, std::optional<Lease>& lease);
  void start_run(Replica& replica);

  Account& account_;
  ShardId shard_;
  Borrower prober_;
  std::vector<ReplicaPtr> replicas_;
  std::deque<LogMark> marks_;     // Oldest first.
  std::optional<LogMark> asked_;  // The primary has yet to answer.
  std::vector<net::Signal*> waiters_;
  std::optional<std::uint64_t> generation_;
  net::Clock::time_point wanted_at_;
  std::size_t turn_ = 0;
  bool is_watching_ = false, is_urgent_ = false, has_failed_ = false;
};

}  // namespace shoal::backend
