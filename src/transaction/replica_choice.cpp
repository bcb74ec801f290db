#include "transaction/replica_choice.h"

namespace shoal::transaction {
namespace {

// No other replica is ever fresh enough for a session that reads without a pause. After so many
// reads it waits for one, or a new replica would stay idle.
constexpr int kReadsInATurn = 500;

}  // namespace

void ReplicaChoice::open(std::int64_t catalog_version) {
  is_open_ = true;
  catalog_version_ = catalog_version;
  waits_until_.reset();
}

void ReplicaChoice::close() {
  const std::uint64_t now = account_.cluster().unique_number();
  for (Use& use : uses_) {
    if (std::exchange(use.is_chosen, false)) use.ended_at = now;
    use.replica.reset();
  }
  is_open_ = borrower_.reads_replicas = false;
  if (reads_without_wait_ > 0) --reads_without_wait_;
}

Task<backend::ReplicaPtr> ReplicaChoice::choose(ShardId shard) {
  if (uses_.size() <= shard) uses_.resize(shard + 1);
  Use& use = uses_[shard];
  if (use.is_chosen) co_return use.replica;

  const auto& shards = account_.cluster().catalog()->shards;
  if (shard < shards.size() && !shards[shard].replicas.empty()) {
    backend::ReplicaWatch& watch = account_.replicas_of(shard);
    backend::Freshness needed{catalog_version_, floor_, use.ended_at, use.run};
    use.replica = watch.choose(needed);
    const bool ends_turn = watch.replicas().size() > 1 && ++use.reads >= kReadsInATurn;
    if ((!use.replica || ends_turn) && reads_without_wait_ == 0) {
      use.reads = 0;
      if (!waits_until_) waits_until_ = net::Clock::now() + backend::ReplicaWatch::kPatience;
      use.replica = co_await watch.await(borrower_, needed, *waits_until_);
    }
  }
  use.is_chosen = true;
  use.run = use.replica ? use.replica->run : 0;
  borrower_.reads_replicas |= use.replica != nullptr;
  co_return use.replica;
}

ShardSet ReplicaChoice::shards() const {
  ShardSet shards;
  for (std::size_t shard = 0; shard < uses_.size(); ++shard) {
    if (uses_[shard].replica) shards.push_back(static_cast<ShardId>(shard));
  }
  return shards;
}

void ReplicaChoice::send_check(backend::Connection& connection) const {
  const Use& use = uses_.at(connection.shard());
  if (!use.replica) return;
  if (use.replica->run != use.run) throw Error("08006", "lost the connection to a replica");
  use.replica->send_check(connection, catalog_version_);
}

}  // namespace shoal::transaction
