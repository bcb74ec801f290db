#include "transaction/errands.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace shoal::transaction {
namespace {

constexpr std::string_view kExchangeRows = "SELECT * FROM shoal.exchange_rows($1, $2)";

struct Parcel {
  ShardId shard;
  std::string contents;  // Empty to ask only for the shard's own errands.
};

Task<Rows> exchange_parcel(Participants& participants, std::string_view sql, const Parcel& parcel,
                           std::string* notices) {
  Participant& member = *co_await participants.join(parcel.shard);
  backend::Connection& connection = *member.connection;
  member.may_have_written();
  connection.send_call(sql, {participants.cluster().control().secret(), parcel.contents});
  try {
    Rows rows = (co_await connection.result(notices)).rows;
    if (sql != kExchangeRows) connection.has_errands = false;
    co_return rows;
  } catch (Error& error) {
    // These are about Shoal's own SQL, and the context may show the secret.
    for (const char field : {'P', 'p', 'q', 'W'}) error.erase(field);
    throw;
  }
}

// Rows that change shards go before any errand, which would otherwise find them nowhere.
Task<> carry_leaving_rows(Participants& participants, std::string* notices) {
  for (Participant* member : participants.begun()) {
    const Parcel request{member->connection->shard()};
    for (bool more = std::exchange(member->connection->has_leaving_rows, false); more;) {
      Rows outgoing = co_await exchange_parcel(participants, kExchangeRows, request, notices);
      more = false;
      for (Row& row : outgoing) {
        const Parcel parcel{static_cast<ShardId>(std::stoul(*row.at(0))), std::move(*row.at(1))};
        more = parcel.contents.empty();
        if (!more) co_await exchange_parcel(participants, kExchangeRows, parcel, notices);
      }
    }
  }
}

// Has the shards that have errands called on next, in their order.
Task<> collect_errands(Participants& participants, std::deque<Parcel>& stack,
                       std::string* notices) {
  co_await carry_leaving_rows(participants, notices);
  Group members = participants.begun();
  std::ranges::reverse(members);
  for (const Participant* member : members) {
    if (member->connection->has_errands) stack.push_back({member->connection->shard()});
  }
}

}  // namespace

bool has_errands(const Participants& participants) {
  return std::ranges::any_of(participants.held(), [](const auto& held) {
    return held.second.begun && held.second.connection->has_errands;
  });
}

// Depth first, so that few parcels wait in the router.
Task<> carry_errands(Participants& participants, std::string* notices) {
  const std::string sql = fmt::format(
      "SELECT * FROM shoal.exchange($1, $2, pg_catalog.current_setting('search_path'), {})",
      participants.cluster().unique_number());
  std::deque<Parcel> stack;
  co_await collect_errands(participants, stack, notices);
  while (!stack.empty()) {
    const Parcel parcel = std::move(stack.back());
    stack.pop_back();
    Rows outgoing = co_await exchange_parcel(participants, sql, parcel, notices);
    std::vector<Parcel> next;
    for (Row& row : outgoing) {
      const int shard = std::stoi(*row.at(0));
      if (shard >= 0) {
        next.push_back({static_cast<ShardId>(shard), std::move(*row.at(1))});
      } else {  // See shoal.afterwards.
        stack.push_front({static_cast<ShardId>(-1 - shard), std::move(*row.at(1))});
      }
    }
    stack.insert(stack.end(), std::move_iterator(next.rbegin()), std::move_iterator(next.rend()));
    // An errand's cascade may have changed keys.
    if (participants.held().at(parcel.shard).connection->has_leaving_rows)
      co_await collect_errands(participants, stack, notices);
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
