#include "jobs/range_watch.h"

#include <algorithm>
#include <map>

#include "jobs/attached.h"

namespace shoal::jobs {
namespace {

constexpr metastore::Duration kShortestRest{1000};
// The shards spend at most a fiftieth of their time being measured.
constexpr int kRestPerWork = 50;
constexpr metastore::Duration kLongestRest = std::chrono::minutes(10);

}  // namespace

RangeWatch::RangeWatch(metastore::Membership& membership)
    : membership_(membership),
      worker_("measure ranges", kShortestRest,
              [this](const std::stop_token& stop) { watch(stop); }) {}

void RangeWatch::watch(const std::stop_token& stop) {
  const catalog::Snapshot catalog = membership_.snapshot();
  if (!catalog->has_range_limits) return;
  std::map<ShardId, metastore::Connection> shards;
  const auto on = [&](ShardId id) -> metastore::Connection& {
    if (!shards.contains(id))
      shards.emplace(id, attached(membership_, catalog->shards.at(id), stop));
    return shards.at(id);
  };
  if (!on(kHomeShard).holds("SELECT shoal.take_range_watch()")) return;

  metastore::Duration work{0};
  for (const Row& watched : on(kHomeShard).query("SELECT w FROM shoal.watched_keyspace w")) {
    std::string measures = "{}";
    for (const ShardId id : catalog->all_shards()) {
      metastore::Connection& shard = on(id);
      const auto start = metastore::Clock::now();
      measures = shard.value("SELECT $2 || shoal.measure_ranges($1)", {*watched[0], measures});
      work =
          std::max(work, std::chrono::ceil<metastore::Duration>(metastore::Clock::now() - start));
    }
    if (!on(kHomeShard)
             .value("SELECT shoal.resize_ranges($1, $2)", {*watched[0], measures})
             .empty())
      return;
  }
  // The lock is kept, so that other routers rest too.
  std::erase_if(shards, [](const auto& shard) { return shard.first != kHomeShard; });
  on(kHomeShard).await_notification(std::min(kRestPerWork * work, kLongestRest));
}

}  // namespace shoal::jobs
