// DDL, maintenance commands and administrative calls.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/job_ddl.h"
#include "planner/passwords.h"

namespace shoal::executor {
namespace {

using transaction::Group;
using transaction::Participant;
using Stance = catalog::Stall::Stance;
using Block = transaction::Transaction::Block;

constexpr int kMostRetreats = 5;
constexpr int kMostLocalRetreats = 10;
constexpr std::chrono::seconds kPatienceAfterRetreat{1};

void send_rewritten(Context& context, const Portal& portal, Participant& member,
                    const planner::Broadcast& ddl) {
  const bool is_home = member.connection->shard() == kHomeShard;
  auto request = request_for(portal, context.client);
  if (const auto& sql = is_home ? ddl.home_sql : ddl.shard_sql) request.statement.sql = *sql;
  request.statement.id = 0;
  if (portal.simple || !(is_home || ddl.shards_take_parameters)) {
    return member.connection->send_query(request.statement.sql);
  }
  send_request(*member.connection, portal.catalog(), request, context.client);
}

Task<> run_on_others(Context& context, const Portal& portal, const planner::Broadcast& ddl,
                     const Group& others) {
  const auto queue = [&others](std::string_view sql) {
    for (const Participant* member : others) member->connection->send_quietly(sql);
  };
  queue("SET LOCAL shoal.broadcast = on");
  if (!ddl.preparation_sql.empty()) co_await run_on(others, ddl.preparation_sql);
  for (Participant* member : others) send_rewritten(context, portal, *member, ddl);
  if (auto failure = co_await await_answers(others)) throw std::move(*failure);
  queue("SET LOCAL shoal.broadcast = off");
}

// The home shard goes first: its locks put concurrent DDL in one order everywhere, and its notices
// and errors are the ones that the client sees.
Task<Outcome> run_home_first(Context& context, Portal& portal, const planner::Broadcast& ddl,
                             const Group& all) {
  Participant& home = *all.front();
  if (!ddl.preparation_sql.empty()) co_await run_on(Group{&home}, ddl.preparation_sql);
  send_rewritten(context, portal, home, ddl);
  auto outcome = co_await relay_answer(context, portal, home);
  if (!ddl.password_sql.empty()) {
    co_await home.connection->query("SELECT shoal.note_password($1, " + ddl.password_sql + ")",
                                    {context.participants().cluster().control().secret()});
  }
  co_await run_on_others(context, portal, ddl, Group(all.begin() + 1, all.end()));
  co_return outcome;
}

Task<Outcome> run_with_guards(Context& context, Portal& portal, const planner::Broadcast& ddl,
                              const Group& all) {
  auto outcome = co_await run_home_first(context, portal, ddl, all);
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, *all.front());
  auto& change = context.transaction.catalog_change();
  if (ddl.checks_rows) co_await (portal.alone ? change.guard_rows() : change.refresh());
  if (ddl.changes_catalog && portal.alone) co_await change.before_commit();
  co_return outcome;
}

// One server would not have two kinds of deadlock. A transaction that holds the table on one shard
// may come to need it on another, where the statement has it already. And guards may need stronger
// locks than the statement did, or locks on other tables. So the statement lets go and begins
// again, unless that did not free the wait that it was holding up. So that it cannot starve, in the
// end it is the others that fail.
//
// It also begins again, without them, if spare rows may have made it fail. Deleting them first
// would hold up every statement that they do not disturb.
Task<Outcome> run_on_all(Context& context, Portal& portal, const planner::Broadcast& ddl,
                         const Group& all, bool is_first) {
  if (all.size() == 1 && !ddl.changes_catalog)
    co_return co_await run_with_guards(context, portal, ddl, all);
  auto& deadlocks = context.transaction.deadlocks();
  for (const Participant* member : all) member->connection->send_quietly("SAVEPOINT shoal_ddl");
  std::string blocked_wait;
  // A shard does not say whether a lock of an earlier statement is part of its deadlock.
  int local_retreats_left = !ddl.changes_catalog ? 0 : is_first ? kMostLocalRetreats : 1;
  const bool meets_spares = ddl.changes_catalog && may_meet_spares(portal, ddl);
  bool drops_spares = meets_spares && ddl.recomputes_rows;
  for (int retreats = 0;; ++retreats) {
    deadlocks.take_stance(retreats < kMostRetreats ? Stance::gives_way : Stance::insists);
    try {
      if (drops_spares) co_await drop_spare_rows(context, ddl, all, true);
      auto outcome = co_await run_with_guards(context, portal, ddl, all);
      deadlocks.take_stance(Stance::ordinary);
      for (const Participant* member : all) member->connection->send_quietly("RELEASE shoal_ddl");
      co_return outcome;
    } catch (const Error& error) {
      deadlocks.take_stance(Stance::ordinary);
      if (deadlocks.caused(error)) {
        const auto& wait = deadlocks.verdict()->blocked_wait;
        if (std::exchange(blocked_wait, wait) == wait) throw;
      } else if (meets_spares && !drops_spares && blames_rows(error)) {
        drops_spares = true;
      } else if (error.get('R') != "DeadLockReport" || local_retreats_left-- == 0) {
        throw;
      }
    }
    co_await deadlocks.recover();
    for (const Participant* member : all)
      co_await member->connection->settle(kPatienceAfterRetreat);
    co_await run_on(all, "ROLLBACK TO shoal_ddl");
    context.borrower.throw_if_interrupted();
  }
}

Task<Outcome> run_in_transaction(Context& context, Portal& portal, const planner::Broadcast& ddl) {
  const bool outside_block = context.transaction.block() == Block::none ||
                             (context.transaction.block() == Block::implicit && !portal.simple);
  const bool is_first = context.participants().begun().empty();
  context.transaction.open_implicit();
  if (ddl.changes_catalog) {
    co_await context.transaction.catalog_change().before_statement(portal.statement->catalog);
  }
  const Group all = co_await enlist(context, portal, portal.catalog().all_shards());
  for (Participant* member : all) {
    member->may_have_written();
    // Deferred checks may wait for rows, so they must run before the change has its turn to commit.
    member->connection->defers_errands |= ddl.changes_catalog && !portal.alone;
  }
  co_await begin_table_change(context, ddl);
  auto outcome = co_await run_on_all(context, portal, ddl, all, is_first);
  if (outside_block && outcome.tag == "LOCK TABLE") {
    throw Error("25P01", "LOCK TABLE can only be used in transaction blocks");
  }
  co_return outcome;
}

Task<> commit_schema(Context& context, std::string last_change) {
  auto& transaction = context.transaction;
  auto& participants = context.participants();
  transaction.open_implicit();
  co_await transaction.catalog_change().before_statement(participants.catalog());
  if (!last_change.empty())
    co_await run_on(co_await participants.join_all(participants.catalog()->all_shards()),
                    last_change);
  co_await transaction.commit();
}

// The newest comes last.
Task<Rows> list_indexes(Participant& home, Oid table) {
  if (table == 0) co_return Rows();
  co_return co_await home.connection->query(
      "SELECT indexrelid, "
      "(pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass,"
      " indexrelid, 0)).identity FROM pg_catalog.pg_index WHERE indrelid = $1 ORDER BY 1",
      {std::to_string(table)});
}

// Clients see home's index, which is valid, though another shard's enforces nothing.
Task<> drop_partial_index(Context& context, Participant& home, Oid table, const Rows& before) {
  context.borrower.cancelled = false;
  const Rows after = co_await list_indexes(home, table);
  if (after.empty() || std::ranges::count(before, after.back()) > 0) co_return;
  co_await context.transaction.commit();
  co_await commit_schema(context, "DROP INDEX IF EXISTS " + after.back().at(1).value());
}

// What cannot begin again does without spare rows from the start.
Task<> make_way(Context& context, Portal& portal, const planner::Broadcast& ddl) {
  context.transaction.open_implicit();
  co_await begin_table_change(context, ddl);
  if (may_meet_spares(portal, ddl)) {
    co_await drop_spare_rows(
        context, ddl, co_await enlist(context, portal, portal.catalog().all_shards()), false);
  }
  co_await context.transaction.commit();
}

// Every shard tries, even if one fails: a failed CREATE INDEX CONCURRENTLY then leaves its index on
// all of them, where DROP INDEX finds it.
Task<Outcome> run_outside_transaction(Context& context, Portal& portal,
                                      const planner::Broadcast& ddl) {
  auto& transaction = context.transaction;
  if (!ddl.reshaped_sql.empty()) co_await make_way(context, portal, ddl);
  Group others = co_await enlist(context, portal, portal.catalog().all_shards());
  Participant& home = *others.front();
  if (!ddl.preparation_sql.empty()) co_await run_on(Group{&home}, ddl.preparation_sql);
  others.erase(others.begin());
  for (const Participant* member : others) member->connection->profile = nullptr;
  co_await run_on(others, "SET shoal.broadcast = on");
  const Rows indexes = co_await list_indexes(home, ddl.checked_table);

  send_rewritten(context, portal, home, ddl);
  for (Participant* member : others) send_rewritten(context, portal, *member, ddl);
  Relay relay(context.client, portal.catalog(), kHomeShard);
  auto failure = co_await failure_of(relay.pump(*home.connection));
  auto failure_elsewhere = co_await await_answers(others);
  if (!failure && failure_elsewhere)
    co_await failure_of(drop_partial_index(context, home, ddl.checked_table, indexes));
  if (failure || failure_elsewhere) throw std::move(failure ? *failure : *failure_elsewhere);
  co_await transaction.commit();

  if (ddl.changes_catalog) failure = co_await failure_of(commit_schema(context, ""));
  // Each shard's index is sound, so none is marked invalid, but together they have duplicates.
  if (failure && ddl.checks_rows && failure->sqlstate() == "23505") {
    co_await commit_schema(context, fmt::format("DROP INDEX {}.{}", quote_name(failure->get('s')),
                                                quote_name(failure->get('n'))));
  }
  if (failure) throw std::move(*failure);
  co_return relay.outcome;
}

// As planning has done for its literals.
void drop_url_passwords(Context& context, Portal& portal) {
  if (!planner::gives_url(portal.text(), context.statements.scope()->context())) return;
  for (Value& value : portal.bind.values) {
    auto plain = planner::without_url_password(value.bytes.value_or(""));
    if (!plain) continue;
    portal.own_values.push_front(std::move(*plain));
    value.bytes = portal.own_values.front();
  }
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::Broadcast& ddl) {
  // In a block, the home shard refuses what needs to be outside one.
  if (!ddl.transactional && context.transaction.block() == Block::none) {
    co_return co_await run_outside_transaction(context, portal, ddl);
  }
  try {
    co_return co_await run_in_transaction(context, portal, ddl);
  } catch (const Error& error) {
    if (error.get('R') == "ri_ReportViolation" && ddl.unenforceable_key)
      throw Error(*ddl.unenforceable_key);
    throw;
  }
}

Task<Outcome> run(Context& context, Portal& portal, const planner::Administer& call) {
  auto& change = context.transaction.catalog_change();
  if (call.adds_shard && context.transaction.has_savepoints()) {
    throw unsupported("cannot add a shard under a savepoint",
                      "Add it in a transaction of its own.");
  }
  drop_url_passwords(context, portal);
  context.transaction.open_implicit();
  co_await change.before_statement(portal.statement->catalog, true);
  Participant& home = *(co_await enlist(context, portal, {kHomeShard})).front();
  const auto max_rows = std::exchange(portal.max_rows, 0);
  send_portal(*home.connection, portal, context.client);
  portal.tag = (co_await relay_answer(context, portal, home, &portal.held_rows)).tag;
  portal.max_rows = max_rows;
  if (call.adds_shard) co_await change.admit_shards();
  // Now rather than at the next statement, so that a refusal is this call's error.
  co_await (portal.alone ? change.before_commit() : change.refresh_between_calls());
  co_return co_await send_held_rows(context, portal);
}

}  // namespace shoal::executor
