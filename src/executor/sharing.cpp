#include "executor/sharing.h"

#include "executor/clock.h"
#include "executor/spares.h"
#include "transaction/barrier.h"

namespace shoal::executor {

bool may_share(Context& context, const Portal& portal) {
  Planned& planned = *portal.statement;
  if (!planned.plan.shareable || !planned.cached || !portal.alone ||
      !context.transaction.untouched() || !context.transaction.temporary_relations().empty() ||
      context.transaction.profile()->isolation != "read committed") {
    return false;
  }
  if (planned.slow_until == net::Clock::time_point()) return true;
  if (net::Clock::now() > planned.slow_until) planned.slow_until = {};
  return false;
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
    if (!co_await context.shared_reads.run(context.account, context.transaction.profile(), reads)) {
      if (net::Clock::now() - start > context.shared_reads.stall_time(shards.front()))
        ban_from_sharing(*portal.statement);
      co_return std::nullopt;
    }
    if (is_one_cut(brackets)) co_return answers;
    co_await attempts.next();
  }
}

}  // namespace shoal::executor
