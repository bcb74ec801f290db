#include "executor/moving_rows.h"

#include <algorithm>

#include "executor/actions.h"
#include "executor/clock.h"
#include "executor/oids.h"

namespace shoal::executor {
namespace {

constexpr int kFewestRepeats = 2;
constexpr std::chrono::seconds kTimeForRepeats{1};

}  // namespace

Task<> MoveWatch::add(ShardId shard) {
  context_.transaction.open_implicit();
  group_.push_back(co_await context_.participants().join(shard, portal_.catalog().has_sequences));
  group_.back()->connection->send_quietly("SELECT shoal.note_arrivals()");
}

Task<bool> MoveWatch::may_have_missed_rows() {
  const transaction::Group group = std::exchange(group_, {});
  ShardSet shards;
  for (const transaction::Participant* member : group) {
    member->connection->send_query("SELECT * FROM shoal.passages()");
    shards.push_back(member->connection->shard());
  }
  std::int64_t unmatched = 0;
  for (const transaction::Participant* member : group) {
    const OidTranslator oids(portal_.catalog(), member->connection->shard(),
                             OidTranslator::Direction::to_home);
    const backend::Result passages = co_await member->connection->result();
    for (const Row& row : passages.rows) {
      const Oid table = oids.relation(static_cast<Oid>(std::stoul(*row.at(0))));
      if (std::ranges::count(routed_.locked_tables, table) > 0 &&
          std::ranges::count(shards, std::stoul(*row.at(1))) > 0) {
        unmatched ^= std::stoll(*row.at(2));
      }
    }
  }
  co_return unmatched != 0;
}

Task<> MoveWatch::wait_to_repeat(bool possible) {
  if (!possible || (++repeats_ > kFewestRepeats && net::Clock::now() - start_ > kTimeForRepeats)) {
    throw Error("40001", "could not serialize access due to a row that moved between shards")
        .detail("Another transaction has changed a shard key in a table that this statement locks.")
        .hint("Run the transaction again.");
  }
  co_await context_.borrower.sleep_for(std::chrono::milliseconds(repeats_));
}

Task<Outcome> run_past_moves(Context& context, Portal& portal, const planner::Routed& routed,
                             ShardSet shards) {
  const bool can_start_over = context.transaction.untouched() && !portal.plan().returns_rows;
  for (MoveWatch watch(context, portal, routed);;) {
    for (const ShardId shard : shards) co_await watch.add(shard);
    const Outcome outcome = co_await run_routed(context, portal, routed, shards);
    if (!co_await watch.may_have_missed_rows()) co_return outcome;
    const bool did_nothing = routed.counts_its_work && !outcome.has_rows();
    co_await watch.wait_to_repeat(did_nothing || can_start_over);
    if (did_nothing) continue;
    co_await context.transaction.rollback();
    portal.transaction = context.transaction.serial();
    start_statement_clock(context);
  }
}

}  // namespace shoal::executor
