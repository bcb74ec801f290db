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

// A connection that the transaction uses has to wait for its end.
bool Listening::can_mend(ShardId shard) const {
  if (channels_on(shard) == channels_on(kHomeShard)) return false;
  const auto found = participants_.held().find(shard);
  return found == participants_.held().end() || !found->second.active;
}

// 0 if the session does not listen.
std::size_t Listening::shards_in_step() const {
  if (channels_on(kHomeShard).empty()) return 0;
  const std::size_t all = account_.cluster().catalog()->shards.size();
  ShardId shard = 1;
  while (shard < all && channels_on(shard) == channels_on(kHomeShard)) ++shard;
  return shard;
}

bool Listening::differs() const {
  if (reported_ == 0 && channels_on(kHomeShard).empty()) return false;
  const ShardSet shards = account_.cluster().catalog()->all_shards();
  return reported_ != shards_in_step() ||
         std::ranges::any_of(shards, [this](ShardId shard) { return can_mend(shard); });
}

Task<> Listening::mend(ShardId shard) {
  auto& held = participants_.held();
  if (!held.contains(shard)) {
    const catalog::Snapshot catalog = account_.cluster().catalog();
    auto lease =
        co_await account_.borrow(borrower_, catalog->shards.at(shard), {participants_.profile});
    held.emplace(shard, Participant{std::move(lease)});
  }
  Participant& member = held.at(shard);
  member.pinned = true;
  const Group group{&member};
  co_await run_on(group, fmt::format(kListenToOnly, channels_on(kHomeShard)));
  member.pinned = (co_await find_held_state(*member.connection)).any;
  if (!member.pinned && !member.pinned_for_good) held.erase(shard);
}

Task<std::optional<Error>> Listening::catch_up() {
  for (const ShardId shard : account_.cluster().catalog()->all_shards()) {
    if (!can_mend(shard)) continue;
    if (auto failure = co_await failure_of(mend(shard))) {
      throw Error("08006", "could not listen on every shard").detail(failure->what()).fatal();
    }
  }
  const std::size_t shards = shards_in_step();
  if (shards == 0) {
    withdraw();
    co_return std::nullopt;
  }
  reported_ = shards;
  if (!signal_) signal_ = std::make_shared<net::Signal*>(&borrower_.signal);
  const auto wake = [&loop = borrower_.signal.loop(), weak = std::weak_ptr(signal_)] {
    loop.post([weak] {
      if (const auto signal = weak.lock()) (*signal)->notify();
    });
  };
  if (!account_.cluster().control().listeners.report(this, shards, wake)) co_return std::nullopt;
  co_return Error("01000", "may have missed notifications from a shard that was added meanwhile");
}

void Listening::withdraw() {
  if (std::exchange(reported_, 0) != 0) account_.cluster().control().listeners.remove(this);
}

}  // namespace shoal::transaction
