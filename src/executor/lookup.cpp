#include "executor/lookup.h"

#include <algorithm>

#include "executor/actions.h"
#include "executor/ask_index.h"
#include "executor/moving_rows.h"
#include "executor/sampling.h"
#include "executor/shard_memory.h"
#include "executor/supervision.h"

namespace shoal::executor {
namespace {

ShardMemory& shard_memory() {
  static ShardMemory memory;
  return memory;
}

// One execution of a look-up.
class Search {
 public:
  Search(Context& context, Portal& portal, const planner::Routed& routed, ShardSet shards,
         std::uint64_t hash)
      : context_(context),
        portal_(portal),
        routed_(routed),
        lookup_(*routed.lookup),
        shards_(std::move(shards)),
        hash_(hash) {}

  Task<Outcome> run() {
    if (context_.transaction.is_serializable()) return find_serially();
    if (!lookup_.proves_hit) return read_listed_shards();
    return portal_.plan().effects.writes ? find_and_lock() : find();
  }

  Task<LookupRoute> route() {
    LookupRoute route{.shards = shards_};
    const std::optional<ShardId> guess = lookup_.proves_hit ? first_guess() : std::nullopt;
    if (has_entries()) {
      const IndexAnswer answer = co_await ask_index(context_, portal_, lookup_, hash_);
      route.method = "look-up in a global index";
      route.reason = "the index lists too many shards, so all are asked";
      if (!can_follow(answer)) co_return route;
      route.reason = "the index lists the shards, and all are asked if the rows have left them";
      route.shards = answer.shards_to_read();
    } else {
      route.method = "look-up by a unique id";
      route.reason = guess ? "the likely shard is tried first, and all are asked if it has no row"
                           : "all shards are asked, and the row's is remembered";
      if (guess) route.shards = {*guess};
    }
    co_return route;
  }

 private:
  bool has_entries() const { return lookup_.index.kind != catalog::GlobalIndex::Kind::id; }
  bool is_candidate(ShardId shard) const { return std::ranges::binary_search(shards_, shard); }

  std::uint64_t row_hash() const {
    constexpr std::uint64_t kOddMixer = 0x9E3779B97F4A7C15;
    return hash_ ^ (static_cast<std::uint64_t>(lookup_.index.id) * kOddMixer);
  }

  // An ORM saves a row with the key that it has.
  std::optional<ShardId> first_guess() const {
    if (const auto& destination = portal_.plan().destination) {
      const ShardSet assigned = destination->shards(portal_.bind.values);
      if (assigned.size() == 1 && is_candidate(assigned[0])) return assigned[0];
    }
    const auto recalled = shard_memory().recall(row_hash());
    return recalled && is_candidate(*recalled) ? recalled : std::nullopt;
  }

  bool can_follow(const IndexAnswer& answer) const {
    return answer.shards && (lookup_.proves_hit || !routed_.is_obstructed(answer.shards_to_read()));
  }

  Task<Outcome> find() {
    const std::optional<ShardId> guess = first_guess();
    if (guess) {
      Outcome outcome = co_await run_unchanged(context_, portal_, visiting(context_, {*guess}));
      if (outcome.has_rows()) co_return outcome;
    }
    supervise(context_);
    if (has_entries()) {
      const IndexAnswer answer = co_await ask_index(context_, portal_, lookup_, hash_);
      if (answer.shards) {
        Outcome outcome = co_await read_and_learn(answer.shards_to_read());
        // A value without an entry had no row when the index was asked. But the session may have
        // seen a later row than the index's replica has.
        if (outcome.has_rows() || (answer.shards->empty() && !context_.borrower.reads_replicas))
          co_return outcome;
      }
    }
    // One shard at most has rows, so there is nothing to sort or to merge.
    Outcome outcome = co_await read_and_learn(shards_);
    if (outcome.has_rows() || !lookup_.may_need_partners) co_return outcome;
    co_return co_await run_routed(context_, portal_, routed_, shards_);
  }

  Task<Outcome> read_and_learn(ShardSet shards) {
    Outcome outcome =
        co_await run_unchanged(context_, portal_, visiting(context_, std::move(shards)));
    if (outcome.has_rows()) shard_memory().remember(row_hash(), context_.client.source_of_rows);
    co_return outcome;
  }

  Task<Outcome> lock_and_learn(ShardId shard) {
    Outcome outcome = co_await run_on_shards(context_, portal_, visiting(context_, {shard}));
    if (outcome.has_rows()) shard_memory().remember(row_hash(), shard);
    co_return outcome;
  }

