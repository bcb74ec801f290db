#include "executor/turns.h"

#include <fmt/core.h>

#include <boost/algorithm/hex.hpp>

#include "executor/enlist.h"
#include "executor/fan_out.h"
#include "transaction/barrier.h"
#include "transaction/tally.h"

namespace shoal::executor {
namespace {

constexpr std::string_view kWaitsForTurn = "SH031";

}  // namespace

Task<> Turns::line_up(const Listener& hear) {
  if (group_.size() < 2 || context_.transaction.has_cut()) co_return;
  for (const auto* member : group_) member->connection->send_quietly("SAVEPOINT shoal_turn");
  for (transaction::CutAttempts attempts(context_.account, context_.borrower);;) {
    co_await start();
    if (co_await read_tallies(hear, attempts.is_first())) co_return;
    co_await call_off();
    co_await attempts.next();
  }
}

Task<> Turns::start() {
  for (const auto* member : group_)
    tickets_.emplace_back(context_.account, member->connection->shard());
  for (const backend::Ticket& ticket : tickets_) co_await ticket.until_valid(context_.borrower);
  for (std::size_t i = 0; i < group_.size(); ++i) {
    group_[i]->connection->send_quietly(
        fmt::format("SET LOCAL shoal.turn = {}", tickets_[i].number()));
    send_(i);
  }
}

Task<bool> Turns::read_tallies(const Listener& hear, bool passes_notices) {
  using namespace wire::from_server;
  const catalog::Snapshot catalog = context_.participants().catalog();
  const FanOut answers(group_, *catalog);
  std::vector<transaction::Bracket> brackets;
  std::vector<bool> is_heard(group_.size());
  const auto take = [&](std::size_t member, const wire::Message& message) {
    if (message.type() == kNotice) {
      const Error notice = wire::read_error(message.body());
      is_heard[member] = notice.sqlstate() == kWaitsForTurn;
      if (is_heard[member]) {
        brackets.emplace_back(group_[member]->connection->shard())
            .take(boost::algorithm::unhex(std::string(notice.what())));
      }
      if (is_heard[member] || !passes_notices) return;
    }
    // A rule may have put something else in the write's place.
    if (message.type() == kDataRow || message.type() == kCommandComplete) {
      is_heard[member] = true;
      all_wait_ = false;
    }
    hear(member, message);
  };
  for (;;) {
    for (std::size_t member = 0; member < group_.size(); ++member) {
      while (!is_heard[member]) {
        const auto message = answers.poll(member);
        if (!message) break;
        take(member, *message);
      }
    }
    if (std::ranges::count(is_heard, false) == 0) co_return !all_wait_ || is_one_cut(brackets);
    co_await answers.more();
  }
}

Task<> Turns::call_off() {
  tickets_.clear();
  co_await await_answers(group_);  // Each fails, as it is meant to.
  context_.borrower.throw_if_interrupted();
  co_await run_on(group_, "ROLLBACK TO shoal_turn");
}

void Turns::begin(std::size_t member) {
  if (tickets_.empty()) return send_(member);
  tickets_[member].admit();
}

void Turns::end(std::size_t member) {
  if (tickets_.empty()) return;
  group_[member]->connection->send_quietly("RELEASE shoal_turn");
  if (!all_wait_) group_[member]->connection->send_quietly("SET LOCAL shoal.turn = ''");
}

Task<Outcome> relay_in_turns(Context& context, const Portal& portal,
                             const transaction::Group& group, bool finds_rows, Sender send,
                             const std::function<std::string*(std::size_t member)>& hold) {
  std::vector<Relay> relays;
  for (std::size_t i = 0; i < group.size(); ++i)
    relays.emplace_back(context.client, portal.catalog(), group[i]->connection->shard(), hold(i));
  Turns turns(context, group, std::move(send));
  const Turns::Listener hear = [&](std::size_t member, const wire::Message& message) {
    relays[member].take(message);
  };
  if (finds_rows) co_await turns.line_up(hear);
  Outcome total;
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < group.size(); ++i) {
    turns.begin(i);
    total = co_await relay_answer(context, portal, *group[i], relays[i]);
    turns.end(i);
    count += wire::tag_count(total.tag).value_or(0);
  }
  total.tag = wire::with_count(total.tag, count);
  co_return total;
}

}  // namespace shoal::executor
