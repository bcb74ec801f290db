#include "executor/cut.h"

#include "executor/fan_out.h"
#include "executor/large_text.h"
#include "transaction/barrier.h"
#include "transaction/tally.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;
using transaction::Bracket;
using transaction::Group;
using transaction::Participant;

// Outside a block, a Sync would end the transaction and its portal.
void ask_around(backend::Connection& connection, const Binder& bind) {
  Bracket::ask(connection);
  bind(connection);
  Bracket::ask(connection);
  wire::write(connection.stream().output(), wire::from_client::kFlush);
  connection.stream().flush();
}

class BracketReader {
 public:
  BracketReader(Context& context, const Group& group, bool passes_notices)
      : context_(context), group_(group), passes_notices_(passes_notices), ends_(group.size()) {
    for (const Participant* member : group) brackets_.emplace_back(member->connection->shard());
  }

  Task<bool> run() {
    for (;;) {
      bool complete = true;
      for (std::size_t i = 0; i < group_.size(); ++i) complete &= poll(i);
      if (complete) co_return is_one_cut(brackets_);
      co_await context_.borrower.signal.wait();
    }
  }

 private:
  // Says whether both readings have ended.
  bool poll(std::size_t member) {
    backend::Connection& connection = *group_[member]->connection;
    try {
      while (ends_[member] < 2) {
        const auto message = connection.poll();
        if (!message) return false;
        take(member, *message);
      }
    } catch (Error& error) {
      name_shard(error, *context_.participants().catalog(), connection.shard());
      throw;
    }
    return true;
  }

  void take(std::size_t member, const wire::Message& message) {
    const char type = message.type();
    if (type == kDataRow) brackets_[member].take(message);
    if (type == kPortalSuspended) ++ends_[member];
    if (ends_[member] == 0) return;
    if (type == kParseComplete) context_.client.acknowledge_parse();
    if (type == kBindComplete) context_.client.acknowledge_bind();
    if (type == kNotice && passes_notices_) context_.client.forward(message.whole);
  }

  Context& context_;
  const Group& group_;
  bool passes_notices_;
  std::vector<Bracket> brackets_;
  std::vector<int> ends_;
};

}  // namespace

Task<> bind_at_one_cut(Context& context, const Group& group, std::string_view name,
                       const Binder& bind) {
  if (group.size() < 2 || context.transaction.has_cut()) {
    for (const Participant* member : group) bind(*member->connection);
    co_return;
  }
  for (transaction::CutAttempts attempts(context.account, context.borrower);;) {
    try {
      for (const Participant* member : group) ask_around(*member->connection, bind);
      if (co_await BracketReader(context, group, attempts.is_first()).run()) co_return;
    } catch (const Error&) {
      for (const Participant* member : group) {
        if (member->connection->broken()) continue;
        // A held cursor would outlive the Sync.
        member->connection->send_close_portal(name);
        member->connection->sync();
      }
      throw;
    }
    for (const Participant* member : group) {
      member->connection->send_close_portal(name);
      member->connection->sync();
    }
    if (auto failure = co_await await_answers(group)) throw std::move(*failure);
    co_await attempts.next();
  }
}

Task<> bind_at_one_cut(Context& context, const Portal& portal, const Group& group,
                       const Request& request) {
  if (is_large(request.statement.sql)) co_await edit_ahead(context, group, request.statement.sql);
  co_await bind_at_one_cut(context, group, request.portal, [&](backend::Connection& connection) {
    if (!send_binding(connection, portal.catalog(), request)) context.client.acknowledge_parse();
  });
}

void send_bound(backend::Connection& connection, const catalog::Catalog& catalog,
                const Request& request) {
  send_execution(connection, catalog, request);
  connection.sync();
}

}  // namespace shoal::executor
