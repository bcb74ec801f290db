#include "transaction/errands.h"

#include <algorithm>
#include <deque>

namespace shoal::transaction {
namespace {

struct Parcel {
  ShardId shard;
  std::string contents;  // Empty to ask only for the shard's own errands.
};

Task<Rows> exchange_parcel(Participants& participants, const Parcel& parcel, std::string* notices) {
  Participant& member = *co_await participants.join(parcel.shard);
  backend::Connection& connection = *member.connection;
  member.may_have_written();
  connection.send_call(
      "SELECT * FROM shoal.exchange($1, $2, pg_catalog.current_setting('search_path'))",
      {participants.cluster().control().secret(), parcel.contents});
  try {
    Rows rows = (co_await connection.result(notices)).rows;
    connection.has_errands = false;
    co_return rows;
  } catch (Error& error) {
    // These are about Shoal's own SQL, and the context may show the secret.
    for (const char field : {'P', 'p', 'q', 'W'}) error.erase(field);
    throw;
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
  std::deque<Parcel> stack;
  for (const Participant* member : participants.begun()) {
    if (member->connection->has_errands) stack.push_back({member->connection->shard()});
  }
  std::ranges::reverse(stack);
  while (!stack.empty()) {
    const Parcel parcel = std::move(stack.back());
    stack.pop_back();
    Rows outgoing = co_await exchange_parcel(participants, parcel, notices);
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
