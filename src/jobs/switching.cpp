#include "jobs/switching.h"

#include <array>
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

// Both ways: a row whose key changes passes through a shard that does not own it.
bool drain_wave(Mirrors& mirrors, const PendingWave& wave, metastore::Duration limit) {
  const std::array ways{&mirrors.get(wave.mirror, wave.source),
                        &mirrors.get(wave.mirror, wave.target)};
  std::atomic<bool> is_drained = true;
  together(ways, [&](Mirror* mirror) {
    if (!mirror->drain(limit)) is_drained = false;
  });
  return is_drained;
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
    if (drain_wave(mirrors, wave, 500ms)) {
      shards[wave.source].query("SELECT shoal.close_gate($1, $2)", {wave.id, patience.setting()});
      if (drain_wave(mirrors, wave, patience.limit())) {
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
