#include "executor/shared_writes.h"

#include "planner/shared_write.h"

namespace shoal::executor {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSmallestCrowd = 3;
// A batch's sessions are answered together, and so for a moment none has a write under way.
constexpr auto kCrowdMemory = 10ms;
constexpr std::size_t kPercentAwaited = 75;
constexpr auto kLongestWaitForCompany = 1ms;
constexpr int kMostSharedTries = 3;
// The next batch waits no longer for this one, so that slow disks and standbys work side by side.
constexpr auto kHeadStart = 5ms;
constexpr auto kHeadStartInLane = 100ms;
constexpr auto kLaneTime = 1s;
constexpr auto kBanForError = 100ms;
constexpr auto kWatchInterval = 100ms;
constexpr auto kPatienceWhenCancelled = 1s;

// In a lane there is only one row, so the batch may wait for it.
constexpr backend::Statement kAllowWaiting{
    "SELECT pg_catalog.set_config('lock_timeout', '0', true)",
    {},
    backend::own_id(backend::OwnStatement::allow_waiting)};
// Set in the ids of the statements that go with a plan.
constexpr std::uint64_t kSumForm = std::uint64_t{1} << 59, kCheckForm = std::uint64_t{1} << 58;

Error unknown_outcome() {
  return Error("08007", "stopped waiting for the commit of a write, which may yet take effect")
      .hint("Look at the row before you run the statement again.");
}

}  // namespace

class SharedWrites::Batch {
 public:
  Batch(std::vector<SharedWrite*> writes, SharedWrites& owner)
      : writes_(std::move(writes)), owner_(owner) {
    const catalog::Catalog& newest = *owner.cluster().catalog();
    std::erase_if(writes_, [&](SharedWrite* write) {
      const bool is_stale =
          write->planned.catalog->version != newest.version || write->borrower.is_left_behind();
      if (is_stale) conclude(*write, Sharing::declined);
      return is_stale;
    });
    // Batches lock rows in one order, so they never wait for each other in a ring.
    std::ranges::sort(writes_, {}, &SharedWrite::row);
    // A session that stops waiting takes its own pin with it.
    if (!writes_.empty()) pin_.emplace(owner.cluster().epochs, writes_[0]->planned.catalog->epoch);
  }

  bool empty() const { return writes_.empty(); }

  void send(backend::Connection& connection, bool is_in_lane) {
    is_in_lane_ = is_in_lane;
    if (is_in_lane) {
      connection.queue_call(kAllowWaiting);
      statements_.emplace_back();
    }
    for (std::size_t first = 0; first < writes_.size(); first = statements_.back().end)
      statements_.push_back({first, send_from(first, connection)});
    if (writes_.size() > 1) send_checks(connection);
    connection.sync();
  }

  void take(const wire::Message& message) {
    using namespace wire::from_server;
    if (message.type() == kReady) return failure_ ? hand_back(*failure_) : commit();
    // What the commit says, it says to all.
    const Statement hearers = heard_ < statements_.size() ? statements_[heard_] : everyone();
    for (SharedWrite* write : writes_of(hearers)) {
      if (write != nullptr) write->answer += message.whole;
    }
    if (message.type() == kCommandComplete) ++heard_;
  }

  // It proves a rollback only once the shard is ready again: a crash may follow a commit's error.
  void fail(const Error& error) { failure_ = error; }

  // Nobody can say whether it has committed.
  void abandon(const Error& error) {
    for (SharedWrite*& write : writes_) leave_in_doubt(write, error);
  }

  // To cancel the batch would end the others' wait for a standby too.
  void let_cancelled_go() {
    for (SharedWrite*& write : writes_) {
      if (write != nullptr && write->borrower.cancelled) leave_in_doubt(write, unknown_outcome());
    }
  }

 private:
  // The writes that one statement stands for. The router's own statements have none.
  struct Statement {
    std::size_t begin = 0, end = 0;
  };

  Statement everyone() const { return {0, writes_.size()}; }
  std::span<SharedWrite*> writes_of(Statement statement) {
    return std::span(writes_).subspan(statement.begin, statement.end - statement.begin);
  }

