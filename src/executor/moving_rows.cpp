#include "executor/moving_rows.h"

#include <algorithm>

#include "executor/actions.h"
#include "executor/clock.h"
#include "executor/moving_keys.h"
#include "executor/oids.h"

namespace shoal::executor {
namespace {

constexpr int kFewestRepeats = 2;
// Each repeat follows a move that has committed. It takes a stream of them to last this long.
constexpr std::chrono::seconds kTimeForRepeats{30};
constexpr int kLongestPauseMs = 8;

struct Tokens {
  std::int64_t arrivals = 0, departures = 0;
};

Task<Tokens> read_tokens(Context& context, const catalog::Catalog& catalog,
                         const Passages& passages) {
  const transaction::Group group = co_await context.participants().join_all(passages.shards);
  for (const auto* member : group) member->connection->send_query("SELECT * FROM shoal.passages()");
  Tokens tokens;
  for (const transaction::Participant* member : group) {
    const OidTranslator oids(catalog, member->connection->shard(),
                             OidTranslator::Direction::to_home);
    const backend::Result answer = co_await member->connection->result();
    for (const Row& row : answer.rows) {
      const Oid table = oids.relation(static_cast<Oid>(std::stoul(*row.at(0))));
      if (std::ranges::count(passages.tables, table) > 0 &&
          std::ranges::count(passages.shards, std::stoul(*row.at(1))) > 0) {
        (row.at(3) == "t" ? tokens.arrivals : tokens.departures) ^= std::stoll(*row.at(2));
      }
    }
  }
  co_return tokens;
}

Error row_has_moved() {
  return Error("40001", "could not serialize access due to a row that moved between shards")
      .detail("Another transaction has changed a shard key in a table that this statement locks.")
      .hint("Run the transaction again.");
}

}  // namespace

Task<> require_no_new_moves(Context& context, const catalog::Catalog& catalog, Passages passages) {
  if ((co_await read_tokens(context, catalog, passages)).departures != passages.arrivals)
    throw row_has_moved();
}

Task<> MoveWatch::add(ShardId shard) {
  context_.transaction.open_implicit();
  const transaction::Participant* member =
      co_await context_.participants().join(shard, portal_.catalog().has_sequences);
  member->connection->send_quietly("SELECT shoal.note_arrivals()");
  added_.push_back(shard);
}

Task<bool> MoveWatch::may_have_missed_rows() {
  passages_.shards = std::exchange(added_, {});
  const Tokens tokens = co_await read_tokens(context_, portal_.catalog(), passages_);
  passages_.arrivals = tokens.arrivals;
  co_return tokens.arrivals != tokens.departures;
}

Task<> MoveWatch::wait_to_repeat(bool possible) {
  if (!possible || (++repeats_ > kFewestRepeats && net::Clock::now() - start_ > kTimeForRepeats))
    throw row_has_moved();
  co_await context_.borrower.sleep_for(
      std::chrono::milliseconds(std::min(repeats_, kLongestPauseMs)));
}

Task<Outcome> run_past_moves(Context& context, Portal& portal, const planner::Routed& routed,
                             ShardSet shards) {
  const bool can_start_over =
      (context.transaction.untouched() || context.running.opened_for_gates) &&
      !portal.plan().returns_rows;
  for (MoveWatch watch(context, portal, routed);;) {
    for (const ShardId shard : shards) co_await watch.add(shard);
    const Outcome outcome = co_await run_routed(context, portal, routed, shards);
    if (!co_await watch.may_have_missed_rows()) co_return outcome;
    const bool did_nothing = routed.counts_its_work && !outcome.has_rows();
    co_await watch.wait_to_repeat(did_nothing || can_start_over);
    if (did_nothing) continue;
    co_await context.start_over(portal);
    start_statement_clock(context);
    if (!portal.catalog().has_gates) continue;
    co_await enter_gates(context, portal);
    shards = routed.route->shards(portal.bind.values);
  }
}

}  // namespace shoal::executor
