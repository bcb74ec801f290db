#include "metastore/deadlocks.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/log.h"

namespace shoal::metastore {
namespace {

constexpr Duration kDeadlockInterval{250};

// Unique in the cluster, and in the order in which victims are chosen. Reports of one wait must get
// one name, or two routers could each take their own session for the later one.
std::string name_session(const catalog::Stall& stall, const std::string& router) {
  const auto first = stall.backends.empty() ? catalog::Stall::Backend{} : stall.backends.front();
  return fmt::format("{} {:020} {} {} {}", static_cast<int>(stall.stance), stall.since, router,
                     first.shard, first.pid);
}

bool session_gives_way(const std::string& session) {
  return session.front() - '0' == static_cast<int>(catalog::Stall::Stance::gives_way);
}

}  // namespace

DeadlockDetector::DeadlockDetector(const Registration& router)
    : router_(router),
      worker_("look for deadlocks", kDeadlockInterval,
              [this](const std::stop_token& stop) { look(stop); }) {}

std::shared_ptr<void> DeadlockDetector::report(catalog::Stall stall,
                                               catalog::DeadlockHandler handler) {
  const std::scoped_lock lock(mutex_);
  entries_[++last_entry_] = {name_session(stall, router_.id), std::move(stall), std::move(handler)};
  worker_.wake();
  return {this, [number = last_entry_](DeadlockDetector* detector) {
            const std::scoped_lock withdrawal(detector->mutex_);
            detector->entries_.erase(number);
          }};
}

// Shards are read at different moments, so a cycle counts only if each of its waits is seen twice.
// All of them then stood at the moment between the two readings.
void DeadlockDetector::look(const std::stop_token& stop) {
  if (!has_work()) return;
  const Addresses shards = router_.shards();
  std::erase_if(links_, [&](const auto& link) { return !shards.contains(link.first); });
  for (const auto& [shard, address] : shards) {
    links_.try_emplace(shard, Link{Connection(address, kBriefTimeout, stop)})
        .first->second.has_answered = true;
  }
  publish();
  const LockWaits first = read_waits();
  if (!own_victims(first).empty()) {
    LockWaits lasting;
    std::ranges::set_intersection(first, read_waits(), std::inserter(lasting, lasting.end()));
    for (const auto& [session, deadlock] : own_victims(lasting)) {
      if (!session_gives_way(session)) log::info("deadlock detected: " + deadlock.description);
      const std::scoped_lock lock(mutex_);
      for (const auto& [number, entry] : entries_) {
        if (entry.session == session) entry.handler(deadlock);
      }
    }
  }
  if (auto failure = std::exchange(failure_, std::nullopt)) throw std::move(*failure);
}

bool DeadlockDetector::has_work() {
  const std::scoped_lock lock(mutex_);
  return !entries_.empty() ||
         std::ranges::any_of(links_, [](const auto& link) { return link.second.has_report; });
}

// The clocks come first: whatever a listed backend began before then, it began for its session.
void DeadlockDetector::publish() {
  on_each_shard([](ShardId, Link& link) { link.clock = link.connection.value("SELECT now()"); });
  std::map<ShardId, std::vector<std::string>> backends;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [number, entry] : entries_) {
      for (const auto& [shard, pid, prepared_as] : entry.stall.backends) {
        backends[shard].push_back(fmt::format(R"(["{}", {}, "{}", {}])", entry.session, pid,
                                              prepared_as, entry.stall.in_transaction));
      }
    }
  }
  on_each_shard([&](ShardId shard, Link& link) {
    const bool had_report = std::exchange(link.has_report, backends.contains(shard));
    if (!link.has_report && !had_report) return;
    const auto stalled = link.has_report ? backends.at(shard) : std::vector<std::string>();
    link.connection.query("SELECT shoal.report_stalls($1, $2, $3)",
                          {router_.id, link.clock, fmt::format("[{}]", fmt::join(stalled, ","))});
  });
}

LockWaits DeadlockDetector::read_waits() {
  on_each_shard([](ShardId, Link& link) {
    link.waits = link.connection.query("SELECT * FROM shoal.lock_waits()");
  });
  LockWaits waits;
  for (auto& [shard, link] : links_) {
    for (const Row& row : std::exchange(link.waits, {})) {
      const auto field = [&row](std::size_t column) { return row.at(column).value_or(""); };
      waits.insert({shard, field(0), field(1), field(2), field(3), field(4), field(5), field(6)});
    }
  }
  return waits;
}

std::map<std::string, catalog::Deadlock> DeadlockDetector::own_victims(const LockWaits& waits) {
  auto victims = choose_victims(waits, session_gives_way);
  std::erase_if(victims, [this](const auto& victim) {
    return victim.first.find(router_.id) == std::string::npos;
  });
  return victims;
}

// A shard that fails is left out for the rest of the round.
void DeadlockDetector::on_each_shard(const std::function<void(ShardId, Link&)>& work) {
  std::mutex failure_mutex;
  std::vector<std::jthread> threads;
  for (auto& entry : links_) {
    if (!entry.second.has_answered) continue;
    threads.emplace_back([&] {
      auto& [shard, link] = entry;
      try {
        work(shard, link);
      } catch (Error& error) {
        link.has_answered = link.has_report = false;
        const std::scoped_lock lock(failure_mutex);
        failure_ = std::move(error);
      }
    });
  }
}

}  // namespace shoal::metastore