  // Sends one statement, for this write and those that add up with it. Returns where they end.
  std::size_t send_from(std::size_t first, backend::Connection& connection) {
    const SharedWrite& leader = *writes_[first];
    const planner::SharedWrite& plan = *leader.planned.plan.shared_write;
    Request request = leader.request;
    std::size_t end = first + 1;
    std::optional<planner::Total> total;
    for (std::size_t i = end; plan.sum && i < writes_.size() && writes_[i]->row == leader.row;
         ++i) {
      if (&writes_[i]->planned != &leader.planned) continue;
      if (!total) total.emplace(plan, leader.request.values);
      if (total->add(writes_[i]->request.values)) std::swap(writes_[i], writes_[end++]);
    }
    std::vector<Value> values;
    if (total && plan.sum && end > first + 1) {
      request.values = values = total->parameters();
      if (!plan.sum->sql.empty())
        request.statement = {plan.sum->sql, leader.planned.types, leader.planned.id | kSumForm};
    }
    send_binding(connection, *leader.planned.catalog, request);
    send_execution(connection, *leader.planned.catalog, request);
    return end;
  }

  // DDL may have given a table a trigger, say, of which the router has not heard.
  void send_checks(backend::Connection& connection) {
    std::vector<Oid> checked;
    for (const SharedWrite* write : writes_) {
      const planner::SharedWrite& plan = *write->planned.plan.shared_write;
      if (std::ranges::count(checked, plan.table) > 0) continue;
      checked.push_back(plan.table);
      connection.queue_call({plan.check_sql, {}, write->planned.id | kCheckForm});
      statements_.emplace_back();
    }
  }

  // The shard has rolled everything back.
  void hand_back(const Error& error) {
    auto culprits = writes_of(heard_ < statements_.size() ? statements_[heard_] : Statement());
    if (culprits.empty()) culprits = writes_of(everyone());
    for (SharedWrite* write : writes_) {
      if (write != nullptr) write->may_try_again = true;
    }
    const bool is_locked = error.sqlstate() == "55P03" && heard_ < statements_.size();
    for (SharedWrite* write : culprits) {
      if (write == nullptr) continue;
      write->may_try_again = is_locked && !is_in_lane_ && write->row != 0;
      if (write->may_try_again) owner_.give_lane(write->row);
      if (!is_locked && !(is_in_lane_ && error.sqlstate() == "57014"))
        write->planned.slow_until = net::Clock::now() + kBanForError;
    }
    for (SharedWrite*& write : writes_) release(write, Sharing::declined);
  }

  void commit() {
    if (is_in_lane_ && writes_.size() > 1 && writes_[0] != nullptr)
      owner_.give_lane(writes_[0]->row);
    for (SharedWrite*& write : writes_) release(write, Sharing::answered);
  }

  static void leave_in_doubt(SharedWrite*& write, const Error& error) {
    if (write != nullptr) write->doubt = error;
    release(write, Sharing::answered);
  }

  static void release(SharedWrite*& write, Sharing state) {
    if (write != nullptr) conclude(*std::exchange(write, nullptr), state);
  }

  std::vector<SharedWrite*> writes_;  // Null once its session has been let go.
  SharedWrites& owner_;
  std::optional<backend::EpochPin> pin_;
  std::vector<Statement> statements_;
  std::size_t heard_ = 0;
  std::optional<Error> failure_;
  bool is_in_lane_ = false;
};

SharedWrites::Presence::Presence(SharedWrites& writes) : writes_(writes) {
  const auto now = net::Clock::now();
  if (++writes.writers_ >= kSmallestCrowd) writes.crowded_until_ = now + kCrowdMemory;
  is_in_crowd_ = now < writes.crowded_until_;
}

Task<bool> SharedWrites::run(backend::Account& account, const backend::ProfilePtr& profile,
                             SharedWrite& write) {
  const backend::ProfilePtr limited = with_limits(account, profile);
  for (int tries = 0; tries < kMostSharedTries && !write.borrower.cancelled; ++tries) {
    write.answer.clear();
    Queue& queue = queue_of(account, limited, write.shard, lane_of(write));
    ++sharers_;
    enqueue(queue, write);
    note_arrival();
    while (is_under_way(queue, write)) co_await write.borrower.signal.wait();
    --sharers_;
    if (write.doubt) throw std::move(*write.doubt);
    if (!std::exchange(write.may_try_again, false)) break;
  }
  co_return write.state == Sharing::answered;
}

