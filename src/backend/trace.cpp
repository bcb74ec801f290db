#include "backend/trace.h"

namespace shoal::backend {

void Trace::begin(ShardId shard, std::string_view sql) {
  // It is being bound again, for a better snapshot.
  if (pending_.contains(shard) && runs_[pending_[shard].run].sql == sql) return;
  pending_[shard] = {runs_.size(), net::Clock::now()};
  runs_.push_back({shard, std::string(sql)});
}

void Trace::hear(ShardId shard, const wire::Message& message) {
  if (message.type() != wire::from_server::kCommandComplete) return;
  const auto pending = pending_.extract(shard);
  if (!pending) return;
  Run& run = runs_[pending.mapped().run];
  run.rows = wire::tag_count(wire::Reader(message.body()).string()).value_or(0);
  run.time = net::Clock::now() - pending.mapped().since;
}

}  // namespace shoal::backend
