#include "transaction/errands.h"

#include <algorithm>

#include "catalog/parcels.h"
#include "transaction/gates.h"

namespace shoal::transaction {
namespace {

using catalog::Parcel;
using catalog::Parcels;

constexpr backend::Statement kExchange{
    "SELECT * FROM shoal.exchange($1, $2, pg_catalog.current_setting('search_path'), $3)",
    {},
    backend::own_id(backend::OwnStatement::exchange)};
constexpr backend::Statement kExchangeRows{"SELECT * FROM shoal.exchange_rows($1, $2)"};

// `rest` are the arguments that follow the secret and the parcel.
template <class... Arguments>
Task<Rows> deliver(Participants& participants, const backend::Statement& call, const Parcel& parcel,
                   std::string* notices, const Arguments&... rest) {
  Participant& member = *co_await participants.join(parcel.shard);
  member.may_have_written();
  member.connection->queue_call(
      call, {participants.cluster().control().secret(), parcel.contents, rest...});
  member.connection->sync();
  co_return co_await member.connection->own_rows(notices);
}

// Rows that change shards go before any errand, which would otherwise find them nowhere.
Task<> carry_leaving_rows(Participants& participants, std::string* notices) {
  for (Participant* member : participants.begun()) {
    const Parcel request{member->connection->shard()};
    for (bool more = std::exchange(member->connection->has_leaving_rows, false); more;) {
      Rows outgoing = co_await deliver(participants, kExchangeRows, request, notices);
      more = false;
      for (Row& row : outgoing) {
        const Parcel parcel{static_cast<ShardId>(std::stoul(*row.at(0))), std::move(*row.at(1))};
        more = parcel.contents.empty();
        if (!more) co_await deliver(participants, kExchangeRows, parcel, notices);
      }
    }
  }
}

// Has the shards that have errands called on next, in their order.
Task<> collect_errands(Participants& participants, Parcels& parcels, std::string* notices) {
  co_await carry_leaving_rows(participants, notices);
  Group members = participants.begun();
  std::ranges::reverse(members);
  for (const Participant* member : members) {
    if (member->connection->has_errands) parcels.call_next_on(member->connection->shard());
  }
}

}  // namespace

bool has_errands(const Participants& participants) {
  return std::ranges::any_of(participants.held(), [](const auto& held) {
    return held.second.begun && held.second.connection->has_errands;
  });
}

Task<> carry_errands(Participants& participants, std::string* notices) {
  const std::string round = std::to_string(participants.cluster().unique_number());
  // Errands find their shards by the shards' own maps.
  if (const auto catalog = participants.catalog(); catalog->has_gates)
    co_await lock_all_waves(participants, catalog);
  Parcels parcels;
  co_await collect_errands(participants, parcels, notices);
  while (!parcels.empty()) {
    const Parcel parcel = parcels.take();
    Rows outgoing = co_await deliver(participants, kExchange, parcel, notices, round);
    backend::Connection& connection = *participants.held().at(parcel.shard).connection;
    connection.has_errands = false;
    parcels.add(std::move(outgoing));
    // An errand's cascade may have changed keys.
    if (connection.has_leaving_rows) co_await collect_errands(participants, parcels, notices);
  }
}

Task<> finish_deferred_errands(Participants& participants, std::string& notices) {
  for (;;) {
    Group deferring;
    for (Participant* member : participants.begun()) {
      if (!std::exchange(member->connection->defers_errands, false)) continue;
      member->connection->send_query("SET CONSTRAINTS ALL IMMEDIATE");
      deferring.push_back(member);
    }
    if (deferring.empty()) co_return;
    if (auto failure = co_await await_answers(deferring, &notices)) throw std::move(*failure);
    co_await carry_errands(participants, &notices);
  }
}

}  // namespace shoal::transaction
