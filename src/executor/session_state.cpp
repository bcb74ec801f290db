// Settings, cursors, LISTEN, and the statements that drop them.

#include <algorithm>

#include "executor/actions.h"
#include "executor/enlist.h"
#include "sql/lexer.h"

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

// FETCH or MOVE on a portal that Bind made, which has another name on its shard.
Task<Outcome> use_portal(Context& context, Portal& portal, const Portal& target) {
  sql::Lexer lexer(portal.text());
  const sql::Token verb = lexer.next();
  sql::Token name;
  for (auto token = verb; token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (!token.is(';')) name = token;
  }
  if (target.open_on.size() != 1 || !portal.simple || !(verb.is("move") || verb.is("fetch"))) {
    throw unsupported("cannot use this portal as a cursor", "Read its rows with Execute messages.");
  }
  Participant& member = *(co_await enlist(context, portal, target.open_on)).front();
  member.connection->send_query(std::string(portal.text().substr(0, name.begin)) + " " +
                                target.name_on_shards);
  co_return co_await relay_answer(context, portal, member);
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::Set& set) {
  auto& transaction = context.transaction;
  auto& participants = context.participants();
  context.client.describe();
  participants.will_define(set.names);
  if (!set.local) transaction.settings().will_change();
  Participant& origin = *co_await participants.join(participants.anchor());
  origin.pinned_for_good |= std::ranges::count(set.names, "seed") != 0;  // No query shows it.
  origin.connection->send_query(portal.text());
  auto outcome = co_await relay_answer(context, portal, origin);
  co_await participants.run_everywhere(std::string(portal.text()), &origin);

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
  context.statements.remove_named();
  context.statements.cursors.clear();
  co_return Outcome{"DISCARD ALL"};
}

Task<Outcome> run(Context& context, Portal& portal, const planner::DeclareCursor& declare) {
  auto shards = declare.route->shards(portal.bind.values);
  if (declare.is_obstructed(shards)) throw Error(*declare.obstacle);
  if (shards.empty()) shards.push_back(context.participants().anchor());
  auto& cursors = context.statements.cursors;
  // Only the shard that has a cursor of this name can say whether it is still open.
  if (const auto old = cursors.find(declare.name);
      old != cursors.end() && old->second != shards.front()) {
    Participant& holder = *co_await context.participants().join(old->second);
    if (!(co_await holder.connection->query("SELECT FROM pg_catalog.pg_cursors WHERE name = $1",
                                            {declare.name}))
             .empty()) {
      throw Error("42P03", "cursor \"" + declare.name + "\" already exists");
    }
  }
  auto outcome = co_await run_on_shards(context, portal, shards);
  cursors[declare.name] = shards.front();
  co_return outcome;
}

Task<Outcome> run(Context& context, Portal& portal, const planner::UseCursor& use) {
  if (const auto bound = context.portals.find(use.name);
      bound != context.portals.end() && bound->second.statement &&
      bound->second.transaction == context.transaction.serial()) {
    co_return co_await use_portal(context, portal, bound->second);
  }
  portal.named_statement = false;  // Its columns are the cursor's, whichever that now is.
  auto outcome =
      co_await run_on_shards(context, portal, {context.statements.shard_of_cursor(use.name)});
  if (outcome.tag == "CLOSE CURSOR") context.statements.cursors.erase(use.name);
  co_return outcome;
}

// A trigger on any shard may notify.
Task<Outcome> run(Context& context, Portal& portal, const planner::Listen&) {
  return run_utility(context, portal, portal.catalog().all_shards());
}

Task<Outcome> run(Context& context, Portal& portal, const planner::Release&) {
  ShardSet shards;
  for (const auto& [shard, member] : context.participants().held()) shards.push_back(shard);
  auto outcome = co_await run_utility(context, portal, std::move(shards));
  if (outcome.tag == "DISCARD SEQUENCES") context.participants().discard_sequences();
  co_return outcome;
}

}  // namespace shoal::executor
