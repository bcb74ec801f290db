#include "backend/usher.h"

#include <fmt/format.h>

#include "backend/cluster.h"
#include "base/random.h"

namespace shoal::backend {
namespace {

constexpr Statement kUsher{"SELECT shoal.usher($1, $2)", {}, own_id(OwnStatement::usher)};

// For room on a full server. Its callers hold connections that it might be waiting for.
constexpr std::chrono::milliseconds kPatienceWhenFull{120};

// At random, as routers and applications share the locks' key space.
std::int64_t draw_ticket_number() {
  return 2 * random_between(0, INT64_MAX / 2);
}

std::string take_as_array(std::vector<std::int64_t>& keys) {
  return fmt::format("{{{}}}", fmt::join(std::exchange(keys, {}), ","));
}

}  // namespace

// Takes and releases locks in rounds, each for all who have asked since the last began.
class Usher {
 public:
  explicit Usher(net::Loop& loop) : borrower_(loop) {}

  static Task<> serve(std::shared_ptr<Usher> self, Account& account, ShardId shard) {
    const catalog::Snapshot catalog = account.cluster().catalog();
    std::optional<Lease> lease;
    self->borrower_.deadline.emplace(self->borrower_.signal, kPatienceWhenFull);
    try {
      lease = co_await account.borrow(self->borrower_, catalog->shards.at(shard), {});
      co_await self->run_rounds(**lease);
    } catch (const Error&) {
      if (lease) lease->discard();
    }
    self->borrower_.deadline.reset();
    self->is_serving = false;
    self->wake_waiters();
  }

  // Returns the round that will do it.
  std::uint64_t lock(std::int64_t key) {
    ++held_;
    to_take_.push_back(key);
    borrower_.signal.notify();
    return begun_ + 1;
  }
  void unlock(std::int64_t key) {
    --held_;
    to_release_.push_back(key);
    borrower_.signal.notify();
  }

  Task<bool> finish(std::uint64_t round, Borrower& waiter) {
    while (is_serving && ended_ < round) {
      waiter.throw_if_interrupted();
      waiters_.push_back(&waiter.signal);
      co_await waiter.signal.wait();
      std::erase(waiters_, &waiter.signal);
    }
    co_return is_serving;
  }

  bool is_serving = true;

 private:
  Task<> run_rounds(Connection& connection) {
    while (held_ > 0 || !to_release_.empty()) {
      if (to_take_.empty() && to_release_.empty()) {
        co_await connection.more();
        connection.poll();  // Throws if it is lost.
        continue;
      }
      ++begun_;
      connection.queue_call(kUsher, {take_as_array(to_take_), take_as_array(to_release_)});
      connection.sync();
      co_await connection.result();
      ended_ = begun_;
      wake_waiters();
    }
  }

  void wake_waiters() {
    for (net::Signal* waiter : waiters_) waiter->notify();
  }

  Borrower borrower_;
  std::vector<std::int64_t> to_take_, to_release_;
  std::size_t held_ = 0;
  std::uint64_t begun_ = 0, ended_ = 0;
  std::vector<net::Signal*> waiters_;
};

Ticket::Ticket(Account& account, ShardId shard)
    : usher_(account.ushers[shard].lock()), number_(draw_ticket_number()) {
  net::Loop& loop = account.cluster().loop();
  const bool is_new = !usher_ || !usher_->is_serving;
  if (is_new) account.ushers[shard] = usher_ = std::make_shared<Usher>(loop);
  usher_->lock(number_);
  round_ = usher_->lock(number_ + 1);
  if (is_new) loop.spawn(Usher::serve(usher_, account, shard));
}

Ticket::~Ticket() {
  if (!usher_) return;
  usher_->unlock(number_ + 1);
  admit();
}

Task<bool> Ticket::until_valid(Borrower& borrower) const {
  return usher_->finish(round_, borrower);
}

void Ticket::admit() {
  if (!std::exchange(is_admitted_, true)) usher_->unlock(number_);
}

}  // namespace shoal::backend
