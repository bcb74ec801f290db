#include "transaction/barrier.h"

#include <algorithm>

#include "transaction/tally.h"

namespace shoal::transaction {
namespace {

using namespace std::chrono_literals;

// About 20 s, in which recovery finishes what a dead router left.
constexpr int kMostFailures = 40;
constexpr net::Clock::duration kLongestHold = 4s;
constexpr auto kShardPatience = 500ms;
constexpr auto kRisePatience = 2s;
// A decided commit that takes longer to finish is in doubt, and writers should not wait for it.
constexpr auto kLongestDrain = 100ms;
constexpr int kQuickPolls = 4;

}  // namespace

// Does what it can: a shard that is down, slow or busy is left out.
class Barrier {
 public:
  explicit Barrier(net::Loop& loop) : borrower_(loop) {}

  static Task<> stand(std::shared_ptr<Barrier> self, backend::Account& account) {
    co_await self->raise(account);
    self->is_rising = false;
    for (net::Signal* reader : self->readers_) reader->notify();
    for (const net::Alarm limit(self->borrower_.signal, self->hold_);
         !self->readers_.empty() && !limit.rung();) {
      co_await self->borrower_.signal.wait();
    }
    self->is_calm = false;
    co_await self->in_time(self->lower());
    self->leases_.clear();
  }

  void add(net::Signal& reader, net::Clock::duration hold) {
    readers_.push_back(&reader);
    hold_ = std::max(hold_, hold);
  }
  void remove(net::Signal& reader) {
    std::erase(readers_, &reader);
    if (readers_.empty()) borrower_.signal.notify();
  }

  bool is_rising = true;
  bool is_calm = false;
  bool has_found_loss = false;

 private:
  // Says whether it succeeded.
  Task<bool> in_time(Task<> work) {
    borrower_.supervised = true;
    borrower_.deadline.emplace(borrower_.signal, kShardPatience);
    const bool failed = (co_await failure_of(std::move(work))).has_value();
    borrower_.deadline.reset();
    co_return !failed;
  }

  Task<> raise(backend::Account& account) {
    const catalog::Snapshot catalog = account.cluster().catalog();
    const ShardSet shards = account.cluster().living(catalog->all_shards());
    for (const ShardId shard : shards) co_await in_time(borrow(account, catalog->shards[shard]));
    // In shard order: deciders queue behind a barrier that waits, and other barriers behind them.
    for (const backend::Lease& lease : leases_) {
      if (co_await in_time(lock(*lease, account.cluster().control().secret())))
        locked_.push_back(&*lease);
    }
    co_await in_time(drain());
    if (locked_.size() != shards.size()) {
      is_calm = false;
    } else if (!is_calm) {
      co_await in_time(look_for_loss());
    }
  }

  Task<> borrow(backend::Account& account, const catalog::Shard& shard) {
    leases_.push_back(co_await account.borrow(borrower_, shard, {}));
  }

  static Task<> lock(backend::Connection& connection, std::string_view secret) {
    connection.send_quietly("BEGIN ISOLATION LEVEL READ COMMITTED");
    co_await connection.query("SELECT shoal.raise_barrier($1)", {secret});
  }

  Task<> drain() {
    const net::Alarm limit(borrower_.signal, kLongestDrain);
    for (int polls = 1;; ++polls) {
      is_calm = co_await tallies_agree(locked_);
      if (is_calm || limit.rung()) co_return;
      if (polls > kQuickPolls) co_await borrower_.sleep_for(1ms);
    }
  }

  // With nothing prepared and nothing being decided, the tallies can differ for one reason only.
  Task<> look_for_loss() {
    for (backend::Connection* shard : locked_) {
      const Rows prepared = co_await shard->query(
          "SELECT FROM pg_catalog.pg_prepared_xacts WHERE pg_catalog.starts_with(gid, 'shoal:')");
      if (!prepared.empty()) co_return;
    }
    is_calm = co_await tallies_agree(locked_);
    has_found_loss = !is_calm;
  }

  // The others are closed, which lets go as well.
  Task<> lower() {
    std::erase_if(leases_, [](const auto& lease) { return lease->busy() || lease->broken(); });
    for (const backend::Lease& lease : leases_) lease->send_query("ROLLBACK");
    for (const backend::Lease& lease : leases_) co_await lease->result();
  }

  backend::Borrower borrower_;
  std::vector<backend::Lease> leases_;
  std::vector<backend::Connection*> locked_;
  std::vector<net::Signal*> readers_;
  net::Clock::duration hold_{};
};

void CutAttempts::leave() {
  if (barrier_) std::exchange(barrier_, nullptr)->remove(borrower_.signal);
}

Task<> CutAttempts::next() {
  // Not at once, as the loss may be on shards that this reader does not use.
  const bool meets_loss = barrier_ && barrier_->has_found_loss && failures_ > 2;
  leave();
  if (meets_loss) {
    throw Error("XX001", "cannot take one snapshot of the shards: one of them has lost commits")
        .detail("A replica that was behind has been promoted, or a shard has been restored.")
        .hint("Repair the rows, then run SELECT shoal.accept_lost_commits().");
  }
  if (borrower_.reads_replicas) throw Error(kTornReplicas, "the replicas are out of step");
  if (++failures_ > kMostFailures) {
    throw Error("40001", "could not take one snapshot of the shards")
        .detail("A transaction has committed on some of its shards, and not on others.")
        .hint("Run the transaction again. If this lasts, see pg_prepared_xacts on each shard.");
  }
  if (failures_ > 1) {
    co_await borrower_.sleep_for(hold_ / 8);
    hold_ = std::min(2 * hold_, kLongestHold);
  }

  // One that is up already is not joined, so that the writers behind it get their turn.
  static thread_local std::weak_ptr<Barrier> latest;
  barrier_ = latest.lock();
  const bool is_new = !barrier_ || !barrier_->is_rising;
  if (is_new) latest = barrier_ = std::make_shared<Barrier>(borrower_.signal.loop());
  barrier_->add(borrower_.signal, hold_);
  if (is_new) borrower_.signal.loop().spawn(Barrier::stand(barrier_, account_));
  for (const net::Alarm limit(borrower_.signal, kRisePatience);
       barrier_->is_rising && !limit.rung();) {
    borrower_.throw_if_interrupted();
    co_await borrower_.signal.wait();
  }
}

Task<> CutAttempts::await_calm() {
  hold_ = kLongestHold / 4;
  do {
    co_await next();
  } while (!barrier_->is_calm);
}

}  // namespace shoal::transaction
