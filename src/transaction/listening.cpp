#include "transaction/listening.h"

#include <fmt/format.h>

#include "transaction/pins.h"

namespace shoal::transaction {
namespace {

constexpr std::string_view kListenToOnly = R"(DO $$ DECLARE channel pg_catalog.text; BEGIN
  UNLISTEN *;
  FOREACH channel IN ARRAY pg_catalog.string_to_array('{}', ',') LOOP
    EXECUTE pg_catalog.format('LISTEN %I', pg_catalog.convert_from(
      pg_catalog.decode(channel, 'hex'), pg_catalog.getdatabaseencoding()));
  END LOOP;
END $$)";

}  // namespace

const std::string& Listening::channels_on(ShardId shard) const {
  static const std::string none;
  const auto found = participants_.held().find(shard);
  return found == participants_.held().end() ? none : found->second.connection->channels;
}

bool Listening::is_in_step(ShardId shard) const {
  if (account_.cluster().catalog()->shards[shard].is_removed) return channels_on(shard).empty();
  return channels_on(shard) == channels_on(kHomeShard);
}

// A connection that the transaction uses has to wait for its end.
bool Listening::can_mend(ShardId shard) const {
  if (is_in_step(shard)) return false;
  const auto found = participants_.held().find(shard);
  return found == participants_.held().end() || !found->second.active;
}

// 0 if the session does not listen. While it is out of step, that of the home shard alone.
std::size_t Listening::roster_in_step() const {
  if (channels_on(kHomeShard).empty()) return 0;
  const catalog::Snapshot catalog = account_.cluster().catalog();
  const auto in_step = [this](const catalog::Shard& shard) { return is_in_step(shard.id); };
  return std::ranges::all_of(catalog->shards, in_step) ? catalog->roster() : 1;
}

bool Listening::differs() const {
  if (reported_ == 0 && channels_on(kHomeShard).empty()) return false;
  const catalog::Snapshot catalog = account_.cluster().catalog();
  return reported_ != roster_in_step() ||
         std::ranges::any_of(catalog->shards,
                             [this](const auto& shard) { return can_mend(shard.id); });
}

Task<> Listening::mend(ShardId shard) {
  auto& held = participants_.held();
  const catalog::Snapshot catalog = account_.cluster().catalog();
  if (!held.contains(shard)) {
    auto lease =
        co_await account_.borrow(borrower_, catalog->shards.at(shard), {participants_.profile});
    held.emplace(shard, Participant{std::move(lease)});
  }
  Participant& member = held.at(shard);
  member.pinned = true;
  const Group group{&member};
  const std::string wanted = catalog->shards[shard].is_removed ? "" : channels_on(kHomeShard);
  co_await run_on(group, fmt::format(kListenToOnly, wanted));
  member.pinned = (co_await find_held_state(*member.connection)).any;
  if (!member.pinned && !member.pinned_for_good) held.erase(shard);
}

Task<std::optional<Error>> Listening::catch_up() {
  for (ShardId shard = 0; shard < static_cast<ShardId>(account_.cluster().catalog()->shards.size());
       ++shard) {
    if (!can_mend(shard)) continue;
    if (auto failure = co_await failure_of(mend(shard))) {
      throw Error("08006", "could not listen on every shard").detail(failure->what()).fatal();
    }
  }
  const std::size_t roster = roster_in_step();
  if (roster == 0) {
    withdraw();
    co_return std::nullopt;
  }
  reported_ = roster;
  if (!signal_) signal_ = std::make_shared<net::Signal*>(&borrower_.signal);
  const auto wake = [&loop = borrower_.signal.loop(), weak = std::weak_ptr(signal_)] {
    loop.post([weak] {
      if (const auto signal = weak.lock()) (*signal)->notify();
    });
  };
  if (!account_.cluster().control().listeners.report(this, roster, wake)) co_return std::nullopt;
  co_return Error("01000", "may have missed notifications from a shard that was added meanwhile");
}

void Listening::withdraw() {
  if (std::exchange(reported_, 0) != 0) account_.cluster().control().listeners.remove(this);
}

}  // namespace shoal::transaction
