#include "executor/executor.h"

#include "base/oids.h"
#include "executor/across.h"
#include "executor/actions.h"
#include "executor/clock.h"
#include "executor/enlist.h"
#include "executor/moving_keys.h"
#include "executor/orphans.h"
#include "executor/replica_reads.h"
#include "executor/residency.h"
#include "executor/sampling.h"
#include "executor/second_try.h"
#include "executor/supervision.h"
#include "executor/timing.h"
#include "transaction/errands.h"

namespace shoal::executor {
namespace {

using oid::kFirstUserOid;
constexpr Oid kSetConfig = 2078;
constexpr int kMostAttempts = 3;
constexpr int kMostTries = 8;

Task<Outcome> run(Context&, Portal&, const planner::Empty&) {
  co_return Outcome{.end = Outcome::End::empty};
}

// An earlier try may have replaced the portal's plan.
Task<> run_query(Context& context, Portal& portal, Outcome& outcome) {
  const auto planned = portal.statement;
  outcome =
      co_await executor::run(context, portal, std::get<planner::Routed>(planned->plan.action));
}

// At the head of a pipeline, PostgreSQL runs these and commits at once.
bool stays_outside_blocks(const planner::Plan& plan) {
  const auto* ddl = std::get_if<planner::Broadcast>(&plan.action);
  return (ddl != nullptr && !ddl->transactional) ||
         std::holds_alternative<planner::DiscardAll>(plan.action);
}

// Some errors are about the router's arrangements, not about the statement.
void learn_from(const Error& error, Context& context, Planned& planned) {
  // DDL has passed the router by: prepare and describe the statement afresh next time.
  if (error.get('R') == "RevalidateCachedQuery") {
    planned.id = context.participants().cluster().unique_number();
    planned.description = nullptr;
    planned.survey = nullptr;
  }
  if (error.sqlstate() == "55000" && planned.plan.effects.recalls_ids &&
      (error.get('R') == "currval_oid" || error.get('R') == "lastval")) {
    throw unsupported("cannot recall that sequence value in a trigger of a sharded table",
                      "Use the column of NEW, or RETURNING. A trigger can recall what its own "
                      "statement's triggers have drawn, and the ids of a one-row INSERT.");
  }
  if (error.sqlstate() == "55000" && planned.plan.effects.reads_sequence_state &&
      (context.participants().forgot_currvals() || context.drawn_ids.has_lost_values())) {
    throw unsupported("cannot recall a sequence value from an earlier transaction",
                      "Use RETURNING, or call currval in the transaction that drew the value.");
  }
}

Error cannot_commit_in_code() {
  return unsupported("cannot end a transaction in code whose writes may concern other shards",
                     "Commit from the application, and call the code once for each batch.")
      .detail("It writes a reference table, or one with a global index or a key across shards.");
}

Task<> replan(Context& context, Portal& portal) {
  const auto old = portal.statement;
  portal.statement = co_await context.statements.plan(
      portal.text(), portal.simple ? std::span<const Oid>() : old->types);
  if (portal.simple) portal.bind.values.clear();
  portal.lifted_from = {};
}

// A shard's complaint about a stale plan has failed the transaction there. The router's own comes
// before the statement was sent.
Task<> plan_again(Context& context, Portal& portal, bool was_untouched, bool may_retry) {
  auto& transaction = context.transaction;
  bool came_from_shard = false;
  for (const auto& [shard, member] : context.participants().held()) {
    came_from_shard |= member.connection->busy();
  }
  co_await context.participants().cluster().refresh();
  const bool can_start_over = was_untouched && transaction.catalog_change().pending();
  if (!may_retry || (came_from_shard && !can_start_over)) {
    throw placement_changed();
  }
  if (came_from_shard) {
    co_await context.start_over(portal);
  }
  if (was_untouched && context.borrower.is_left_behind()) context.borrower.epoch.reset();
  co_await replan(context, portal);
}

// A lone statement has left errands, so its shard has rolled it back.
Task<> begin_again_in_block(Context& context, Portal& portal, bool may_retry) {
  if (!may_retry || portal.plan().returns_rows || is_any<planner::CopyIn>(portal.plan())) {
    portal.state = Portal::State::failed;
    throw Error("40001", "could not commit a statement that turned out to concern other shards")
        .hint("Run it again, or run it in a transaction block.");
  }
  co_await context.start_over(portal);
}

bool is_refusal_by(std::string_view guard, const Error& error) {
  return error.sqlstate() == "0A000" && error.get('M').find(guard) != std::string_view::npos;
}

// With these words, guards refuse a write that was planned just before its table was distributed or
// replicated. The first does so before any row is returned, and the second as the write commits.
constexpr std::string_view kOwnerGuard = " does not belong on shard ";
constexpr std::string_view kCopyGuard = " did not reach its copies";

Task<> follow_placement(Context& context, Portal& portal, Error refusal, bool may_retry) {
  portal.state = Portal::State::failed;
  auto& cluster = context.participants().cluster();
  co_await cluster.refresh();
  if (cluster.catalog()->placement_version <= portal.catalog().placement_version)
    throw std::move(refusal);
  const auto& plan = portal.plan();
  const bool is_one_step = is_any<planner::Routed>(plan) && plan.writes_home_table;
  const bool may_have_sent_rows =
      plan.returns_rows && (!is_one_step || is_refusal_by(kCopyGuard, refusal));
  if (!may_retry || !plan.is_write || is_any<planner::CopyIn>(plan) || may_have_sent_rows)
    throw placement_changed();
  co_await context.start_over(portal);
  portal.state = Portal::State::fresh;
  if (context.borrower.is_left_behind()) context.borrower.epoch.reset();
  co_await replan(context, portal);
}

}  // namespace

Task<> finish_errands(Context& context) {
  supervise(context);
  std::string notices;
  auto failure = co_await failure_of(transaction::carry_errands(context.participants(), &notices));
  context.client.forward(notices);
  if (failure) throw std::move(*failure);
  co_await context.transaction.check_errands();
}

Error placement_changed() {
  return Error("40001", "could not go on: shards or the placement of tables have just changed")
      .hint("Run the transaction again.");
}

Task<Outcome> execute(Context& context, Portal& portal) {
  const StatementScope scope(context);
  check_runnable(portal.plan(), context.transaction);
  if (portal.state == Portal::State::failed) throw cannot_be_run(portal.bind.portal);
  if (portal.state != Portal::State::fresh) {
    try {
      co_return co_await resume(context, portal);
    } catch (const Error&) {
      // Rows that were on their way are lost, though a savepoint may save the transaction.
      portal.state = Portal::State::failed;
      throw;
    }
  }
  const bool was_untouched = context.transaction.untouched();
  const StatementTimer timer(context, portal);
  begin_sample(context);
  for (int attempt = 1;; ++attempt) {
    while (!pin_epoch(context, portal)) co_await replan(context, portal);
    const auto planned = portal.statement;  // EXECUTE replaces the portal's.
    if (!portal.alone && !stays_outside_blocks(planned->plan)) context.transaction.open_implicit();
    expect_orphans(context, portal);
    start_statement_clock(context);
    bool uncarried = false, is_deadlocked = false;
    std::optional<Error> refusal;
    std::optional<SecondTry> second_try;
    if (planned->plan.is_write && planned->sends_errands() && was_untouched && portal.alone &&
        portal.max_rows == 0 && attempt < kMostTries) {
      second_try.emplace(context, portal);
    }
    try {
      Outcome outcome;
      if (may_read_replicas(context, portal)) {
        const auto read = [&] { return run_query(context, portal, outcome); };
        if (!co_await read_replicas(context, portal, read)) continue;
      } else {
        note_primaries(context, planned->plan);
        if (planned->catalog->has_gates) co_await enter_gates(context, portal);
        if (planned->plan.takes_snapshot && context.transaction.needs_cut())
          co_await context.transaction.take_cut();
        outcome = co_await std::visit(
            [&](const auto& action) { return run(context, portal, action); }, planned->plan.action);
      }
      if (transaction::has_errands(context.participants())) {
        co_await finish_errands(context);
      } else if (planned->plan.destination) {
        planned->has_sent_errands = false;  // ORMs mostly save the key that a row has.
      }
      allow_spills(context);
      note_orphans(context, portal);
      if (!context.borrower.awaited_jobs.empty()) co_await wait_for_jobs(context);
      if (second_try) second_try->release_rows();
      if (context.borrower.sample) finish_sample(context, portal);
      timer.note_success(portal);
      const bool suspended = outcome.end == Outcome::End::suspended;
      portal.state = suspended ? Portal::State::suspended : Portal::State::done;
      if (!suspended && !portal.alone) portal.tag = outcome.tag;
      co_return outcome;
    } catch (const Error& error) {
      learn_from(error, context, *planned);
      explain_spill(error, context, planned->plan);
      if (error.sqlstate() == "2D000" && was_untouched && portal.alone && !planned->plan.is_write &&
          context.transaction.block() == transaction::Transaction::Block::implicit) {
        throw cannot_commit_in_code();
      }
      if (second_try && second_try->mends(error)) {
        is_deadlocked = true;
      } else if (error.sqlstate() == transaction::kUncarriedErrands) {
        planned->has_sent_errands = uncarried = true;
      } else if (is_refusal_by(kOwnerGuard, error) || is_refusal_by(kCopyGuard, error)) {
        refusal = error;
      } else if (error.sqlstate() != kStalePlan) {
        portal.state = Portal::State::failed;
        throw;
      }
    }
    if (is_deadlocked) {
      co_await second_try->roll_back();
      continue;
    }
    if (refusal) {
      co_await follow_placement(context, portal, std::move(*refusal),
                                was_untouched && attempt < kMostAttempts);
      continue;
    }
    if (uncarried) {
      co_await begin_again_in_block(context, portal, was_untouched && attempt == 1);
      continue;
    }
    co_await plan_again(context, portal, was_untouched, attempt < kMostAttempts);
  }
}

Task<> open(Context& context, Portal& portal) {
  const StatementScope scope(context);
  while (!pin_epoch(context, portal)) co_await replan(context, portal);
  const auto* routed = std::get_if<planner::Routed>(&portal.plan().action);
  if (routed == nullptr || portal.plan().effects.writes || !portal.plan().returns_rows) co_return;
  note_primaries(context, portal.plan());
  start_statement_clock(context);
  if (portal.catalog().has_gates) co_await enter_gates(context, portal);
  auto shards = routed->route->shards(portal.bind.values);
  const bool is_obstructed = routed->is_obstructed(shards);
  if (!is_obstructed && shards.size() > 1 && routed->adds_up) co_return;
  const StatementTimer timer(context, portal);
  begin_sample(context);
  co_await (is_obstructed ? open_across(context, portal)
                          : open_on_shards(context, portal, std::move(shards)));
  // Otherwise its Execute is counted.
  if (context.borrower.sample && portal.state != Portal::State::fresh)
    finish_sample(context, portal);
}

void close(Context& context, Portal& portal) {
  if (portal.transaction == context.transaction.serial()) {
    auto& held = context.participants().held();
    for (const ShardId shard : portal.open_on) {
      const auto found = held.find(shard);
      if (found != held.end()) found->second.connection->send_close_portal(portal.name_on_shards);
    }
  }
  portal.open_on.clear();
  portal.merger = nullptr;
  if (!portal.held_rows.empty()) std::string().swap(portal.held_rows);
  portal.held_sent = 0;
  portal.state = Portal::State::fresh;
  portal.statement = nullptr;
}

Task<> call_function(Context& context, std::string_view body) {
  if (context.transaction.failed()) throw in_failed_transaction();
  const auto catalog = context.participants().catalog();
  const Oid function = wire::Reader(body).int32();
  if (function == kSetConfig || (function >= kFirstUserOid && catalog->all_shards().size() > 1)) {
    throw unsupported("cannot call this function by its OID", "Call it with SELECT.");
  }
  auto& home = *co_await context.participants().join(kHomeShard, catalog->has_sequences);
  // There is no text to tell what it does.
  context.participants().replicas.note_primaries(true);
  home.may_have_written();
  home.pin_may_change = true;
  home.connection->profile = nullptr;
  home.connection->send_function_call(body);
  Relay relay(context.client, *catalog, kHomeShard);
  co_await relay.pump(*home.connection);
}

void shift_position(Error& error, std::string_view before, const Context& context,
                    std::string_view in_place_of) {
  if (error.get('P').empty()) return;
  const auto encoding = context.transaction.profile()->get("client_encoding");
  error.set('P', std::to_string(std::stoull(std::string(error.get('P'))) +
                                types::count_characters(before, encoding) -
                                types::count_characters(in_place_of, encoding)));
}

}  // namespace shoal::executor
