#include "executor/moving_keys.h"

#include "executor/supervision.h"
#include "sql/lexer.h"
#include "transaction/gates.h"
#include "transaction/job_wait.h"

namespace shoal::executor {
namespace {

using namespace planner;

// A cursor's rows may yet be changed through it.
bool may_change_rows(const Plan& plan) {
  return plan.effects.writes || is_any<DeclareCursor, Broadcast, Administer>(plan);
}

bool keeps_snapshot(const Context& context, const Plan& plan) {
  return plan.takes_snapshot && !context.transaction.is_read_committed();
}

bool calls_procedure(const Portal& portal) {
  return sql::Lexer(portal.text()).next().is("call");
}

// Lists the waves that a plan must hold. False if it must hold them all.
//
// A read without a key holds none: it visits both shards of each wave, in one cut.
struct WavesOfPlan {
  const Portal& portal;
  placement::WaveList& waves;

  bool operator()(const Routed& routed) const { return reach(routed) && !routed.lookup; }
  bool operator()(const CopyOut& copy) const { return reach(copy); }
  bool operator()(const DeclareCursor& cursor) const { return reach(cursor); }
  bool operator()(const Insert& insert) const {
    return insert.route->list_waves(portal.bind.values, waves) && stays_with_its_keys();
  }
  bool operator()(const CopyIn& copy) const {
    return (copy.keyspace == nullptr || !copy.keyspace->waves) && stays_with_its_keys();
  }
  bool operator()(const Explain& explain) const { return !explain.runs; }
  bool operator()(const CreateAs& /*create*/) const { return false; }
  bool operator()(const Refresh& /*refresh*/) const { return false; }
  // DDL holds the cluster lock, which a switch needs too.
  bool operator()(const auto& /*other*/) const { return true; }

  bool reach(const Reach& reach) const {
    const bool is_keyed = reach.route->list_waves(portal.bind.values, waves);
    if (!may_change_rows(portal.plan())) return true;
    return is_keyed && !reach.is_obstructed(reach.route->shards(portal.bind.values)) &&
           stays_with_its_keys();
  }
  bool stays_with_its_keys() const {
    const Plan& plan = portal.plan();
    return !portal.statement->sends_errands() && !plan.effects.writes_reference &&
           (!plan.destination || plan.destination->list_waves(portal.bind.values, waves));
  }
};

Task<> hold_waves(Context& context, const Portal& portal, placement::WaveList waves, bool all) {
  auto& transaction = context.transaction;
  waves.erase(
      std::ranges::remove_if(waves, [](auto* wave) { return wave->has_switched.load(); }).begin(),
      waves.end());
  const bool is_in_block = transaction.block() != transaction::Transaction::Block::none;
  if (!all && !is_in_block && !waves.empty() && calls_procedure(portal))
    co_return co_await transaction::keep_waves(context.participants(), std::move(waves));
  if (keeps_snapshot(context, portal.plan())) all |= is_in_block || !waves.empty();
  if (!all && waves.empty()) co_return;

  context.running.opened_for_gates |= transaction.untouched();
  transaction.open_implicit();
  if (transaction.needs_cut()) co_await transaction.take_cut();
  co_await (all ? transaction::enter_all_waves(context.participants(), portal.statement->catalog)
                : transaction::enter_waves(context.participants(), std::move(waves)));
}

}  // namespace

bool pin_epoch(Context& context, const Portal& portal) {
  const std::int64_t epoch = portal.catalog().epoch;
  auto& pin = context.borrower.epoch;
  if (!pin) {
    backend::Cluster& cluster = context.participants().cluster();
    pin.emplace(cluster.epochs, epoch);
    if (cluster.catalog()->epoch > epoch) pin.reset();
  }
  if (!pin || epoch < pin->epoch()) return false;
  context.participants().pins_epoch |=
      may_change_rows(portal.plan()) || keeps_snapshot(context, portal.plan());
  return true;
}

Task<> enter_gates(Context& context, const Portal& portal) {
  placement::WaveList waves;
  const bool all = !std::visit(WavesOfPlan{portal, waves}, portal.plan().action);
  return hold_waves(context, portal, std::move(waves), all);
}

Task<> enter_gates(Context& context, const Portal& portal, const Route& route) {
  placement::WaveList waves;
  route.list_waves(portal.bind.values, waves);
  return hold_waves(context, portal, std::move(waves), false);
}

Task<> wait_for_jobs(Context& context) {
  auto& participants = context.participants();
  auto jobs = std::exchange(context.borrower.awaited_jobs, {});
  auto& at_commit = context.transaction.jobs_to_await;
  const bool ends_now = context.transaction.block() != transaction::Transaction::Block::opened;
  // shoal.wait signs the id of a saga that no other session can see yet.
  const bool is_uncommitted =
      context.transaction.catalog_change().pending() ||
      std::ranges::any_of(jobs, [](const std::string& job) { return job.starts_with('+'); });
  if (is_uncommitted || (ends_now && participants.pins_epoch)) {
    at_commit.insert(at_commit.end(), jobs.begin(), jobs.end());
    co_return;
  }
  if (participants.pins_epoch) {
    throw Error("25001", "cannot wait for a job that may be waiting for this transaction")
        .hint("Commit first, and call shoal.wait in a statement of its own.");
  }
  context.borrower.epoch.reset();
  supervise(context);
  co_await transaction::await_jobs(participants, std::move(jobs));
}

}  // namespace shoal::executor
