#pragma once

#include <compare>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "catalog/stall.h"

namespace shoal::metastore {

// A row of shoal.lock_waits(). Sessions are named so that the greatest is the best victim; an empty
// name is a backend that stands for itself.
struct LockWait {
  ShardId shard = 0;
  std::string waiter, waiter_session, began, wanted;
  std::string blocker, blocker_session, blocker_began;

  auto operator<=>(const LockWait&) const = default;
};
using LockWaits = std::set<LockWait>;

// Chooses a session from each cycle of waits that spans shards; a cycle within one is that server's
// to break. Every router that sees a cycle makes the same choice, because only the sessions that
// carry it from one shard to the next are considered, and it cannot be seen without them. Those
// that `gives_way` lose nothing by being chosen, and are considered wherever they stand in it.
std::map<std::string, catalog::Deadlock> choose_victims(
    const LockWaits& waits, const std::function<bool(const std::string& session)>& gives_way);

}  // namespace shoal::metastore
