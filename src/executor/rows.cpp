// Statements that go to their shards unchanged.

#include "executor/across.h"
#include "executor/actions.h"
#include "executor/cut.h"
#include "executor/enlist.h"
#include "executor/fan_out.h"
#include "executor/large_text.h"
#include "executor/lookup.h"
#include "executor/merge.h"
#include "executor/moving_rows.h"
#include "executor/sharing.h"
#include "executor/spares.h"
#include "executor/supervision.h"
#include "executor/turns.h"
#include "sql/lexer.h"

namespace shoal::executor {
namespace {

using transaction::Group;
using transaction::Participant;

Request prepared_request(const Context& context, const Portal& portal) {
  const Planned& planned = *portal.statement;
  Request request = request_for(portal, context.client);
  request.statement = {planned.sql, planned.types, planned.id};
  request.values = portal.bind.values;
  return request;
}

Task<Outcome> read_shared(Context& context, Portal& portal, ShardId shard) {
  SharedReads::Read read{*portal.statement, shard, prepared_request(context, portal),
                         context.borrower, context.shared_answer};
  const auto hidden = hide_spares(context, portal, read.request);
  if (co_await context.shared_reads.run(context.account, context.transaction.profile(),
                                        context.participants().replicas, {&read, 1})) {
    co_return relay_shared(context, portal, shard, read.answer);
  }
  co_await context.participants().join(shard);  // Connecting is not the read's time.
  const auto start = net::Clock::now();
  auto outcome = co_await run_on_shards(context, portal, {shard});
  if (net::Clock::now() - start > context.shared_reads.stall_time(shard))
    ban_from_sharing(read.planned);
  co_return outcome;
}

Task<Outcome> concatenate_shared(Context& context, Portal& portal, ShardSet shards) {
  admit_fan_out(context);
  const auto answers =
      co_await read_shared_on(context, portal, shards, prepared_request(context, portal));
  if (!answers) co_return co_await run_on_shards(context, portal, std::move(shards));
  std::uint64_t rows = 0;
  for (std::size_t i = 0; i < shards.size(); ++i)
    rows += relay_shared(context, portal, shards[i], (*answers)[i]).rows;
  co_return Outcome{"SELECT " + std::to_string(rows)};
}

// As a simple query it fails, with an error that Bind would word otherwise.
bool lacks_parameters(const Context& context, const Portal& portal) {
  if (!portal.simple || portal.text().find('$') == std::string_view::npos) return false;
  sql::Lexer lexer(portal.text(),
                   context.transaction.profile()->get("standard_conforming_strings") != "off");
  for (auto token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (token.kind == sql::TokenKind::parameter) return true;
  }
  return false;
}

Task<Outcome> read_at_once(Context& context, const Portal& portal, const Group& group,
                           const Request& request) {
  std::vector<Relay> relays;
  for (const Participant* member : group) {
    send_bound(*member->connection, portal.catalog(), request);
    relays.emplace_back(context.client, portal.catalog(), member->connection->shard());
  }
  for (FanOut answers(group, portal.catalog()); answers.busy();) {
    if (const auto answer = answers.poll()) {
      relays[answer->member].take(answer->message);
      if (context.client.congested()) co_await context.client.drain();
    } else {
      co_await answers.more();
    }
  }
  std::uint64_t count = 0;
  for (const Relay& relay : relays) count += relay.outcome.rows;
  co_return Outcome{wire::with_count(relays.front().outcome.tag, count)};
}

void send_unchanged(Context& context, const Portal& portal, const Participant& member) {
  if (portal.statement->has_written && !portal.lifted_from.empty()) {
    send_request(*member.connection, portal.catalog(), prepared_request(context, portal),
                 context.client);
  } else {
    send_portal(*member.connection, portal, context.client);
  }
}

Task<Outcome> concatenate_several(Context& context, Portal& portal, const Group& group,
                                  std::string* hold) {
  const auto hold_of = [hold](std::size_t) { return hold; };
  // A write takes its snapshot only when it is executed.
  if (portal.plan().is_write || lacks_parameters(context, portal)) {
    const auto send = [&](std::size_t member) { send_unchanged(context, portal, *group[member]); };
    co_return co_await relay_in_turns(context, portal, group, portal.plan().is_write, send,
                                      hold_of);
  }
  const Request request = request_for(portal, context.client);
  co_await bind_at_one_cut(context, portal, group, request);
  if (!portal.plan().effects.writes)
    co_return co_await read_at_once(context, portal, group, request);
  const auto send = [&](std::size_t member) {
    send_bound(*group[member]->connection, portal.catalog(), request);
  };
  co_return co_await relay_in_turns(context, portal, group, false, send, hold_of);
}

Task<Outcome> concatenate(Context& context, Portal& portal, const Group& group, std::string* hold) {
  Outcome outcome;
  if (group.size() > 1) {
    outcome = co_await concatenate_several(context, portal, group, hold);
  } else {
    Participant& member = *group.front();
    send_unchanged(context, portal, member);
    const auto start = net::Clock::now();
    outcome = co_await relay_answer(context, portal, member, hold);
    if (portal.plan().is_write)
      member.longest_write = std::max(member.longest_write, net::Clock::now() - start);
  }
  Planned& planned = *portal.statement;
  planned.has_written = planned.is_plain_write && planned.cached;
  co_return outcome;
}

// Goes through the shards' portals in turn until the client has the rows that it asked for.
Task<Outcome> fetch(Context& context, Portal& portal) {
  auto request = request_for(portal, context.client);
  request.portal = portal.name_on_shards;
  std::uint64_t rows = 0;
  for (;;) {
    Participant& member = *co_await context.participants().join(portal.open_on.front());
    if (portal.max_rows != 0) request.max_rows = portal.max_rows - rows;
    send_execution(*member.connection, portal.catalog(), request);
    member.connection->sync();
    auto outcome = co_await relay_answer(context, portal, member);
    rows += outcome.rows;
    if (outcome.end == Outcome::End::suspended) co_return outcome;
    member.connection->send_close_portal(request.portal);
    portal.open_on.erase(portal.open_on.begin());
    if (!portal.open_on.empty()) continue;
    if (rows > outcome.rows) outcome.tag = wire::with_count(outcome.tag, rows);
    co_return outcome;
  }
}

// Binds on every shard now, since that is when a portal takes its snapshot.
Task<> open_portals(Context& context, Portal& portal, const Group& group, bool fetch_follows) {
  const bool awaits = group.size() > 1 || !fetch_follows;
  portal.name_on_shards = new_portal_name(context);
  auto request = request_for(portal, context.client);
  request.portal = portal.name_on_shards;
  co_await bind_at_one_cut(context, portal, group, request);
  for (const Participant* member : group) {
    portal.open_on.push_back(member->connection->shard());
    if (awaits) member->connection->sync();
  }
  if (!awaits) co_return;
  for (Participant* member : group) co_await relay_answer(context, portal, *member);
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::Routed& routed) {
  auto shards = routed.route->shards(portal.bind.values);
  if (portal.plan().uses_no_table) shards = {context.participants().home_or_stand_in()};
  if (shards.size() <= 1) return run_unchanged(context, portal, std::move(shards));
  if (routed.lookup) return look_up(context, portal, routed, std::move(shards));
  if (!routed.locked_tables.empty())
    return run_past_moves(context, portal, routed, std::move(shards));
  return run_routed(context, portal, routed, std::move(shards));
}

Task<Outcome> run_routed(Context& context, Portal& portal, const planner::Routed& routed,
                         ShardSet shards) {
  if (routed.is_obstructed(shards)) return run_across(context, portal);
  if (shards.size() > 1 && routed.adds_up) return add_up(context, portal, std::move(shards));
  return run_unchanged(context, portal, std::move(shards));
}

Task<Outcome> run_unchanged(Context& context, Portal& portal, ShardSet shards) {
  if (shards.size() <= 1 && may_share(context, portal)) {
    return read_shared(context, portal,
                       shards.empty() ? context.participants().home_or_stand_in() : shards.front());
  }
  if (shards.size() > 1 && portal.max_rows == 0 && may_share(context, portal))
    return concatenate_shared(context, portal, std::move(shards));
  return run_on_shards(context, portal, std::move(shards));
}

Task<Outcome> run_on_shards(Context& context, Portal& portal, ShardSet shards) {
  const bool may_suspend = portal.max_rows != 0 && portal.plan().returns_rows;
  const bool several = shards.size() > 1;
  const auto presence = shards.size() == 1 ? join_writers(context, portal) : nullptr;
  if (presence && presence->is_in_crowd()) {
    auto shared =
        co_await write_shared(context, portal, shards[0], prepared_request(context, portal));
    if (shared) co_return std::move(*shared);
  }
  if (may_suspend && several) context.transaction.open_implicit();
  const Group group = co_await enlist(context, portal, std::move(shards));
  if (is_large(portal.text())) co_await edit_ahead(context, group, portal.text());

  // A write runs to its end at the first Execute, however few rows the client takes.
  const bool holds_rows = may_suspend && several && portal.plan().effects.writes;
  Outcome outcome;
  if (holds_rows) {
    const auto max_rows = std::exchange(portal.max_rows, 0);
    portal.tag = (co_await concatenate(context, portal, group, &portal.held_rows)).tag;
    portal.max_rows = max_rows;
    outcome = co_await send_held_rows(context, portal);
  } else if (may_suspend && group.front()->begun) {
    co_await open_portals(context, portal, group, true);
    outcome = co_await fetch(context, portal);
  } else {
    outcome = co_await concatenate(context, portal, group, nullptr);
  }
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, *group.front());
  co_return outcome;
}

Task<> open_on_shards(Context& context, Portal& portal, ShardSet shards) {
  context.transaction.open_implicit();
  co_await open_portals(context, portal, co_await enlist(context, portal, std::move(shards)),
                        false);
  portal.state = Portal::State::suspended;
}

Task<Outcome> send_held_rows(Context& context, Portal& portal) {
  if (portal.held_rows.empty()) co_return Outcome{portal.tag};
  std::uint64_t sent = 0;
  auto rest = std::string_view(portal.held_rows).substr(portal.held_sent);
  while (!rest.empty()) {
    context.client.forward(wire::pop(rest).whole);
    if (context.client.congested()) co_await context.client.drain();
    if (++sent == portal.max_rows) break;
  }
  portal.held_sent = portal.held_rows.size() - rest.size();
  if (sent != 0 && sent == portal.max_rows) co_return Outcome{.end = Outcome::End::suspended};
  co_return Outcome{wire::with_count(portal.tag, sent)};
}

Task<Outcome> resume(Context& context, Portal& portal) {
  if (portal.state == Portal::State::done) {
    if (std::holds_alternative<planner::Empty>(portal.plan().action)) {
      co_return Outcome{.end = Outcome::End::empty};
    }
    if (portal.plan().returns_rows) co_return Outcome{wire::with_count(portal.tag, 0)};
    throw cannot_be_run(portal.bind.portal);
  }
  if (portal.open_on.size() > 1) supervise(context);
  Outcome outcome;
  if (portal.merger) {
    outcome = co_await portal.merger->send(context, portal);
  } else if (portal.open_on.empty()) {
    outcome = co_await send_held_rows(context, portal);
  } else {
    Participant& origin = *co_await context.participants().join(portal.open_on.front());
    outcome = co_await fetch(context, portal);
    if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, origin);
  }
  if (outcome.end != Outcome::End::suspended) {
    portal.state = Portal::State::done;
    portal.tag = outcome.tag;
  }
  co_return outcome;
}

}  // namespace shoal::executor
