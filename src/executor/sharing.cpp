#include "executor/sharing.h"

#include "executor/clock.h"
#include "executor/spares.h"
#include "planner/shared_write.h"
#include "transaction/barrier.h"

namespace shoal::executor {
namespace {

// A write may spend some tenths of a second in batches before its own timeouts begin.
bool is_short_timeout(std::chrono::milliseconds timeout) {
  return timeout.count() > 0 && timeout < std::chrono::seconds(1);
}

bool may_leave_session(Context& context, const Portal& portal) {
  Planned& planned = *portal.statement;
  if (!planned.cached || !portal.alone || !context.transaction.untouched() ||
      !context.transaction.temporary_relations().empty() ||
      context.transaction.profile()->isolation != "read committed") {
    return false;
  }
  if (planned.slow_until == net::Clock::time_point()) return true;
  if (net::Clock::now() > planned.slow_until) planned.slow_until = {};
  return false;
}

// Where no row is found, only the client's own text shows a constant that does not fit.
bool must_repeat_miss(const Portal& portal) {
  return portal.plan().shared_write->finds_row &&
         (portal.simple ? !portal.statement->is_plain_write
                        : !portal.named_statement && portal.plan().returns_rows);
}

}  // namespace

bool may_share(Context& context, const Portal& portal) {
  return portal.plan().shareable && may_leave_session(context, portal);
}

void ban_from_sharing(Planned& planned) {
  planned.slow_until = net::Clock::now() + std::chrono::seconds(1);
}

Task<std::optional<std::vector<std::string>>> read_shared_on(Context& context, const Portal& portal,
                                                             const ShardSet& shards,
                                                             Request request) {
  const planner::ClockUse clock = clock_use(portal);
  if (clock.transaction || clock.statement || !may_share(context, portal)) co_return std::nullopt;
  const auto hidden = hide_spares(context, portal, request);
  std::vector<std::string> answers(shards.size());
  std::vector<transaction::Bracket> brackets(shards.size());
  for (transaction::CutAttempts attempts(context.account, context.borrower);;) {
    std::vector<SharedReads::Read> reads;
    reads.reserve(shards.size());
    for (std::size_t i = 0; i < shards.size(); ++i) {
      reads.push_back({*portal.statement, shards[i], request, context.borrower, answers[i],
                       shards.size() > 1 ? &brackets[i] : nullptr});
    }
    const auto start = net::Clock::now();
    if (!co_await context.shared_reads.run(context.account, context.transaction.profile(),
                                           context.participants().replicas, reads)) {
      if (net::Clock::now() - start > context.shared_reads.stall_time(shards.front()))
        ban_from_sharing(*portal.statement);
      co_return std::nullopt;
    }
    if (is_one_cut(brackets)) co_return answers;
    co_await attempts.next();
  }
}

std::unique_ptr<SharedWrites::Presence> join_writers(Context& context, const Portal& portal) {
  const planner::Plan& plan = portal.plan();
  const backend::RouterSettings& settings = context.transaction.profile()->router;
  if (!plan.shared_write || !settings.shares_writes ||
      is_short_timeout(settings.statement_timeout) || is_short_timeout(settings.lock_timeout) ||
      (plan.returns_rows && portal.max_rows != 0) || context.borrower.trace != nullptr ||
      portal.statement->sends_errands() || !may_leave_session(context, portal) ||
      portal.statement->types.size() > portal.bind.values.size() ||
      !plan.shared_write->admits(portal.bind.values) || may_meet_spares(portal)) {
    return nullptr;
  }
  return std::make_unique<SharedWrites::Presence>(context.shared_writes);
}

Task<std::optional<Outcome>> write_shared(Context& context, const Portal& portal, ShardId shard,
                                          Request request, std::string* hold) {
  SharedWrite write{*portal.statement,
                    shard,
                    request,
                    context.borrower,
                    context.shared_answer,
                    portal.plan().shared_write->row_hash(portal.bind.values)};
  if (!co_await context.shared_writes.run(context.account, context.transaction.profile(), write))
    co_return std::nullopt;
  for (std::string_view rest = write.answer; must_repeat_miss(portal) && !rest.empty();) {
    const wire::Message message = wire::pop(rest);
    if (message.type() == wire::from_server::kCommandComplete &&
        wire::tag_count(wire::Reader(message.body()).string()) == 0) {
      co_return std::nullopt;
    }
  }
  co_return relay_shared(context, portal, shard, write.answer, hold);
}

Outcome relay_shared(Context& context, const Portal& portal, ShardId shard, std::string_view answer,
                     std::string* hold) {
  Relay relay(context.client, portal.catalog(), shard, hold);
  while (!answer.empty()) relay.take(wire::pop(answer));
  return std::move(relay.outcome);
}

}  // namespace shoal::executor
