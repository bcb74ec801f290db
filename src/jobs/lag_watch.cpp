#include "jobs/lag_watch.h"

namespace shoal::jobs {
namespace {

constexpr metastore::Duration kLagInterval{500};

}  // namespace

LagWatch::LagWatch(Crew crew)
    : crew_(std::move(crew)),
      worker_("measure the jobs' lag", kLagInterval,
              [this](const std::stop_token& stop) { measure(stop); }) {}

void LagWatch::measure(const std::stop_token& stop) {
  // Those that are not used again are closed, and all are after an error.
  std::map<ShardId, Connection> earlier = std::exchange(connections_, {}), used;
  const auto on = [&](ShardId shard) -> Connection& {
    used.insert(earlier.extract(shard));
    if (!used.contains(shard)) used.emplace(shard, crew_.until(stop).connect(shard));
    return used.at(shard);
  };
  std::map<std::string, std::int64_t> lags;
  for (const Row& row :
       on(kHomeShard)
           .query(
               "SELECT DISTINCT job, mirror, unnest(ARRAY[source, target]) FROM shoal.live_move")) {
    lags[*row[0]] +=
        std::stoll(on(shard_in(row[2])).value("SELECT shoal.mirror_lag($1)", {*row[1]}));
  }
  for (const auto& [job, lag] : lags)
    on(kHomeShard).query("SELECT shoal.note_lag($1, $2)", {job, std::to_string(lag)});
  connections_ = std::move(used);
}

}  // namespace shoal::jobs
