#include "transaction/deadlock_watch.h"

#include "base/bytes.h"

namespace shoal::transaction {
namespace {

using Stance = catalog::Stall::Stance;

// A statement that can give way is known first, so that it is chosen before one that would fail.
int samples_to_stall(Stance stance) {
  return stance == Stance::gives_way ? 2 : 3;
}

}  // namespace

void DeadlockWatch::sample() {
  using namespace std::chrono;
  if (++samples_ == 1) {
    since_ = duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
  }
  if (samples_ < samples_to_stall(stance_) || participants_.held().size() < 2) return;
  catalog::Stall stall{stance_, since_, !participants_.begin_sql.empty()};
  for (const auto& [shard, member] : participants_.held()) {
    if (member.is_replica) continue;
    const backend::Connection& connection = *member.connection;
    if (connection.broken() || connection.link().cancel_key.size() < sizeof(std::int32_t)) continue;
    stall.backends.push_back(
        {shard, load_big<std::int32_t>(connection.link().cancel_key.data()), member.prepared_as});
  }
  if (!participants_.stall_report || stall != reported_) report(std::move(stall));
}

void DeadlockWatch::report(catalog::Stall stall) {
  reported_ = std::move(stall);
  addressee_ = std::make_shared<DeadlockWatch*>(this);
  auto& cluster = participants_.cluster();
  participants_.stall_report = cluster.control().report_stall(
      reported_,
      [&loop = cluster.loop(), addressee = std::weak_ptr(addressee_)](catalog::Deadlock deadlock) {
        loop.post([addressee, deadlock = std::move(deadlock)] {
          if (const auto watch = addressee.lock()) (*watch)->become_victim(deadlock);
        });
      });
}

void DeadlockWatch::become_victim(catalog::Deadlock deadlock) {
  if (!std::exchange(participants_.stall_report, nullptr) || !cancels_.expired()) return;
  verdict_ = std::move(deadlock);
  const auto until_done = std::make_shared<bool>();
  cancels_ = until_done;
  // Not only the busy ones: a Bind that was merely flushed may wait too.
  for (auto& [shard, member] : participants_.held()) {
    if (!member.prepared && !member.connection->broken()) member.connection->cancel(until_done);
  }
}

Error DeadlockWatch::error() const {
  return Error("40P01", "deadlock detected")
      .detail(verdict_.value_or(catalog::Deadlock{}).description)
      .hint("The transactions waited for each other on different shards. Run this one again.");
}

Task<> DeadlockWatch::recover() {
  while (!cancels_.expired() && !borrower_.evicted) {
    const net::Alarm pause(borrower_.signal, std::chrono::milliseconds(1));
    co_await borrower_.signal.wait();
  }
  verdict_.reset();
}

void DeadlockWatch::forget() {
  samples_ = 0;
  participants_.stall_report.reset();
}

}  // namespace shoal::transaction
