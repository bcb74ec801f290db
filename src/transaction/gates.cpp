#include "transaction/gates.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace shoal::transaction {
namespace {

constexpr std::string_view kLockGate = "LOCK shoal.gate IN ACCESS SHARE MODE";

placement::WaveList unswitched_waves(const catalog::Catalog& catalog) {
  placement::WaveList waves;
  for (const placement::Keyspace& keyspace : catalog.keyspaces) {
    if (!keyspace.waves) continue;
    for (const placement::Wave& wave : keyspace.waves->all()) {
      if (!wave.has_switched) waves.push_back(&wave);
    }
  }
  return waves;
}

using WaveIds = std::set<std::int64_t>;

std::map<ShardId, WaveIds> ids_by_source(const placement::WaveList& waves) {
  std::map<ShardId, WaveIds> by_source;
  for (const placement::Wave* wave : waves) by_source[wave->source].insert(wave->id);
  return by_source;
}

std::string array_of_waves(const WaveIds& waves) {
  return fmt::format("{{{}}}", fmt::join(waves, ","));
}

void ask_source(const Participant& source, const WaveIds& waves) {
  source.connection->send_call("SELECT shoal.enter($1)", {array_of_waves(waves)});
}

Task<> hear_sources(const Group& sources, const placement::WaveList& waves) {
  std::set<std::int64_t> switched;
  for (const Participant* source : sources) {
    for (const Row& row : co_await source->connection->own_rows())
      switched.insert(std::stoll(*row.at(0)));
  }
  for (const placement::Wave* wave : waves) {
    if (switched.contains(wave->id)) wave->has_switched = true;
  }
}

}  // namespace

Task<> enter_waves(Participants& participants, placement::WaveList waves) {
  auto by_source = ids_by_source(waves);
  participants.pins_epoch = true;
  Group sources;
  for (auto& [shard, ids] : by_source) {
    sources.push_back(co_await participants.join(shard));
    if (participants.holds_all_waves) ids.clear();
  }
  for (const Participant* source : sources)
    ask_source(*source, by_source[source->connection->shard()]);
  co_await hear_sources(sources, waves);
}

Task<> keep_waves(Participants& participants, placement::WaveList waves) {
  for (const auto& [shard, ids] : ids_by_source(waves)) {
    Participant& source = *co_await participants.join(shard);
    source.kept_waves = array_of_waves(ids);
    co_await source.connection->query("SELECT shoal.keep_waves($1)", {source.kept_waves});
  }
  co_await enter_waves(participants, std::move(waves));
}

Task<> let_waves_go(Participant& source) {
  if (source.connection->broken()) co_return;
  const auto failure = co_await failure_of(
      source.connection->query("SELECT shoal.let_waves_go($1)", {source.kept_waves}));
  if (!failure) source.kept_waves.clear();
}

Task<> lock_all_waves(Participants& participants, catalog::Snapshot catalog) {
  if (!catalog->has_gates || participants.holds_all_waves) co_return;
  ShardSet sources;
  for (const placement::Wave* wave : unswitched_waves(*catalog)) add_shard(sources, wave->source);
  co_await run_on(co_await participants.join_all(std::move(sources)), kLockGate);
  participants.holds_all_waves = participants.pins_epoch = true;
}

Task<> lock_all_waves_before_savepoint(Participants& participants) {
  co_await lock_all_waves(participants, participants.catalog());
  auto& journal = participants.journal;
  if (participants.holds_all_waves && std::ranges::find(journal, kLockGate) == journal.end())
    journal.emplace_back(kLockGate);
}

Task<> enter_all_waves(Participants& participants, catalog::Snapshot catalog) {
  if (participants.knows_waves_of == catalog) co_return;
  co_await lock_all_waves(participants, catalog);
  co_await enter_waves(participants, unswitched_waves(*catalog));
  participants.knows_waves_of = std::move(catalog);
}

}  // namespace shoal::transaction
