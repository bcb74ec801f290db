#include "frontend/session.h"

#include <fmt/core.h>

#include "base/text.h"
#include "executor/enlist.h"
#include "executor/executor.h"
#include "transaction/violation.h"

namespace shoal::frontend {
namespace {

using namespace wire::from_client;
namespace server = wire::from_server;
using Block = transaction::Transaction::Block;

// Past this, notifications that await the end of a transaction stay in the shard's queue.
constexpr std::size_t kMostHeldNotifications = 128 * 1024;

bool ends_with_ready(char type) {
  return type == kQuery || type == kSync || type == kFunctionCall;
}

}  // namespace

Session::Session(Worker& worker, executor::Client& client, backend::Borrower& borrower,
                 backend::Account& account, std::shared_ptr<const backend::Greeting> greeting)
    : context_(client, borrower, account, greeting->profile, worker.plans(), worker.shared_reads(),
               worker.shared_writes()),
      client_(client),
      simple_(context_),
      extended_(context_),
      greeting_(std::move(greeting)) {}

Task<> Session::run(CancelKey key) {
  const Counted client(Meters::own().clients);
  Meters::own().logins.add();
  send_parameters();
  wire::Writer(client_.stream().output(), server::kBackendKey).int32(key.process).int32(key.secret);
  send_ready();
  auto failure = co_await failure_of(serve());
  co_await context_.transaction.rollback();
  if (failure) throw std::move(*failure);
}

void Session::cancel(const std::shared_ptr<void>& until_done) {
  if (idle_) return;
  context_.borrower.cancelled = true;
  context_.borrower.signal.notify();
  context_.participants().cancel(until_done);
}

void Session::end_after_transaction() {
  is_leaving_ = true;
  context_.borrower.signal.notify();
}

Task<> Session::serve() {
  for (;;) {
    if (is_leaving_ && is_between_transactions_) throw backend::Borrower::eviction();
    if (client_.congested()) co_await client_.drain();
    if (context_.transaction.listening().is_behind()) co_await listen_everywhere();
    const auto message = client_.peek();
    if (!message) {
      while_idle();
      co_await context_.borrower.signal.wait();
      continue;
    }
    client_.consume(*message);
    const char type = message->type();
    if (type == kTerminate) co_return;
    if (type == kSync) skipping_to_sync_ = false;
    if (skipping_to_sync_) continue;

    idle_ = is_between_transactions_ = false;
    std::optional<Error> failure;
    try {
      co_await handle(*message);
    } catch (Error& error) {
      failure = std::move(error);
    }
    auto& deadlocks = context_.transaction.deadlocks();
    deadlocks.restart();
    if (deadlocks.verdict()) {
      if (failure && deadlocks.caused(*failure)) failure = deadlocks.error();
      co_await deadlocks.recover();
    }
    if (failure) {
      co_await recover(std::move(*failure));
      skipping_to_sync_ = !ends_with_ready(type);
    }
    if (context_.transaction.lost_state()) {
      throw Error("08006", "lost a shard connection that held state of this session").fatal();
    }
    if (context_.transaction.listening().is_behind()) co_await listen_everywhere();
    if (ends_with_ready(type)) send_ready();
  }
}

Task<> Session::listen_everywhere() {
  // The catalog may move on meanwhile.
  while (context_.transaction.listening().is_behind()) {
    if (auto warning = co_await context_.transaction.listening().catch_up()) {
      wire::write_error(client_.stream().output(), server::kNotice, warning->severity("WARNING"));
      client_.flush();
    }
  }
}

Task<> Session::handle(wire::Message message) {
  if (extended_.must_answer_before(message)) co_await extended_.answer();
  switch (message.type()) {
    case kQuery:
      extended_.drop_unnamed();
      co_return co_await simple_.run(message.body());
    case kParse:
    case kBind:
    case kDescribe:
    case kExecute:
    case kClose:
      co_return co_await extended_.handle(message);
    case kFunctionCall:
      co_await executor::call_function(context_, message.body());
      [[fallthrough]];
    case kSync:
      if (context_.transaction.block() != Block::opened) co_await context_.transaction.commit();
      co_return client_.forward(std::exchange(context_.transaction.notices, {}));
    case kFlush:
      co_return client_.flush();
    case wire::from_client::kCopyData:
    case wire::from_client::kCopyDone:
    case kCopyFail:
      co_return;  // What remains of a COPY that failed.
    default:
      throw Error("08P01", fmt::format("invalid frontend message type {}", int{message.type()}))
          .fatal();
  }
}

Task<> Session::recover(Error error) {
  if (error.is_fatal()) throw std::move(error);
  if (error.sqlstate() == executor::kStalePlan) error = executor::placement_changed();
  context_.borrower.cancelled = false;
  extended_.abandon();
  co_await transaction::explain_violation(context_.participants(), error);
  co_await context_.transaction.fail();
  if (context_.transaction.lost_state()) throw std::move(error);
  client_.forward(std::exchange(context_.transaction.notices, {}));
  Meters::own().count_error(error.sqlstate());
  wire::write_error(client_.stream().output(), server::kError, error);
  client_.flush();
}

// A shard that closes a connection of an idle session ends that session, as one server would.
void Session::while_idle() {
  idle_ = true;
  context_.borrower.cancelled = false;
  const bool delivers = context_.transaction.block() == Block::none;
  if (delivers) send_notifications();
  for (auto& [shard, member] : context_.participants().held()) {
    auto& connection = *member.connection;
    while (!connection.broken() && connection.notifications.size() < kMostHeldNotifications &&
           connection.poll()) {
    }
  }
  if (delivers) send_notifications();
  client_.stream().release_memory();
}

void Session::release_memory() {
  if (!idle_) return;
  client_.stream().release_memory();
  std::string().swap(context_.shared_answer);
}

void Session::sample_wait() {
  if (!idle_) context_.transaction.deadlocks().sample();
}

void Session::send_parameters() {
  const auto& profile = context_.transaction.profile();
  for (const auto& [name, at_login] : greeting_->parameters) {
    const auto key = lowercase(name);
    const bool is_setting = profile->settings.contains(key);
    if (reported_ && reported_->get(key) == profile->get(key)) continue;
    wire::Writer(client_.stream().output(), server::kParameterStatus)
        .string(name)
        .string(is_setting ? profile->get(key) : at_login);
  }
  reported_ = profile;
}

void Session::send_notifications() {
  for (auto& [shard, member] : context_.participants().held()) {
    if (member.connection->notifications.empty()) continue;
    client_.forward(std::exchange(member.connection->notifications, {}));
    client_.flush();
  }
}

void Session::send_ready() {
  const char status = context_.transaction.status();
  is_between_transactions_ = status == 'I';
  if (status == 'I') {
    extended_.drop_portals();
    send_notifications();
    context_.statements.cursors.remove_ended();
  }
  if (reported_ != context_.transaction.profile()) send_parameters();
  client_.send(server::kReady, {&status, 1});
  client_.flush();
  context_.borrower.cancelled = false;
}

}  // namespace shoal::frontend
