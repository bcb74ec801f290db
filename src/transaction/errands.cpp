#include "transaction/errands.h"

#include <algorithm>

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
  std::vector<Parcel> stack;
  for (const Participant* member : participants.begun()) {
    if (member->connection->has_errands) stack.push_back({member->connection->shard()});
  }
  std::ranges::reverse(stack);
  while (!stack.empty()) {
    const Parcel parcel = std::move(stack.back());
    stack.pop_back();
    Rows outgoing = co_await exchange_parcel(participants, parcel, notices);
    std::ranges::reverse(outgoing);
    for (Row& row : outgoing) {
      stack.push_back({static_cast<ShardId>(std::stoul(*row.at(0))), std::move(*row.at(1))});
    }
  }
}

}  // namespace shoal::transaction
