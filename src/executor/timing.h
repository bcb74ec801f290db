#pragma once

#include <algorithm>

#include "base/meters.h"
#include "executor/context.h"

namespace shoal::executor {

inline void reach_tier(Context& context, int tier) {
  if (context.running.depth > 0) context.running.tier = std::max(context.running.tier, tier);
}

// Enters a client's statement in the meters, whether or not it succeeds. Make it within a
// StatementScope; those inside a statement count as part of it.
class StatementTimer {
 public:
  StatementTimer(Context& context, const Portal& portal)
      : context_(context), start_(context.borrower.signal.loop().now()) {
    using namespace planner;
    has_tier_ = is_any<Routed, Insert, Execute>(portal.plan());
  }
  StatementTimer(const StatementTimer&) = delete;
  ~StatementTimer() {
    if (context_.running.depth != 1) return;
    const auto time = context_.borrower.signal.loop().now() - start_;
    Meters::own().statements[has_tier_ ? context_.running.tier : 0].observe(time);
  }

  // Outside a block, a write has been committed by its shard.
  void note_success(const Portal& portal) const {
    if (portal.plan().is_write && context_.running.depth == 1 &&
        context_.transaction.block() == transaction::Transaction::Block::none) {
      Meters::own().one_phase_commits.add();
    }
  }

 private:
  Context& context_;
  net::Clock::time_point start_;
  bool has_tier_;
};

}  // namespace shoal::executor
