// How a worker sends its clients away.

#include "frontend/session.h"
#include "frontend/worker.h"

namespace shoal::frontend {
namespace {

constexpr auto kSlowLogin = std::chrono::seconds(2);
constexpr auto kLeavingPoll = std::chrono::milliseconds(5);
// A commit that is cut short leaves prepared transactions, and their locks, until recovery comes.
constexpr auto kCommitGrace = std::chrono::seconds(2);
constexpr auto kUndoGrace = std::chrono::seconds(1);

Error shutting_down() {
  return Error("57P03", "the router is shutting down").hint("Connect to another router.");
}

}  // namespace

void Worker::Visitor::dismiss(Error reason) {
  if (dismissal) return;
  dismissal = std::move(reason);
  stream->socket().end_input();  // A TLS handshake heeds nothing else.
  evict();
}

void Worker::Visitor::evict() const {
  borrower->evicted = true;
  borrower->signal.notify();
}

void Worker::dismiss_slow_logins() {
  loop_.post([this] {
    const auto long_ago = net::Clock::now() - kSlowLogin;
    for (Visitor* visitor : logging_in_) {
      if (visitor->arrived_at < long_ago) visitor->dismiss(too_many_logins());
    }
  });
}

void Worker::drain() {
  loop_.post([this] {
    for (Visitor* visitor : logging_in_) visitor->dismiss(shutting_down());
    for (auto& [process, visitor] : visitors_) {
      if (visitor.session != nullptr) visitor.session->end_after_transaction();
    }
  });
}

void Worker::stop() {
  drain();
  loop_.post([this] {
    loop_.stop();
    tidy_signal_.notify();
    sample_signal_.notify();
    loop_.spawn(evict_all());
  });
}

Task<> Worker::evict_all() {
  net::Signal signal(loop_);
  for (auto commits_end_at = net::Clock::now() + kCommitGrace; !visitors_.empty();) {
    const bool is_overdue = net::Clock::now() >= commits_end_at;
    if (is_overdue) commits_end_at += kUndoGrace;
    for (auto& [process, visitor] : visitors_) {
      if (is_overdue || !visitor.borrower->is_committing) visitor.evict();
    }
    const net::Alarm alarm(signal, kLeavingPoll);
    co_await signal.wait();
  }
}

// Closing would lose the answers that are still on their way, if the client has sent more.
Task<> Worker::see_off(net::Stream& stream, backend::Borrower& borrower) {
  while (!borrower.evicted && !stream.write_failed()) {
    if (stream.fill()) stream.consume(stream.input().size());
    if (stream.flushed() && (!stream.end_reason().empty() || !stream.socket().is_sending())) break;
    const net::Alarm alarm(borrower.signal, kLeavingPoll);
    co_await borrower.signal.wait();
  }
}

}  // namespace shoal::frontend
