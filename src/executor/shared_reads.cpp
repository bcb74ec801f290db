#include "executor/shared_reads.h"

#include <algorithm>

namespace shoal::executor {
namespace {

using namespace std::chrono_literals;
using namespace wire::from_server;

constexpr std::size_t kLargestAnswer = 256 * 1024;
// A batch is taken to hold a slow read, or to wait for a lock, once it takes this many times the
// usual. On a busy machine a fixed time would call every batch stalled.
constexpr int kStallFactor = 8;
constexpr net::Clock::duration kShortestStall = 10ms, kLongestStall = 100ms;
// A stalled batch may finish unheard, which spares its connection.
constexpr auto kGrace = 200ms;
constexpr auto kBanForLargeAnswer = 10s;
// When a lone read is answered this soon, waking from sleep would be a good part of its time.
constexpr auto kWorthPolling = 300us;

}  // namespace

class SharedReads::Batch {
 public:
  explicit Batch(std::vector<Read*> reads) : reads_(std::move(reads)) {}

  // Reads across shards go last, between one pair of readings of the tallies.
  void send(backend::Connection& connection, const catalog::Catalog& newest) {
    std::erase_if(reads_, [&newest](Read* read) {
      const bool is_stale = read->planned.catalog->placement_version != newest.placement_version;
      if (is_stale) conclude(*read, Sharing::declined);
      return is_stale;
    });
    if (!reads_.empty() && reads_.front()->replica) check_replica(connection);
    const auto across = std::ranges::partition(reads_, std::logical_not(), &Read::bracket);
    first_across_ = reads_.size() - across.size();
    bracket_ = transaction::Bracket(connection.shard());
    for (Read* read : reads_) {
      if (!across.empty() && read == across.front()) transaction::Bracket::ask(connection);
      send_binding(connection, *read->planned.catalog, read->request);
      send_execution(connection, *read->planned.catalog, read->request);
    }
    if (!across.empty()) transaction::Bracket::ask(connection);
    connection.sync();
  }

  // Returns at the end of the exchange, or once the remaining reads are better off alone.
  Task<> receive(backend::Connection& connection, net::Signal& signal,
                 net::Clock::duration patience) {
    const net::Alarm stall(signal, patience);
    while (connection.busy()) {
      if (const auto message = connection.poll()) {
        if (answered_ < reads_.size() && !take(*message)) co_return;
      } else if (stall.rung()) {
        co_return;
      } else {
        co_await signal.wait();
      }
    }
  }

  void decline_rest() {
    for (; answered_ < reads_.size(); ++answered_) conclude(*reads_[answered_], Sharing::declined);
  }

 private:
  void check_replica(backend::Connection& connection) {
    const backend::Replica& replica = *reads_.front()->replica;
    if (replica.run != reads_.front()->lane) {
      for (Read* read : std::exchange(reads_, {})) conclude(*read, Sharing::declined);
      return;
    }
    const auto version = [](const Read* read) { return read->planned.catalog->version; };
    replica.send_check(connection, version(std::ranges::min(reads_, {}, version)));
  }

  bool take(const wire::Message& message) {
    if (heard_ == reads_.size() || (heard_ == first_across_ && !is_bracket_open_)) {
      take_tallies(message);
      return true;
    }
    Read& read = *reads_[heard_];
    if (message.type() == kNotice) return false;  // It may be about the lifted text.
    if (read.answer.size() + message.whole.size() > kLargestAnswer) {
      read.planned.slow_until = net::Clock::now() + kBanForLargeAnswer;
      return false;
    }
    read.answer += message.whole;
    if (message.type() == kCommandComplete || message.type() == kPortalSuspended) {
      if (heard_++ < first_across_) conclude(*reads_[answered_++], Sharing::answered);
    }
    return true;
  }

  void take_tallies(const wire::Message& message) {
    if (message.type() == kDataRow) bracket_.take(message);
    if (message.type() != kPortalSuspended || !std::exchange(is_bracket_open_, true)) return;
    for (; answered_ < reads_.size(); ++answered_) {
      *reads_[answered_]->bracket = bracket_;
      conclude(*reads_[answered_], Sharing::answered);
    }
  }

  std::vector<Read*> reads_;
  std::size_t first_across_ = 0;
  std::size_t heard_ = 0, answered_ = 0;
  transaction::Bracket bracket_;
  bool is_bracket_open_ = false;
};

Task<bool> SharedReads::run(backend::Account& account, const backend::ProfilePtr& profile,
                            transaction::ReplicaChoice& replicas, std::span<Read> reads) {
  for (Read& read : replicas.is_open() ? reads : std::span<Read>()) {
    read.replica = co_await replicas.choose(read.shard);
    read.lane = replicas.run_on(read.shard);
  }
  ++readers_;
  for (Read& read : reads) {
    if (usual_times_.size() <= read.shard) usual_times_.resize(read.shard + 1);
    read.answer.clear();
    Queue& queue = queue_of(account, profile, read.shard, read.lane);
    if (!queue.replica) queue.replica = read.replica;
    enqueue(queue, read);
  }
  for (Read& read : reads) {
    if (read.state == Sharing::answered) continue;
    Queue& queue = queue_of(account, profile, read.shard, read.lane);
    while (is_under_way(queue, read)) co_await read.borrower.signal.wait();
  }
  --readers_;
  co_return std::ranges::all_of(reads, [](const Read& read) {
    return read.state == Sharing::answered && !read.borrower.is_left_behind();
  });
}

Task<> SharedReads::run_batch(Queue& queue) {
  const ShardId shard = queue.shard;
  // Under load, fewer and larger batches are worth a moment's wait. A lone client gains nothing.
  if (readers_ > 1) {
    co_await cluster().loop().lull();
  } else {
    co_await cluster().loop().end_of_turn();
  }

  backend::Borrower borrower(cluster().loop());
  std::vector<Read*> reads;
  auto lease = co_await gather(queue, borrower, reads);
  Batch batch(std::move(reads));
  if (lease) {
    batch.send(**lease, *cluster().catalog());
    start_batch(queue);
    if (readers_ == 1 && usual_times_[shard] < kWorthPolling)
      cluster().loop().stay_awake(kWorthPolling);
    const auto start = net::Clock::now();
    co_await failure_of(batch.receive(**lease, borrower.signal, stall_time(shard)));
    auto& usual = usual_times_[shard];
    usual += (net::Clock::now() - start - usual) / 16;
  }
  batch.decline_rest();

  const bool unfinished = lease && (*lease)->busy();
  if (!unfinished) {
    lease.reset();
    free_connection(shard);
  }
  make_way(queue);
  if (unfinished) {
    co_await (*lease)->settle(kGrace);
    free_connection(shard);
  }
}

net::Clock::duration SharedReads::stall_time(ShardId shard) const {
  return std::clamp(kStallFactor * usual_times_[shard], kShortestStall, kLongestStall);
}

}  // namespace shoal::executor
