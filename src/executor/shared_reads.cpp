#include "executor/shared_reads.h"

#include <algorithm>

namespace shoal::executor {
namespace {

using namespace std::chrono_literals;
using namespace wire::from_server;
using State = SharedReads::Read::State;

constexpr std::size_t kBatchesPerQueue = 2;
constexpr std::size_t kConnectionsPerShard = 8;
constexpr std::size_t kLargestBatch = 128;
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

void conclude(SharedReads::Read& read, State state) {
  read.state = state;
  read.borrower.signal.notify();
}

}  // namespace

class SharedReads::Batch {
 public:
  // Takes the reads that are waiting.
  void gather(Queue& queue) {
    const auto end =
        queue.waiting.begin() + static_cast<long>(std::min(queue.waiting.size(), kLargestBatch));
    reads_.assign(queue.waiting.begin(), end);
    queue.waiting.erase(queue.waiting.begin(), end);
  }

  // Reads across shards go last, between one pair of readings of the tallies.
  void send(backend::Connection& connection, const catalog::Catalog& newest) {
    std::erase_if(reads_, [&newest](Read* read) {
      const bool is_stale = read->planned.catalog->placement_version != newest.placement_version;
      if (is_stale) conclude(*read, State::declined);
      return is_stale;
    });
    const auto across = std::ranges::partition(reads_, std::logical_not(), &Read::bracket);
    first_across_ = reads_.size() - across.size();
    bracket_ = transaction::Bracket(connection.shard());
    for (Read* read : reads_) {
      if (!across.empty() && read == across.front()) transaction::Bracket::ask(connection);
      read->state = State::sent;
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
    for (; answered_ < reads_.size(); ++answered_) conclude(*reads_[answered_], State::declined);
  }

 private:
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
      if (heard_++ < first_across_) conclude(*reads_[answered_++], State::answered);
    }
    return true;
  }

  void take_tallies(const wire::Message& message) {
    if (message.type() == kDataRow) bracket_.take(message);
    if (message.type() != kPortalSuspended || !std::exchange(is_bracket_open_, true)) return;
    for (; answered_ < reads_.size(); ++answered_) {
      *reads_[answered_]->bracket = bracket_;
      conclude(*reads_[answered_], State::answered);
    }
  }

  std::vector<Read*> reads_;
  std::size_t first_across_ = 0;
  std::size_t heard_ = 0, answered_ = 0;
  transaction::Bracket bracket_;
  bool is_bracket_open_ = false;
};

SharedReads::Queue& SharedReads::queue_of(backend::Account& account,
                                          const backend::ProfilePtr& profile, ShardId shard) {
  if (shards_.size() <= shard) shards_.resize(shard + 1);
  auto found = queues_.find({profile.get(), shard});
  if (found == queues_.end()) {
    found = queues_.emplace(std::pair(profile.get(), shard), Queue{account, profile, shard}).first;
  }
  return found->second;
}

Task<bool> SharedReads::run(backend::Account& account, const backend::ProfilePtr& profile,
                            std::span<Read> reads) {
  ++readers_;
  for (Read& read : reads) {
    Queue& queue = queue_of(account, profile, read.shard);
    read.answer.clear();
    queue.waiting.push_back(&read);
    start_batch(queue);
  }
  for (Read& read : reads) {
    while (read.state == State::queued || read.state == State::sent) {
      if (read.state == State::queued && (read.borrower.cancelled || read.borrower.evicted)) {
        std::erase(queue_of(account, profile, read.shard).waiting, &read);
        break;
      }
      co_await read.borrower.signal.wait();
    }
  }
  --readers_;
  co_return std::ranges::all_of(reads, [](const Read& read) {
    return read.state == State::answered && !read.borrower.is_left_behind();
  });
}

void SharedReads::start_batch(Queue& queue) {
  if (queue.waiting.empty() || queue.gathering || queue.batches >= kBatchesPerQueue) return;
  if (shards_[queue.shard].connections < kConnectionsPerShard) {
    cluster_.loop().spawn(run_batch(queue));
  } else if (queue.batches == 0) {
    for (Read* read : queue.waiting) conclude(*read, State::declined);
    queue.waiting.clear();
  }
}

Task<> SharedReads::run_batch(Queue& queue) {
  const ShardId shard = queue.shard;
  ++shards_[shard].connections;
  ++queue.batches;
  queue.gathering = true;
  // Under load, fewer and larger batches are worth a moment's wait. A lone client gains nothing.
  if (readers_ > 1) {
    co_await cluster_.loop().lull();
  } else {
    co_await cluster_.loop().end_of_turn();
  }

  backend::Borrower borrower(cluster_.loop());
  std::optional<backend::Lease> lease;
  try {
    const auto catalog = cluster_.catalog();
    lease.emplace(
        co_await queue.account.borrow(borrower, catalog->shards.at(shard), {queue.profile}));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): each session meets it for itself
  }
  Batch batch;
  batch.gather(queue);
  queue.gathering = false;
  if (lease) {
    batch.send(**lease, *cluster_.catalog());
    start_batch(queue);
    if (readers_ == 1 && shards_[shard].usual_time < kWorthPolling)
      cluster_.loop().stay_awake(kWorthPolling);
    const auto start = net::Clock::now();
    co_await failure_of(batch.receive(**lease, borrower.signal, stall_time(shard)));
    auto& usual = shards_[shard].usual_time;
    usual += (net::Clock::now() - start - usual) / 16;
  }
  batch.decline_rest();

  const bool unfinished = lease && (*lease)->busy();
  if (!unfinished) {
    lease.reset();
    --shards_[shard].connections;
  }
  --queue.batches;
  start_batch(queue);
  if (unfinished) {
    co_await (*lease)->settle(kGrace);
    --shards_[shard].connections;
  }
}

net::Clock::duration SharedReads::stall_time(ShardId shard) const {
  return std::clamp(kStallFactor * shards_[shard].usual_time, kShortestStall, kLongestStall);
}

void SharedReads::forget_idle_queues() {
  std::erase_if(queues_, [](const auto& entry) { return entry.second.batches == 0; });
}

}  // namespace shoal::executor
