#pragma once

#include <vector>

#include "backend/cluster.h"

namespace shoal::transaction {

// Picks the servers of a session's reads, so that it sees its own writes, and no shard goes back in
// time for it.
class ReplicaChoice {
 public:
  ReplicaChoice(backend::Account& account, backend::Borrower& borrower)
      : account_(account), borrower_(borrower), floor_(account.cluster().unique_number()) {}

  // Call before a statement that was not offered to replicas. It may write or read anything.
  void note_primaries(bool expects_more) {
    has_used_primaries_ |= !is_open_;
    if (expects_more) reads_without_wait_ = kReadsWithoutWait;
  }
  bool has_used_primaries() const { return has_used_primaries_; }
  void end_transaction() {
    if (std::exchange(has_used_primaries_, false)) floor_ = account_.cluster().unique_number();
  }

  // These enclose one read, whose plan is of that version of the catalog.
  void open(std::int64_t catalog_version);
  void close();
  bool is_open() const { return is_open_; }
  // The same throughout the read. Null for the primary.
  Task<backend::ReplicaPtr> choose(ShardId shard);
  // Of the replica, as it was when it was chosen; 0 for the primary.
  std::uint64_t run_on(ShardId shard) const { return uses_.at(shard).run; }
  // Those for which it has chosen a replica.
  ShardSet shards() const;
  // Call before the read's statement is sent.
  void send_check(backend::Connection& connection) const;

 private:
  // A wait for a replica costs several reads, so a session that keeps writing is spared it.
  static constexpr int kReadsWithoutWait = 3;

  struct Use {
    bool is_chosen = false;  // For the open read.
    backend::ReplicaPtr replica;
    std::uint64_t run = 0;  // Of the replica; 0 for the primary.
    std::uint64_t ended_at = 0;
    int reads = 0;  // Since it last let another replica have a turn.
  };

  backend::Account& account_;
  backend::Borrower& borrower_;
  std::uint64_t floor_;
  std::vector<Use> uses_;  // By shard.
  std::int64_t catalog_version_ = 0;
  std::optional<net::Clock::time_point> waits_until_;
  int reads_without_wait_ = 0;
  bool has_used_primaries_ = false, is_open_ = false;
};

}  // namespace shoal::transaction
