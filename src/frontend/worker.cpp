#include "frontend/worker.h"

#include "auth/scram.h"
#include "base/log.h"
#include "frontend/login.h"
#include "frontend/session.h"

namespace shoal::frontend {

using namespace std::chrono_literals;

Worker::Worker(Shared& shared, std::size_t index, Setup setup)
    : shared_(shared),
      index_(index),
      count_(setup.config.threads),
      setup_(std::move(setup)),
      cluster_(loop_, shared.control, shared.keys, config(),
               [&shared](const std::function<void(backend::Cluster&)>& work) {
                 for (const auto& worker : shared.workers) {
                   worker->loop_.post([work, &cluster = worker->cluster_] { work(cluster); });
                 }
               }),
      plans_(cluster_),
      shared_reads_(cluster_),
      shared_writes_(cluster_),
      tidy_signal_(loop_),
      sample_signal_(loop_) {}

void Worker::run() {
  loop_.spawn(tidy_up());
  loop_.spawn(sample_waits());
  loop_.run();
  cluster_.close_all();
}

void Worker::reconfigure(Setup setup) {
  loop_.post([this, setup = std::move(setup)] {
    setup_ = setup;
    cluster_.set_limits(config());
  });
}

void Worker::adopt(net::Socket socket) {
  loop_.post([this, held = std::make_shared<net::Socket>(std::move(socket))] {
    if (!loop_.stopping()) loop_.spawn(serve(std::move(*held)));
  });
}

void Worker::stop() {
  loop_.post([this] {
    loop_.stop();
    tidy_signal_.notify();
    sample_signal_.notify();
    for (auto& [process, visitor] : visitors_) {
      visitor.borrower->evicted = true;
      visitor.borrower->signal.notify();
    }
  });
}

Task<> Worker::tidy_up() {
  while (!loop_.stopping()) {
    const net::Alarm alarm(tidy_signal_, 1s);
    co_await tidy_signal_.wait();
    shared_reads_.forget_idle_queues();
    shared_writes_.tidy_up();
    cluster_.close_expired();
    plans_.trim();
    cluster_.sampler.hand_over(shared_.control.samples);
    for (auto& [process, visitor] : visitors_) {
      if (visitor.session != nullptr) visitor.session->release_memory();
    }
  }
}

Task<> Worker::sample_waits() {
  while (!loop_.stopping()) {
    const net::Alarm alarm(sample_signal_, transaction::DeadlockWatch::kSampleInterval);
    co_await sample_signal_.wait();
    for (auto& [process, visitor] : visitors_) {
      if (visitor.session != nullptr) visitor.session->sample_wait();
    }
  }
}

std::uint32_t Worker::new_process_id() {
  for (;;) {
    last_serial_ = last_serial_ % (INT32_MAX / count_ - 1) + 1;
    const auto process = static_cast<std::uint32_t>(last_serial_ * count_ + index_);
    if (!visitors_.contains(process)) return process;
  }
}

Task<> Worker::serve(net::Socket socket) {
  backend::Borrower borrower(loop_);
  net::Stream stream(loop_, std::move(socket));
  stream.watch(&borrower.signal);
  executor::Client client(stream, borrower);
  const auto process = new_process_id();
  Visitor& visitor = visitors_[process] = {&borrower};
  try {
    visitor.secret = load_big<std::uint32_t>(auth::random_bytes(4).data());
    if (const auto welcome = co_await log_in(*this, client, borrower)) {
      Session session(*this, client, borrower, *welcome->account, welcome->greeting);
      visitor.session = &session;
      co_await session.run({process, visitor.secret});
    }
  } catch (Error& error) {
    wire::write_error(stream.output(), wire::from_server::kError, error.severity("FATAL"));
  } catch (const std::exception& error) {
    log::warning(std::string("closing a session after an internal error: ") + error.what());
    wire::write_error(stream.output(), wire::from_server::kError,
                      Error("XX000", error.what()).fatal());
  }
  visitors_.erase(process);
  stream.flush();
}

void Worker::forward_cancel(CancelKey key, net::Socket requester) {
  Worker& owner = *shared_.workers[key.process % count_];
  owner.loop_.post([&owner, key, held = std::make_shared<net::Socket>(std::move(requester))] {
    const auto found = owner.visitors_.find(key.process);
    if (found == owner.visitors_.end() || found->second.secret != key.secret) return;
    if (found->second.session != nullptr) found->second.session->cancel(held);
  });
}

}  // namespace shoal::frontend
