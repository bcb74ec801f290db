#include "jobs/mirrors.h"

#include <fmt/format.h>

#include <set>

#include "base/error.h"
#include "base/log.h"

namespace shoal::jobs {

Mirror& Mirrors::get(std::int64_t id, ShardId from) {
  return running_.try_emplace({id, from}, shards_.crew(), id, from).first->second;
}

void Mirrors::stop(std::int64_t id) {
  std::erase_if(running_, [id](const auto& entry) { return entry.first.first == id; });
}

void Mirrors::drop_unwanted() {
  std::set<std::int64_t> ids;
  for (const Row& row : shards_.home().query("SELECT DISTINCT mirror FROM shoal.live_move"))
    ids.insert(std::stoll(*row[0]));
  std::erase_if(running_, [&](const auto& entry) { return !ids.contains(entry.first.first); });
  const std::string wanted = fmt::format("{{{}}}", fmt::join(ids, ","));
  if (wanted == wanted_) return;
  together(shards_.all(),
           [&](ShardId shard) { drop_mirrors_except(shards_.crew(), shard, wanted); });
  wanted_ = wanted;
}

// A revert can do without a mirror, so one that fails is given up, unless a shard is just away.
void Mirrors::keep_running(const std::string& job, std::int64_t id, ShardId from) {
  try {
    const bool is_new = !running_.contains({id, from});
    Mirror& mirror = get(id, from);
    if (is_new && !mirror.is_intact()) throw Error("55000", "its replication slot has gone");
    if (is_new) mirror.follow();
    mirror.lag();
  } catch (const Error& error) {
    if (is_passing(error)) throw;
    log::warning(fmt::format("job {} no longer keeps its old rows current: {}", job, error.what()));
    shards_.home().query("UPDATE shoal.job SET is_mirrored = false WHERE id = $1", {job});
  }
}

void Mirrors::tend() {
  for (const Row& row : shards_.home().query(
           "SELECT DISTINCT job, mirror, unnest(ARRAY[source, target]) FROM shoal.live_move "
           "WHERE is_finished")) {
    keep_running(*row[0], std::stoll(*row[1]), shard_in(row[2]));
  }
  drop_unwanted();
  shards_.crew().idle()->prune();
}

}  // namespace shoal::jobs
