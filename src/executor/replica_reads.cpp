#include "executor/replica_reads.h"

#include <algorithm>

#include "executor/held_back_rows.h"
#include "planner/lookup.h"
#include "transaction/barrier.h"

namespace shoal::executor {
namespace {

// Replay is seldom out of step twice running, unless commits across shards are frequent.
constexpr int kTriesForACut = 2;

// Whether the way to its rows rests on what only primaries know just now.
bool needs_current_map(const Portal& portal) {
  const auto& routed = std::get<planner::Routed>(portal.plan().action);
  const bool follows_index = routed.lookup && !routed.lookup->proves_hit;
  if (!follows_index && !portal.catalog().has_gates) return false;
  const ShardSet shards = routed.route->shards(portal.bind.values);
  if (follows_index && shards.size() > 1) return true;
  placement::WaveList waves;
  return portal.catalog().has_gates &&
         (routed.lookup || routed.is_obstructed(shards) ||
          !routed.route->list_waves(portal.bind.values, waves) || !waves.empty());
}

// The primary would raise it too, or the client has asked for it.
bool is_statements_own(const Error& error) {
  const std::string_view code = error.sqlstate();
  return error.is_fatal() || code == "57014" ||
         std::ranges::count(std::array<std::string_view, 5>{"21", "22", "2F", "54", "P0"},
                            code.substr(0, 2)) > 0;
}

// As for an unlogged table, or a function that writes although it is declared not to.
bool is_refusal_by_replica(const Error& error) {
  return error.sqlstate() == "25006" ||
         (error.sqlstate() == "0A000" && error.get('R') == "get_relation_info");
}

void make_fresh(Portal& portal) {
  portal.state = Portal::State::fresh;
  portal.open_on.clear();
  portal.merger = nullptr;
  portal.held_rows.clear();
  portal.held_sent = 0;
}

}  // namespace

bool may_leave_primaries(Context& context, const Portal& portal) {
  const transaction::Transaction& transaction = context.transaction;
  const transaction::Participants& participants = context.participants();
  const auto is_pinned = [](const auto& held) {
    return held.second.pinned || held.second.pinned_for_good;
  };
  if (!portal.plan().suits_replicas || portal.statement->is_refused_by_replicas ||
      context.running.depth > 1 || participants.replicas.has_used_primaries() ||
      std::ranges::any_of(participants.held(), is_pinned) || transaction.is_serializable()) {
    return false;
  }
  // Nothing of the read may outlast it, so that the next statement can go elsewhere.
  const bool leaves_nothing = portal.alone
                                  ? transaction.untouched()
                                  : transaction.is_read_only_block() &&
                                        transaction.is_read_committed() && portal.max_rows == 0;
  return leaves_nothing && !needs_current_map(portal);
}

Task<bool> read_replicas(Context& context, Portal& portal, const std::function<Task<>()>& read) {
  transaction::Participants& participants = context.participants();
  for (int tries = 1;; ++tries) {
    HeldBackRows rows(context.client);
    participants.begin_replica_read(portal.catalog().version);
    auto failure = co_await failure_of(read());
    const bool used_replicas = context.borrower.reads_replicas;
    co_await participants.end_replica_read(failure.has_value());

    if (!failure || rows.have_left() || is_statements_own(*failure) ||
        (!used_replicas && failure->sqlstate() != backend::kStalePlan)) {
      rows.release();
      if (failure) throw std::move(*failure);
      co_return true;
    }
    if (is_refusal_by_replica(*failure)) portal.statement->is_refused_by_replicas = true;
    make_fresh(portal);
    if (portal.alone) co_await context.start_over(portal);
    if (failure->sqlstate() != transaction::kTornReplicas || tries == kTriesForACut) break;
  }
  participants.replicas.note_primaries(true);
  co_return false;
}

}  // namespace shoal::executor
