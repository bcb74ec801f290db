#include "frontend/worker.h"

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

void Worker::adopt(Arrival arrival) {
  loop_.post([this, held = std::make_shared<Arrival>(std::move(arrival))] {
    if (!loop_.stopping()) loop_.spawn(serve(std::move(*held)));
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

Task<> Worker::serve(Arrival arrival) {
  const Place among_connections(shared_.connections);
  backend::Borrower borrower(loop_);
  net::Stream stream(loop_, std::move(arrival.socket));
  stream.watch(&borrower.signal);
  const auto process = new_process_id();
  Visitor& visitor = visitors_[process] = {&borrower, &stream, {process}};
  logging_in_.insert(&visitor);
  std::optional<Error> failure;
  try {
    co_await attend(visitor, arrival);
  } catch (Error& error) {
    failure = visitor.dismissal.value_or(std::move(error));
  } catch (const std::exception& error) {
    log::warning(std::string("closing a session after an internal error: ") + error.what());
    failure = Error("XX000", error.what());
  }
  visitor.session = nullptr;
  logging_in_.erase(&visitor);
  if (failure)
    wire::write_error(stream.output(), wire::from_server::kError, failure->severity("FATAL"));
  stream.flush();
  if (shared_.draining) co_await see_off(stream, borrower);
  visitors_.erase(process);
}

Task<> Worker::attend(Visitor& visitor, Arrival& arrival) {
  backend::Borrower& borrower = *visitor.borrower;
  executor::Client client(*visitor.stream, borrower);
  const Visit visit = co_await log_in(*this, client, borrower, arrival);
  logging_in_.erase(&visitor);
  if (const auto* key = std::get_if<CancelKey>(&visit)) {
    if (!key->is_signed_with(shared_.control.secret())) co_return;
    std::shared_ptr<Cancel> request(new Cancel{*key, false});
    const std::weak_ptr<Cancel> under_way = request;
    shared_.cancel(std::move(request));
    while (!under_way.expired()) co_await borrower.sleep_for(1ms);
    co_return;
  }
  borrower.throw_if_interrupted();
  arrival.among_logins.give_up();
  const Place among_clients(shared_.clients);
  if (among_clients.number() > config().max_clients) throw too_many_clients(config());
  const auto& welcome = std::get<Welcome>(visit);
  Session session(*this, client, borrower, *welcome.account, welcome.greeting);
  visitor.key = CancelKey::issue(visitor.key.process, shared_.control.secret());
  visitor.session = &session;
  if (shared_.draining) session.end_after_transaction();
  co_await session.run(visitor.key);
}

void Shared::cancel(std::shared_ptr<Cancel> request) const {
  Worker& owner = *workers[request->key.process % workers.size()];
  owner.cancel(std::move(request));
}

void Worker::cancel(std::shared_ptr<Cancel> request) {
  loop_.post([this, request = std::move(request)] {
    const auto found = visitors_.find(request->key.process);
    if (found != visitors_.end() && found->second.key == request->key &&
        found->second.session != nullptr) {
      request->has_found_session = true;
      found->second.session->cancel(request);
    } else if (!request->is_from_router) {
      shared_.stray_cancels.add(request);
    }
  });
}

}  // namespace shoal::frontend
