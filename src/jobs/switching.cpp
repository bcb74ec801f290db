#include "jobs/switching.h"

#include <atomic>
#include <list>

#include "jobs/change.h"
#include "jobs/patience.h"

namespace shoal::jobs {
namespace {

using namespace std::chrono_literals;

struct PendingWave {
  std::string id;
  std::int64_t mirror;
  ShardId source, target;
};

// Waits until the target has all that the source has committed, and the reverse: a row whose key
// changes passes through a shard that does not own it. Those commits must also have ended on their
// other shards, as readers of the target will no longer compare these with the source.
bool catch_up(Shards& shards, Mirrors& mirrors, const PendingWave& wave,
              metastore::Duration limit) {
  std::vector<std::function<bool()>> waits;
  for (const ShardId from : {wave.source, wave.target})
    waits.emplace_back([&way = mirrors.get(wave.mirror, from), limit] { return way.drain(limit); });
  for (const ShardId other : shards.all()) {
    if (other == wave.source) continue;
    waits.emplace_back([&shard = shards[other], limit] {
      return shard.holds("SELECT shoal.outlast_prepared($1)", {std::to_string(limit.count())});
    });
  }
  std::atomic<bool> is_in_time = true;
  together(waits, [&](const auto& wait) {
    if (!wait()) is_in_time = false;
  });
  return is_in_time;
}

// The keys wait from `close_gate` to the commit on their source, which releases its locks. By then
// every other shard has the new map.
bool try_switch(Shards& shards, Mirrors& mirrors, const PendingWave& wave,
                const Patience& patience) {
  try {
    lock_cluster(shards, patience.setting());
    shards.crew().membership().refresh();
    shards.begin(shards.all());
    shards.on_each(shards.all(), [&](Connection& shard, ShardId) {
      shard.query("SELECT shoal.switch_wave($1)", {wave.id});
    });
    if (catch_up(shards, mirrors, wave, 500ms)) {
      shards[wave.source].query("SELECT shoal.close_gate($1, $2)", {wave.id, patience.setting()});
      if (catch_up(shards, mirrors, wave, patience.limit())) {
        shards.commit(wave.target, wave.source);
        return true;
      }
    }
  } catch (const Error& error) {
    if (!Patience::ran_out(error)) throw;
  }
  shards.roll_back();
  return false;
}

}  // namespace

void switch_waves(Shards& shards, Mirrors& mirrors, const std::string& job, Meter& meter) {
  std::list<PendingWave> waves;
  for (const Row& row : shards.home().query("SELECT id, mirror, source, target FROM shoal.move "
                                            "WHERE job = $1 AND NOT is_switched ORDER BY id",
                                            {job})) {
    waves.push_back({*row[0], std::stoll(*row[1]), shard_in(row[2]), shard_in(row[3])});
  }
  for (Patience patience; !waves.empty(); waves.pop_front()) {
    meter.pass(0, shards.crew());
    const PendingWave& wave = waves.front();
    if (shards[wave.source].holds("SELECT shoal.is_held_up($1)", {wave.id})) {
      shards.crew().pause(50ms);
    } else if (try_switch(shards, mirrors, wave, patience)) {
      patience.ease();
      continue;
    } else {
      patience.miss(shards.crew());
    }
    waves.push_back(wave);
  }
}

}  // namespace shoal::jobs