  // A miss that has done nothing can be repeated, so the first guess needs no watch and no block.
  Task<Outcome> find_and_lock() {
    std::optional<ShardId> guess = first_guess();
    if (!guess && has_entries()) {
      const IndexAnswer answer = co_await ask_index(context_, portal_, lookup_, hash_);
      if (answer.shards) guess = answer.shards_to_read().front();
    }
    ShardSet order = shards_;
    if (const auto at = std::find(order.begin(), order.end(), guess); at != order.end())
      std::ranges::rotate(order, routed_.counts_its_work ? at + 1 : at);
    if (guess && routed_.counts_its_work) {
      Outcome outcome = co_await lock_and_learn(*guess);
      if (outcome.has_rows()) co_return outcome;
    }
    supervise(context_);
    for (MoveWatch watch(context_, portal_, routed_);;) {
      Outcome outcome;
      for (const ShardId shard : order) {
        co_await watch.add(shard);
        outcome = co_await lock_and_learn(shard);
        if (outcome.has_rows()) co_return outcome;
      }
      if (lookup_.may_need_partners)
        co_return co_await run_past_moves(context_, portal_, routed_, shards_);
      if (!co_await watch.may_have_missed_rows()) co_return outcome;
      co_await watch.wait_to_repeat(routed_.counts_its_work);
    }
  }

  // Only the shard that has the row is relied on. A row's absence would rest on them all.
  Task<Outcome> find_serially() {
    if (!lookup_.proves_hit || (portal_.plan().effects.writes && !routed_.counts_its_work))
      throw transaction::reaches_second_shard();
    ShardSet order = shards_;
    if (const auto own = context_.participants().serial_shard) {
      order = is_candidate(*own) ? ShardSet{*own} : ShardSet();
    } else if (const auto at = std::find(order.begin(), order.end(), first_guess());
               at != order.end()) {
      std::ranges::rotate(order, at);
    }
    supervise(context_);
    context_.running.probes = true;
    for (const ShardId shard : order) {
      Outcome outcome = co_await probe(shard);
      if (!outcome.has_rows()) continue;
      context_.transaction.use_rows_of({shard});
      co_return outcome;
    }
    throw transaction::reaches_second_shard();
  }

  // A write that misses must leave no lock, which would count as a write on a second shard.
  Task<Outcome> probe(ShardId shard) {
    if (!portal_.plan().is_write) co_return co_await lock_and_learn(shard);
    context_.transaction.open_implicit();
    backend::Connection& connection = *(co_await context_.participants().join(shard))->connection;
    connection.send_quietly("SAVEPOINT shoal_probe");
    Outcome outcome = co_await lock_and_learn(shard);
    if (!outcome.has_rows()) connection.send_quietly("ROLLBACK TO shoal_probe");
    connection.send_quietly("RELEASE shoal_probe");
    co_return outcome;
  }

  // The rows wait until the index has confirmed that it listed the same ones throughout.
  Task<Outcome> read_listed_shards() {
    supervise(context_);
    if (portal_.max_rows != 0) co_return co_await run_routed(context_, portal_, routed_, shards_);
    const IndexAnswer before = co_await ask_index(context_, portal_, lookup_, hash_);
    bool follows = can_follow(before) && before.shards->size() < shards_.size();
    for (const ShardId shard : before.shards.value_or(ShardSet())) {
      if (follows && shard != before.keeper)
        follows = co_await catch_up(context_, portal_, lookup_, shard);
    }
    if (follows) {
      std::string rows;
      Outcome outcome;
      {
        const Client::Diversion holding(context_.client,
                                        [&rows](const wire::Message& row) { hold_row(rows, row); });
        outcome = co_await run_routed(context_, portal_, routed_,
                                      visiting(context_, before.shards_to_read()));
      }
      const IndexAnswer after = co_await ask_index(context_, portal_, lookup_, hash_, true);
      if (after.shards == before.shards && after.stamp == before.stamp) {
        context_.client.forward(rows);
        co_return outcome;
      }
    }
    co_return co_await run_routed(context_, portal_, routed_, shards_);
  }

  Context& context_;
  Portal& portal_;
  const planner::Routed& routed_;
  const planner::Lookup& lookup_;
  ShardSet shards_;
  std::uint64_t hash_;
};

}  // namespace

Task<Outcome> look_up(Context& context, Portal& portal, const planner::Routed& routed,
                      ShardSet shards) {
  context.running.looks_up = true;
  if (const auto hash = routed.lookup->hash(portal.bind.values)) {
    Search search(context, portal, routed, std::move(shards), *hash);
    co_return co_await search.run();
  }
  if (routed.locked_tables.empty()) co_return co_await run_routed(context, portal, routed, shards);
  co_return co_await run_past_moves(context, portal, routed, shards);
}

Task<std::optional<LookupRoute>> route_of_lookup(Context& context, Portal& portal,
                                                 const planner::Routed& routed, ShardSet shards) {
  if (!routed.lookup || shards.size() < 2) co_return std::nullopt;
  context.running.looks_up = true;
  const auto hash = routed.lookup->hash(portal.bind.values);
  if (!hash) co_return std::nullopt;
  Search search(context, portal, routed, std::move(shards), *hash);
  co_return co_await search.route();
}

}  // namespace shoal::executor
