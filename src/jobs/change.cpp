#include "jobs/change.h"

#include <fmt/format.h>

#include <deque>

#include "jobs/patience.h"

namespace shoal::jobs {
namespace {

using namespace std::chrono_literals;

void wait_until(const Crew& crew, const std::function<bool()>& is_done) {
  for (auto pause = 1ms; !is_done(); pause = std::min(pause + 1ms, 100ms)) crew.pause(pause);
}

void with_patience(Shards& shards, const std::function<void(const std::string&)>& attempt) {
  for (Patience patience;; patience.miss(shards.crew())) {
    try {
      return attempt(patience.setting());
    } catch (const Error& error) {
      if (!Patience::ran_out(error)) throw;
    }
    shards.roll_back();
  }
}

void carry_errands(Shards& shards, const ShardSet& senders) {
  std::deque<std::pair<ShardId, std::string>> stack;
  for (const ShardId shard : senders) stack.emplace_front(shard, "");
  while (!stack.empty()) {
    const auto [shard, parcel] = std::move(stack.back());
    stack.pop_back();
    shards.begin({shard});
    Rows outgoing = shards[shard].query("SELECT * FROM shoal.exchange($1, $2, 'pg_catalog', 0)",
                                        {shards.secret(), parcel});
    for (auto row = outgoing.rbegin(); row != outgoing.rend(); ++row) {
      const int to = std::stoi(*row->at(0));
      if (to >= 0) {
        stack.emplace_back(to, std::move(*row->at(1)));
      } else {  // See shoal.afterwards.
        stack.emplace_front(-1 - to, std::move(*row->at(1)));
      }
    }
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

void await_routers(Shards& shards) {
  Connection& home = shards.home();
  wait_until(shards.crew(), [&] {
    return home.holds("SELECT NOT EXISTS (SELECT FROM shoal.lagging_router WHERE is_live)");
  });
  // A silent router is cut off, and learns as it comes back that its statements are out of date.
  const Rows silent = home.query("SELECT id FROM shoal.lagging_router");
  const std::string epoch = home.value("SELECT epoch FROM shoal.move_state");
  shards.on_each(shards.all(), [&](Connection& shard, ShardId) {
    shard.query("UPDATE shoal.fence SET oldest_epoch = $1 WHERE oldest_epoch < $1", {epoch});
  });
  for (const Row& router : silent) shards.crew().membership().evict(*router[0]);
}

// Their routers may have gone.
void await_prepared(const Crew& crew, Connection& shard) {
  const std::string gids = shard.value("SELECT ARRAY(SELECT gid FROM shoal.prepared)");
  wait_until(crew, [&] {
    return shard.holds("SELECT NOT EXISTS (SELECT FROM shoal.prepared WHERE gid = ANY ($1))",
                       {gids});
  });
}

void mend_triggers(Shards& shards, ShardId id) {
  Connection& shard = shards[id];
  for (const Row& table : shard.query("SELECT shoal.tables_to_mend()")) {
    with_patience(shards, [&](const std::string& lock_timeout) {
      shards.begin({id});
      shard.query("SELECT shoal.mend_triggers($1, $2)", {*table[0], lock_timeout});
      shards.commit(id);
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
  with_patience(shards, [&](const std::string& lock_timeout) {
    lock_cluster(shards, lock_timeout);
    shards.crew().membership().refresh();  // A shard may have joined.
    step(shards.home());
    changes_map = shards.home().holds("SELECT shoal.changed_placements() OR shoal.changed_moves()");
    if (changes_map) install_map(shards, lock_timeout);
    copy_reference_changes(shards);
    carry_errands(shards, changes_map ? shards.all() : ShardSet{kHomeShard});
    shards.commit();
  });
  if (changes_map) settle(shards);
}

void settle(Shards& shards) {
  const auto await_all_prepared = [&] {
    shards.on_each(shards.all(),
                   [&](Connection& shard, ShardId) { await_prepared(shards.crew(), shard); });
  };
  await_all_prepared();  // An earlier runner's change may be among them.
  shards.home().run("NOTIFY shoal_catalog");
  shards.crew().membership().refresh();
  await_routers(shards);
  await_all_prepared();
  for (const ShardId shard : shards.all()) mend_triggers(shards, shard);
}

}  // namespace shoal::jobs
