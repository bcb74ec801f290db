#include "backend/gate.h"

namespace shoal::backend {
namespace {

using namespace std::chrono_literals;

constexpr auto kReview = 25ms;
constexpr auto kLongTransaction = 100ms;
constexpr auto kExcused = net::Clock::time_point::min();

}  // namespace

Task<Gate::Pass> Gate::enter(Borrower& borrower) {
  if (!queue_.empty() || counted_.size() >= limit()) {
    if (queue_.size() >= limits_.share_of(limits_.max_waiting)) {
      throw Error("53300", "could not get a connection: too many statements are waiting for one")
          .hint("Try again, or raise pool_size or max_waiting in the router's configuration.");
    }
    const auto place = queue_.insert(queue_.end(), &borrower.signal);
    const Counted is_waiting(Meters::own().waiting_transactions);
    const auto start = net::Clock::now();
    const auto failure = co_await failure_of(wait_for_room(borrower));
    Meters::own().pool_waits.observe(net::Clock::now() - start);
    queue_.erase(place);
    wake_first();
    if (failure) throw Error(*failure);
  }
  co_return come_back();
}

Task<> Gate::wait_for_room(Borrower& borrower) {
  const net::Alarm deadline(borrower.signal, limits_.pool_timeout);
  while (queue_.front() != &borrower.signal || counted_.size() >= limit()) {
    borrower.throw_if_interrupted();
    if (deadline.rung()) {
      throw Error("53300", "could not get a connection: too many transactions are running")
          .hint("Try again, or raise pool_size or pool_timeout in the router's configuration.");
    }
    if (queue_.front() != &borrower.signal) {
      co_await borrower.signal.wait();
      continue;
    }
    const auto departures = departures_;
    const net::Alarm review(borrower.signal, kReview);
    co_await borrower.signal.wait();
    if (counted_.size() >= limit()) excuse_oldest(review.rung() && departures == departures_);
  }
}

// Past twice the limit, only a standstill lets more in: those inside may be waiting for a client
// that is waiting here.
void Gate::excuse_oldest(bool stalled) {
  if (net::Clock::now() - counted_.front().since < kLongTransaction) return;
  if (excused_.size() >= limit() && !stalled) return;
  counted_.front().since = kExcused;
  excused_.splice(excused_.end(), counted_, counted_.begin());
}

void Gate::leave(std::list<Holder>::iterator holder) {
  (holder->since == kExcused ? excused_ : counted_).erase(holder);
  ++departures_;
  wake_first();
}

void Gate::wake_first() {
  if (!queue_.empty()) queue_.front()->notify();
}

}  // namespace shoal::backend
