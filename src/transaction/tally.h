#pragma once

#include <boost/container/small_vector.hpp>
#include <span>

#include "backend/connection.h"

// Which two-phase commits a shard's snapshot sees: see metastore/sql/visibility.sql.
namespace shoal::transaction {

// A shard's tallies just before it took a snapshot, and just after.
class Bracket {
 public:
  explicit Bracket(ShardId shard = 0) : shard_(shard) {}

  // Queues a reading, which leaves other portals alone. Its answer ends with PortalSuspended.
  static void ask(backend::Connection& connection);
  // Takes a reading's DataRow. Where the snapshot cannot change, one reading is enough.
  void take(const wire::Message& row);
  // Likewise, for the value in it.
  void take(std::string_view tallies);

  // Whether the snapshots see each commit on all of these shards or on none.
  friend bool is_one_cut(std::span<const Bracket> brackets);

 private:
  static constexpr std::size_t kPeersInBlock = 16;
  using Tallies = boost::container::small_vector<std::uint64_t, kPeersInBlock>;  // By peer.

  ShardId shard_;
  bool is_read_ = false;
  Tallies before_, after_;
};

bool is_one_cut(std::span<const Bracket> brackets);

// Reads each one's tallies once, in an exchange of its own.
Task<bool> tallies_agree(std::span<backend::Connection* const> connections);

}  // namespace shoal::transaction
