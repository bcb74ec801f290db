// Settings, LISTEN, and the statements that drop a session's state.

#include <algorithm>

#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/shared_snapshots.h"

namespace shoal::executor {
namespace {

using transaction::Group;
using transaction::Participant;
using Block = transaction::Transaction::Block;

// The first shard's answer stands for all.
Task<Outcome> run_utility(Context& context, Portal& portal, ShardSet shards) {
  context.client.describe();
  Group others = co_await enlist(context, portal, std::move(shards));
  for (const Participant* member : others) member->connection->send_query(portal.text());
  Participant& first = *others.front();
  others.erase(others.begin());
  auto outcome = co_await relay_answer(context, portal, first);
  if (auto failure = co_await await_answers(others)) throw std::move(*failure);
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, first);
  co_return outcome;
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::Set& set) {
  auto& transaction = context.transaction;
  auto& participants = context.participants();
  context.client.describe();
  if (std::ranges::count(set.names, "TRANSACTION SNAPSHOT") != 0)
    co_return co_await import_snapshots(context, portal);
  participants.will_define(set.names);
  if (!set.local) transaction.settings().will_change();
  Participant& origin = *co_await participants.join(participants.anchor());
  origin.pinned_for_good |= std::ranges::count(set.names, "seed") != 0;  // No query shows it.
  origin.connection->send_query(portal.text());
  auto outcome = co_await relay_answer(context, portal, origin);
  co_await participants.run_everywhere(std::string(portal.text()), &origin);
  if (!set.further_sql.empty()) co_await participants.run_everywhere(set.further_sql);

  const auto is_mode = [](const std::string& name) { return name.starts_with("transaction_"); };
  if (origin.begun && std::ranges::any_of(set.names, is_mode))
    co_await transaction.read_modes(origin);
  if (set.local && !origin.begun) co_return outcome;
  if (set.to_default) {
    co_await transaction.settings().after_reset(set.names, set.local);
  } else {
    co_await transaction.settings().after_set(origin, set.names, set.local);
  }
  co_return outcome;
}

Task<Outcome> run(Context& context, Portal&, const planner::DiscardAll&) {
  context.client.describe();
  if (context.transaction.block() != Block::none) {
    throw Error("25001", "DISCARD ALL cannot run inside a transaction block");
  }
  co_await context.transaction.discard_all();
  context.drawn_ids.clear();
  context.statements.remove_named();
  context.statements.cursors.clear();
  co_return Outcome{"DISCARD ALL"};
}

// A trigger on any shard may notify.
Task<Outcome> run(Context& context, Portal& portal, const planner::Listen&) {
  return run_utility(context, portal, portal.catalog().all_shards());
}

Task<Outcome> run(Context& context, Portal& portal, const planner::Release&) {
  ShardSet shards;
  for (const auto& [shard, member] : context.participants().held()) shards.push_back(shard);
  auto outcome = co_await run_utility(context, portal, std::move(shards));
  if (outcome.tag == "DISCARD SEQUENCES") {
    context.participants().discard_sequences();
    context.drawn_ids.clear();
  }
  if (outcome.tag == "CLOSE CURSOR ALL") {
    context.statements.cursors.clear();
    context.drop_portals_since(0);
  }
  co_return outcome;
}

}  // namespace shoal::executor