// A batch that has locked some rows hardly waits for another: it would hold up their writers, and
// could close a cycle of waits. Neither limit applies to the commit's flush.
const backend::ProfilePtr& SharedWrites::with_limits(backend::Account& account,
                                                     const backend::ProfilePtr& profile) {
  backend::ProfilePtr& limited = limited_[profile];
  if (!limited) {
    backend::Settings settings = profile->settings;
    settings[std::string(backend::kLockTimeout)] = "2ms";
    settings[std::string(backend::kStatementTimeout)] = "100ms";
    settings[std::string(backend::kForBatches)] = "on";
    limited = account.intern(std::move(settings));
  }
  return limited;
}

// Clients that have just been answered are about to write again, and a commit costs as much as
// several writes. So batches wait for most of them, though no longer than a batch takes.
Task<> SharedWrites::await_company(net::Signal& signal) {
  if (!has_company()) {
    const net::Alarm enough(signal,
                            std::min<net::Clock::duration>(usual_time_, kLongestWaitForCompany));
    gatherers_.push_back(&signal);
    co_await signal.wait();
    std::erase(gatherers_, &signal);
  }
  co_await cluster().loop().lull();
}

bool SharedWrites::has_company() const {
  return waiting() * 100 >= std::max(most_sharers_, earlier_most_sharers_) * kPercentAwaited;
}

void SharedWrites::note_arrival() {
  if (const auto now = net::Clock::now(); now > period_end_) {
    earlier_most_sharers_ = now > period_end_ + kCrowdMemory ? 0 : most_sharers_;
    most_sharers_ = 0;
    period_end_ = now + kCrowdMemory;
  }
  most_sharers_ = std::max(most_sharers_, sharers_);
  if (!has_company()) return;
  for (net::Signal* gatherer : gatherers_) gatherer->notify();
}

Task<> SharedWrites::run_batch(Queue& queue) {
  const ShardId shard = queue.shard;
  Queue* held_back = &queue;
  backend::Borrower borrower(cluster().loop());
  co_await await_company(borrower.signal);
  std::vector<SharedWrite*> writes;
  if (auto lease = co_await gather(queue, borrower, writes)) {
    Batch batch(std::move(writes), *this);
    if (!batch.empty()) {
      batch.send(**lease, queue.lane != 0);
      const auto start = net::Clock::now();
      co_await follow(batch, **lease, borrower, held_back);
      usual_time_ += (net::Clock::now() - start - usual_time_) / 16;
    }
  }
  free_connection(shard);
  if (held_back != nullptr) make_way(*held_back);
}

// To the end of the exchange. Clears `queue` if it makes way before that.
Task<> SharedWrites::follow(Batch& batch, backend::Connection& connection,
                            backend::Borrower& borrower, Queue*& queue) {
  const auto overdue_at = net::Clock::now() + kPatienceWhenCancelled;
  std::optional<net::Alarm> alarm(std::in_place, borrower.signal,
                                  queue->lane == 0 ? kHeadStart : kHeadStartInLane);
  while (connection.busy()) {
    try {
      if (const auto message = connection.poll()) {
        batch.take(*message);
        continue;
      }
    } catch (const Error& error) {
      connection.broken() ? batch.abandon(error) : batch.fail(error);
      continue;
    }
    if (alarm->rung()) {
      if (queue != nullptr) make_way(*std::exchange(queue, nullptr));
      if (net::Clock::now() > overdue_at) batch.let_cancelled_go();
      if (cluster().loop().stopping()) co_return batch.abandon(backend::Borrower::eviction());
      alarm.emplace(borrower.signal, kWatchInterval);
    }
    co_await borrower.signal.wait();
  }
}

std::uint64_t SharedWrites::lane_of(const SharedWrite& write) const {
  const auto found = contended_.find(write.row);
  return found != contended_.end() && net::Clock::now() < found->second ? write.row : 0;
}

void SharedWrites::give_lane(std::uint64_t row) {
  contended_[row] = net::Clock::now() + kLaneTime;
}

void SharedWrites::tidy_up() {
  forget_idle_queues();
  limited_.clear();
  const auto now = net::Clock::now();
  boost::unordered::erase_if(contended_, [now](const auto& entry) { return entry.second < now; });
}

}  // namespace shoal::executor
