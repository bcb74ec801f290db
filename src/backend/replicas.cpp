#include "backend/replicas.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/cluster.h"

namespace shoal::backend {
namespace {

using namespace std::chrono_literals;

constexpr net::Clock::duration kMarkInterval = 250ms;
constexpr net::Clock::duration kShortestPoll = 1ms;
constexpr auto kWatchAfterUse = 10s;
// A replica that is silent for so long loses its reads.
constexpr auto kProbeTimeout = 2s;
constexpr auto kPauseAfterFailure = 1s;

Task<> pause_probes(Borrower& prober, net::Clock::duration time) {
  for (const net::Alarm alarm(prober.signal, time); !alarm.rung();) co_await prober.signal.wait();
}

}  // namespace

void Replica::send_check(Connection& connection, std::int64_t catalog_version) const {
  connection.send_quietly(
      fmt::format("SELECT shoal.require_replay({}, {})", passed.lsn, catalog_version));
}

void Replica::cut_off() {
  if (pool) std::exchange(pool, nullptr)->target.tenure->end();
}

ReplicaWatch::ReplicaWatch(Account& account, ShardId shard)
    : account_(account), shard_(shard), prober_(account.cluster().loop()) {}

ReplicaPtr ReplicaWatch::choose(const Freshness& needed) {
  keep_watching();
  for (std::size_t i = 0; i < replicas_.size(); ++i) {
    const ReplicaPtr& replica = replicas_[(turn_ + i) % replicas_.size()];
    if (!suits(*replica, needed)) continue;
    if (replica->run != needed.last_run) turn_ += i + 1;
    return replica;
  }
  return nullptr;
}

Task<ReplicaPtr> ReplicaWatch::await(Borrower& borrower, Freshness needed,
                                     net::Clock::time_point deadline) {
  // It is picked beforehand, or the quickest would get every session.
  ReplicaPtr awaited;
  for (std::size_t i = 0; i < replicas_.size() && !awaited; ++i) {
    const ReplicaPtr& replica = replicas_[turn_++ % replicas_.size()];
    if (keeps_up(*replica)) awaited = replica;
  }
  if (!awaited) co_return choose(needed);
  is_urgent_ = true;
  prober_.signal.notify();

  waiters_.push_back(&borrower.signal);
  const net::Alarm limit(borrower.signal, deadline - net::Clock::now());
  while (!suits(*awaited, needed) && keeps_up(*awaited) && !limit.rung() && !borrower.cancelled &&
         !borrower.evicted) {
    co_await borrower.signal.wait();
  }
  std::erase(waiters_, &borrower.signal);
  borrower.throw_if_interrupted();
  co_return suits(*awaited, needed) ? awaited : choose(needed);
}

bool ReplicaWatch::suits(const Replica& replica, const Freshness& needed) const {
  const Cluster& cluster = account_.cluster();
  const LogMark& passed = replica.passed;
  return replica.is_listed && passed.moment > needed.floor &&
         (replica.run == needed.last_run || passed.moment > needed.last_read) &&
         passed.catalog_version >= needed.catalog_version &&
         cluster.loop().now() - passed.time <= cluster.limits().max_replica_lag;
}

// The age of the first mark that it has not passed.
net::Clock::duration ReplicaWatch::arrears_of(const Replica& replica) const {
  const auto next = std::ranges::upper_bound(marks_, replica.passed.moment, {}, &LogMark::moment);
  const LogMark* mark = next != marks_.end() ? &*next : asked_ ? &*asked_ : nullptr;
  return mark != nullptr ? net::Clock::now() - mark->time : net::Clock::duration();
}

bool ReplicaWatch::keeps_up(const Replica& replica) const {
  return replica.is_listed && !replica.has_failed && !has_failed_ &&
         arrears_of(replica) < kPatience;
}

void ReplicaWatch::wake_waiters() {
  for (net::Signal* waiter : waiters_) waiter->notify();
}

bool ReplicaWatch::is_wanted() const {
  const net::Loop& loop = account_.cluster().loop();
  return !loop.stopping() && loop.now() - wanted_at_ < kWatchAfterUse;
}

void ReplicaWatch::keep_watching() {
  net::Loop& loop = account_.cluster().loop();
  wanted_at_ = loop.now();
  read_topology();
  if (!std::exchange(is_watching_, true)) loop.spawn(watch_primary());
  // By position, since a watcher reads the topology too.
  for (std::size_t i = 0; i < replicas_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (replicas_[i]->is_listed && !std::exchange(replicas_[i]->is_watched, true))
      loop.spawn(watch_replica(replicas_[i]));
  }
}

void ReplicaWatch::read_topology() {
  Cluster& cluster = account_.cluster();
  const catalog::Topology& topology = cluster.control().topology;
  const std::uint64_t generation = topology.generation(shard_);
  if (std::exchange(generation_, generation) == generation) return;
  for (const ReplicaPtr& replica : replicas_) replica->is_listed = false;
  if (const auto shard = topology.of(shard_)) {
    for (const catalog::Server& server : shard->servers) {
      if (server.state != catalog::Server::State::replica) continue;
      auto known = std::ranges::find_if(
          replicas_, [&](const ReplicaPtr& replica) { return replica->server.id == server.id; });
      if (known == replicas_.end())
        known = replicas_.insert(known, std::make_shared<Replica>(cluster.loop(), server));
      (*known)->is_listed = true;
    }
  }
  std::erase_if(replicas_,
                [](const ReplicaPtr& one) { return !one->is_listed && !one->is_watched; });
}

// The position of a replica, or else of the primary.
Task<std::uint64_t> ReplicaWatch::ask(Borrower& prober, std::optional<Lease>& lease,
                                      Replica* replica) {
  Cluster& cluster = account_.cluster();
  prober.supervised = true;
  prober.deadline.emplace(prober.signal, kProbeTimeout);
  if (!lease) {
    const catalog::Snapshot catalog = cluster.catalog();
    Wish wish{account_.intern({{"default_transaction_isolation", "read committed"},
                               {"default_transaction_read_only", "off"}})};
    wish.replica = replica;
    lease.emplace(co_await account_.borrow(prober, catalog->shards.at(shard_), std::move(wish)));
  }
  if (replica != nullptr) {
    (*lease)->send_call("SELECT shoal.replay_position()");
  } else {
    (*lease)->send_call("SELECT shoal.log_position($1)", {cluster.control().secret()});
  }
  const Rows answer = co_await (*lease)->own_rows();
  prober.deadline.reset();
  if (!answer.at(0).at(0)) throw Error("55000", "the server is no longer a replica");
  co_return std::stoull(*answer[0][0]);
}

Task<> ReplicaWatch::watch_primary() {
  std::optional<Lease> lease;
  for (marks_.clear(); is_wanted();) {
    has_failed_ = (co_await failure_of(mark_primary(lease))).has_value();
    asked_.reset();
    if (has_failed_) {
      lease.reset();
      wake_waiters();
    }
    for (const net::Alarm due(prober_.signal, kMarkInterval);
         !due.rung() && (has_failed_ || !is_urgent_);) {
      co_await prober_.signal.wait();
    }
  }
  is_watching_ = has_failed_ = false;
}

Task<> ReplicaWatch::mark_primary(std::optional<Lease>& lease) {
  Cluster& cluster = account_.cluster();
  is_urgent_ = false;
  asked_ = {cluster.unique_number(), cluster.catalog()->version, net::Clock::now()};
  asked_->lsn = co_await ask(prober_, lease, nullptr);
  while (!marks_.empty() && asked_->time - marks_.front().time > cluster.limits().max_replica_lag)
    marks_.pop_front();
  marks_.push_back(*asked_);
  for (const ReplicaPtr& replica : replicas_) replica->prober.signal.notify();
}

void ReplicaWatch::start_run(Replica& replica) {
  replica.run = account_.cluster().unique_number();
  replica.passed = {};
}

// It goes on for the reads that are under way, which would wait for a frozen server for ever.
Task<> ReplicaWatch::watch_replica(ReplicaPtr replica) {
  constexpr long kOwnReferences = 2;
  std::optional<Lease> lease;
  start_run(*replica);
  while ((is_wanted() && replica->is_listed) ||
         (replica.use_count() > kOwnReferences && !account_.cluster().loop().stopping())) {
    const auto failure = co_await failure_of(follow_replay(*replica, lease));
    if (!failure) continue;
    lease.reset();
    replica->has_failed = true;
    start_run(*replica);
    if (replica->prober.is_overdue()) replica->cut_off();
    wake_waiters();
    co_await pause_probes(replica->prober, kPauseAfterFailure);
  }
  replica->is_watched = replica->has_failed = false;
  start_run(*replica);
}

// One poll, and the pause after it.
Task<> ReplicaWatch::follow_replay(Replica& replica, std::optional<Lease>& lease) {
  const std::uint64_t newest = marks_.empty() ? 0 : marks_.back().moment;
  const std::uint64_t replayed = co_await ask(replica.prober, lease, &replica);
  replica.has_failed = false;
  // Positions can be compared only within one history.
  read_topology();
  const auto passed = std::find_if(marks_.rbegin(), marks_.rend(),
                                   [&](const LogMark& mark) { return mark.lsn <= replayed; });
  if (replica.is_listed && passed != marks_.rend() && passed->moment > replica.passed.moment) {
    replica.passed = *passed;
    wake_waiters();
  }
  const bool is_behind = !marks_.empty() && marks_.back().moment > replica.passed.moment;
  if (is_behind && marks_.back().moment > newest) co_return;
  const net::Alarm due(replica.prober.signal,
                       is_behind ? std::clamp(arrears_of(replica) / 2, kShortestPoll, kMarkInterval)
                                 : kMarkInterval);
  co_await replica.prober.signal.wait();
}

}  // namespace shoal::backend
