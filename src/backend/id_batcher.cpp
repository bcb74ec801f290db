#include "backend/id_batcher.h"

#include <charconv>

#include "backend/cluster.h"

namespace shoal::backend {
namespace {

// Other routers wait while a batch is drawn.
constexpr std::size_t kMostIdsAtOnce = 10'000;
// A round trip costs about as much as an insert. So when many sessions draw again and again, a
// batch waits a little for most of them.
constexpr auto kDrawingPeriod = std::chrono::milliseconds(20);
constexpr auto kLongestGathering = std::chrono::milliseconds(3);
constexpr std::size_t kPercentAwaited = 66;
constexpr std::size_t kFewDrawers = 4;

Ids read_ids(const Row& row, std::size_t count) {
  Ids ids{static_cast<Oid>(std::stoul(row.at(0).value()))};
  if (row.at(1)) ids.floor = std::stoll(*row[1]);
  const std::string& array = row.at(2).value();
  const char* at = array.data();
  ids.list.resize(count);
  for (catalog::Id& id : ids.list) {
    at = std::from_chars(at + 1, array.data() + array.size(), id.value).ptr;
    id.fresh = ids.floor && id.value > *ids.floor;
  }
  return ids;
}

}  // namespace

IdBatcher::IdBatcher(Account& account)
    : account_(account), number_(account.cluster().unique_number()) {}

Task<Ids> IdBatcher::draw(Borrower& borrower, ProfilePtr profile, catalog::IdSource source,
                          std::size_t count) {
  const Queues::key_type key(std::move(profile), std::move(source));
  std::optional<Ids> all;
  do {
    const auto ticket =
        std::make_shared<Ticket>(Ticket{&borrower.signal, std::min(count, kMostIdsAtOnce)});
    const auto [queue, is_new] = queues_.try_emplace(key, account_.cluster().loop());
    queue->second.waiting.push_back(ticket);
    queue->second.drawers.insert(&borrower);
    queue->second.server.signal.notify();
    if (is_new) account_.cluster().loop().spawn(serve(queue));
    while (!ticket->ids && !ticket->failure) {
      ticket->signal = nullptr;
      borrower.throw_if_interrupted();
      ticket->signal = &borrower.signal;
      co_await borrower.signal.wait();
    }
    if (ticket->failure) throw std::move(*ticket->failure);
    if (all) {
      all->list.insert(all->list.end(), ticket->ids->list.begin(), ticket->ids->list.end());
    } else {
      all = std::move(ticket->ids);
    }
    count -= ticket->count;
  } while (count > 0);
  co_return std::move(*all);
}

bool IdBatcher::Queue::is_worth_a_trip() const {
  return earlier_drawers <= kFewDrawers ||
         waiting.size() * 100 >= earlier_drawers * kPercentAwaited;
}

Task<> IdBatcher::serve(Queues::iterator entry) {
  Queue& queue = entry->second;
  net::Signal& signal = queue.server.signal;
  while (!queue.drawers.empty() || !queue.waiting.empty()) {
    queue.earlier_drawers = std::exchange(queue.drawers, {}).size();
    for (const net::Alarm period(signal, kDrawingPeriod); !period.rung();) {
      if (queue.waiting.empty()) {
        co_await signal.wait();
        continue;
      }
      if (!queue.is_worth_a_trip()) {
        const net::Alarm enough(signal, kLongestGathering);
        while (!queue.is_worth_a_trip() && !enough.rung()) co_await signal.wait();
      }
      co_await signal.loop().end_of_turn();
      co_await serve_batch(entry);
    }
  }
  queues_.erase(entry);
}

Task<> IdBatcher::serve_batch(Queues::iterator entry) {
  Tickets& waiting = entry->second.waiting;
  Tickets batch;
  std::size_t count = 0;
  // A draw of none asks another question, and goes alone.
  while (!waiting.empty() && count < kMostIdsAtOnce &&
         (batch.empty() || (count > 0 && waiting.front()->count > 0))) {
    if (waiting.front()->signal != nullptr)
      count += batch.emplace_back(std::move(waiting.front()))->count;
    waiting.pop_front();
  }
  if (batch.empty()) co_return;
  try {
    const Ids ids = co_await ask(entry->second.server, entry->first, count);
    auto next = ids.list.begin();
    for (const auto& ticket : batch) {
      const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(ticket->count));
      ticket->ids = Ids{ids.sequence, {first, next}, ids.floor};
    }
  } catch (const Error& error) {
    for (const auto& ticket : batch) ticket->failure = error;
  }
  for (const auto& ticket : batch) {
    if (ticket->signal != nullptr) ticket->signal->notify();
  }
}

Task<Ids> IdBatcher::ask(Borrower& borrower, const Queues::key_type& key, std::size_t count) {
  const auto& [profile, source] = key;
  const auto catalog = account_.cluster().catalog();
  if (account_.cluster().is_down(kHomeShard)) throw Error("08001", "the home shard is down");
  const Lease home = co_await account_.borrow(borrower, catalog->shards[kHomeShard],
                                              {.profile = profile, .sequence_user = number_});
  home->sequence_user = number_;
  home->queue_call({.sql = "SELECT * FROM shoal.draw_ids($1, $2, $3, $4, $5, $6)", .id = number_},
                   {account_.cluster().control().secret(), std::to_string(source.relation),
                    source.identity_column, std::to_string(source.index),
                    source.for_code ? "t" : "f", std::to_string(count)});
  home->sync();
  std::optional<Error> failure;
  try {
    co_return read_ids((co_await home->own_rows()).at(0), count);
  } catch (Error& error) {
    failure = std::move(error);
  }
  co_await home->settle(std::chrono::seconds(1));
  throw std::move(*failure);
}

}  // namespace shoal::backend
