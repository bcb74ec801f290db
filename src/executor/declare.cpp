// DECLARE. A cursor over several shards is a chain of their cursors, a merge of their portals, or
// a cursor on the home shard over the gathered rows.

#include <fmt/core.h>

#include "executor/across.h"
#include "executor/actions.h"
#include "executor/cursor_stream.h"
#include "executor/enlist.h"
#include "executor/inner_query.h"
#include "executor/moving_rows.h"
#include "executor/residency.h"

namespace shoal::executor {
namespace {

using planner::DeclareCursor;
using transaction::Participant;

// Keeps a streaming cursor's name on the home shard, and its place in pg_cursors.
constexpr std::string_view kStandIn =
    "SELECT * FROM shoal.fail('0A000', 'cannot read a cursor across shards from a function', "
    "'Use FETCH, or declare the cursor WITH HOLD in a transaction block.')";

// The shard that gets the DECLARE, `checker`, looks at its own cursors. Only a shard can say that a
// function has opened or closed one.
Task<> check_name(Context& context, const std::string& name, std::optional<ShardId> checker) {
  const Cursor* old = context.statements.cursors.find(name);
  bool taken = context.find_portal(name) != nullptr || (old != nullptr && old->stream);
  const ShardId holder = context.statements.cursors.shard_of(name);
  if (!taken && (!checker || (old != nullptr && holder != checker))) {
    Participant& member = *co_await context.participants().join(holder);
    taken = !(co_await member.connection->query("SELECT FROM pg_catalog.pg_cursors WHERE name = $1",
                                                {name}))
                 .empty();
  }
  if (taken) throw Error("42P03", "cursor \"" + name + "\" already exists");
}

// Runs the client's DECLARE for another query.
Task<> declare_at_home(Context& context, const Portal& portal, const DeclareCursor& declare,
                       std::string_view query, std::span<const Oid> types = {},
                       Values values = {}) {
  Participant& home = *(co_await enlist(context, portal, {kHomeShard})).front();
  if (!values.empty()) forbid_spills(context, portal, home, /*stays_open=*/true);
  const std::string sql = fmt::format("{} {}", portal.text().substr(0, declare.query.begin), query);
  send_request(*home.connection, portal.catalog(), {{sql, types}, values}, context.client);
  try {
    co_await relay_answer(context, portal, home);
  } catch (Error& error) {
    error.erase('P');  // It counts in a text that the client did not send.
    throw;
  }
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, home);
}

Task<Cursor> declare_across(Context& context, const Portal& portal, const DeclareCursor& declare,
                            ShardSet shards) {
  co_await context.statements.describe(*portal.statement);
  context.client.describe();
  const auto query = std::make_shared<Portal>();
  co_await bind_inner_query(context, portal, declare.query, *query);
  if (portal.alone && !declare.hold) {
    throw Error("25P01", "DECLARE CURSOR can only be used in transaction blocks");
  }
  // A shard that has a held cursor cannot prepare, and a block may yet write on several.
  const bool chains = !declare.is_obstructed(shards) && (!declare.hold || portal.alone);
  co_await check_name(context, declare.name,
                      chains && declare.hold ? std::nullopt : std::optional(kHomeShard));
  Cursor cursor{chains && declare.hold ? shards.front() : kHomeShard, declare.hold, declare.binary,
                query->statement->description};
  if (chains) {
    cursor.stream = co_await declare_chain(context, portal, declare, std::move(shards));
  } else if (!declare.hold && !declare.scroll) {
    cursor.stream = co_await declare_merge(context, query, declare.no_scroll);
  }
  if (!cursor.stream) {
    const Gathered gathered = co_await gather_rows(context, *query);
    co_await declare_at_home(context, portal, declare, gathered.survey->finish_sql,
                             gathered.parameters.types(), gathered.parameters.values());
  } else if (!declare.hold) {
    co_await declare_at_home(context, portal, declare, kStandIn);
  }
  co_return cursor;
}

Task<Cursor> declare_locking(Context& context, const Portal& portal, const DeclareCursor& declare,
                             ShardSet shards) {
  MoveWatch watch(context, portal, declare);
  for (const ShardId shard : shards) co_await watch.add(shard);
  Cursor cursor = co_await declare_across(context, portal, declare, std::move(shards));
  if (co_await watch.may_have_missed_rows()) co_await watch.wait_to_repeat(false);
  if (cursor.stream) cursor.passages = watch.passages();
  co_return cursor;
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const DeclareCursor& declare) {
  context.statements.cursors.require_room();
  ShardSet shards = declare.route->shards(portal.bind.values);
  if (shards.empty()) shards.push_back(context.participants().anchor());
  Cursor cursor{shards.front(), declare.hold};
  if (shards.size() > 1 && !declare.locked_tables.empty()) {
    cursor = co_await declare_locking(context, portal, declare, std::move(shards));
  } else if (shards.size() > 1) {
    cursor = co_await declare_across(context, portal, declare, std::move(shards));
  } else {
    co_await check_name(context, declare.name, cursor.shard);
    co_await run_on_shards(context, portal, std::move(shards));
  }
  context.statements.cursors.add(declare.name, std::move(cursor));
  co_return Outcome{"DECLARE CURSOR"};
}

}  // namespace shoal::executor
