#include "jobs/change.h"

#include <fmt/format.h>

#include "catalog/parcels.h"
#include "jobs/patience.h"

namespace shoal::jobs {
namespace {

using namespace std::chrono_literals;

void with_patience(
    const Crew& crew, const std::function<void(const std::string&)>& attempt,
    const std::function<void()>& undo = [] {}) {
  for (Patience patience;; patience.miss(crew)) {
    try {
      return attempt(patience.setting());
    } catch (const Error& error) {
      if (!Patience::ran_out(error)) throw;
    }
    undo();
  }
}

void carry_errands(Shards& shards, const ShardSet& senders) {
  catalog::Parcels parcels;
  for (auto shard = senders.rbegin(); shard != senders.rend(); ++shard)
    parcels.call_next_on(*shard);
  while (!parcels.empty()) {
    const auto [shard, contents] = parcels.take();
    shards.begin({shard});
    parcels.add(shards[shard].query("SELECT * FROM shoal.exchange($1, $2, 'pg_catalog', 0)",
                                    {shards.secret(), contents}));
  }
}

void copy_reference_changes(Shards& shards) {
  constexpr const char* kDrain =
      "SELECT shoal.drain_changes($1, version) FROM shoal.placement_state";
  ShardSet others = shards.all();
  others.erase(others.begin());
  for (std::string batch; !(batch = shards.home().value(kDrain, {shards.secret()})).empty();) {
    shards.begin(others);
    shards.on_each(others, [&](Connection& shard, ShardId) {
      shard.query("SELECT shoal.apply_changes($1, $2)", {shards.secret(), batch});
    });
  }
}

// Replacing a trigger keeps writers out until the commit. So where only moves have changed, that is
// left to `settle`, which takes one table at a time.
void install_map(Shards& shards, const std::string& lock_timeout) {
  Connection& home = shards.home();
  const std::string defers = home.value("SELECT NOT shoal.changed_placements()");
  const std::string map = home.value("SELECT shoal.export_map($1, true)", {shards.secret()});
  const ShardSet all = shards.all();
  shards.begin(all);
  std::vector<std::string> reports(all.back() + 1);
  shards.on_each(all, [&](Connection& shard, ShardId id) {
    shard.query(
        "SELECT set_config('lock_timeout', $1, true), "
        "set_config('shoal.defers_triggers', $2, true)",
        {lock_timeout, defers});
    reports[id] = shard.value("SELECT shoal.install_map($1, $2)", {shards.secret(), map});
  });
  for (const ShardId id : all) {
    if (reports[id].empty()) continue;
    home.query("SELECT shoal.record_report($1, $2, $3)",
               {shards.secret(), std::to_string(id), reports[id]});
  }
}

// Gives the routers that have not left the earlier epochs and are silent, as an array, if any.
std::string await_live_routers(Shards& shards) {
  for (auto pause = 1ms;; pause = std::min(pause + 1ms, 100ms)) {
    const Row lagging =
        shards.home()
            .query("SELECT bool_or(is_live), array_agg(id) FROM shoal.lagging_router")
            .at(0);
    if (lagging[0] != "t") return lagging[1].value_or("");
    shards.crew().pause(pause);
  }
}

// A silent router is cut off, and learns from the fence that its statements are out of date. It
// stays registered, and is cut off at every step, as it may be out of home's reach only.
void await_routers(Shards& shards) {
  await_live_routers(shards);
  const std::string epoch = shards.home().value("SELECT epoch FROM shoal.move_state");
  shards.on_each(shards.all(), [&](Connection& shard, ShardId) {
    shard.query("UPDATE shoal.fence SET oldest_epoch = $1 WHERE oldest_epoch < $1", {epoch});
  });
  const std::string silent =
      await_live_routers(shards);  // One may have come back before the fence.
  if (silent.empty()) return;
  shards.on_each(shards.all(), [&](Connection& shard, ShardId) {
    shard.query("SELECT shoal.cut_off($1)", {silent});
  });
}

// Their routers may have gone.
void await_prepared(Shards& shards) {
  shards.on_each(shards.all(), [](Connection& shard, ShardId) {
    for (bool have_ended = false; !have_ended;)
      have_ended = shard.holds("SELECT shoal.outlast_prepared(10000)");
  });
}

// Each table is one statement, so a runner that freezes keeps no writer out.
void mend_triggers(const Crew& crew, Connection& shard) {
  for (const Row& table : shard.query("SELECT shoal.tables_to_mend()")) {
    with_patience(crew, [&](const std::string& lock_timeout) {
      shard.query("SELECT shoal.mend_triggers($1, $2)", {*table[0], lock_timeout});
    });
  }
}

}  // namespace

void lock_cluster(Shards& shards, const std::string& lock_timeout) {
  shards.begin({kHomeShard});
  shards.home().run(fmt::format("SET LOCAL lock_timeout = {}; LOCK shoal.cluster IN EXCLUSIVE MODE",
                                lock_timeout));
}

void change_catalog(Shards& shards, const std::function<void(Connection&)>& step) {
  bool changes_map = false;
  const auto attempt = [&](const std::string& lock_timeout) {
    lock_cluster(shards, lock_timeout);
    shards.crew().membership().refresh();  // A shard may have joined.
    step(shards.home());
    changes_map = shards.home().holds("SELECT shoal.changed_placements() OR shoal.changed_moves()");
    if (changes_map) {
      shards.home().query("SELECT shoal.note_move_change()");  // `settle` goes by the epoch.
      install_map(shards, lock_timeout);
    }
    copy_reference_changes(shards);
    carry_errands(shards, changes_map ? shards.all() : ShardSet{kHomeShard});
    shards.commit();
  };
  with_patience(shards.crew(), attempt, [&] { shards.roll_back(); });
  if (changes_map) settle(shards);
}

void settle(Shards& shards) {
  await_prepared(shards);  // An earlier runner's change may be among them.
  shards.home().run("NOTIFY shoal_catalog");
  shards.crew().membership().refresh();
  await_routers(shards);
  await_prepared(shards);
  shards.on_each(shards.all(),
                 [&](Connection& shard, ShardId) { mend_triggers(shards.crew(), shard); });
}

}  // namespace shoal::jobs
