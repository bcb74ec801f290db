#include "mirror/idle_connections.h"

#include <algorithm>

namespace shoal::mirror {

void IdleConnections::add(ShardId shard, metastore::Connection connection) {
  const std::scoped_lock lock(mutex_);
  entries_.push_front({shard, std::move(connection), metastore::Clock::now()});
}

std::optional<metastore::Connection> IdleConnections::take(ShardId shard) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(entries_, shard, &Entry::shard);
  if (found == entries_.end()) return std::nullopt;
  metastore::Connection connection = std::move(found->connection);
  entries_.erase(found);
  return connection;
}

void IdleConnections::prune() {
  constexpr std::chrono::seconds kLongestIdle{3};
  const auto limit = metastore::Clock::now() - kLongestIdle;
  const std::scoped_lock lock(mutex_);
  entries_.remove_if([limit](const Entry& entry) { return entry.since < limit; });
}

}  // namespace shoal::mirror
