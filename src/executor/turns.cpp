#include "executor/turns.h"

#include <fmt/core.h>

#include <boost/algorithm/hex.hpp>

#include "executor/enlist.h"
#include "executor/fan_out.h"
#include "transaction/barrier.h"

namespace shoal::executor {
namespace {

constexpr std::string_view kWaitsForTurn = "SH031";

}  // namespace

Task<> Turns::line_up(Listener hear) {
  if (group_.size() < 2 || context_.transaction.has_cut()) co_return;
  hear_ = std::move(hear);
  for (const auto* member : group_) member->connection->send_quietly("SAVEPOINT shoal_turn");
  for (transaction::CutAttempts attempts(context_.account, context_.borrower);
       co_await get_tickets();) {
    for (std::size_t member = 0; member < group_.size(); ++member)
      start(member, tickets_[member].number());
    if (co_await read_tallies(0, group_.size(), attempts.is_first())) co_return;
    co_await call_off();
    co_await attempts.next();
  }
}

Task<bool> Turns::get_tickets() {
  for (const auto* member : group_)
    tickets_.emplace_back(context_.account, member->connection->shard());
  bool are_valid = true;
  for (const backend::Ticket& ticket : tickets_)
    are_valid = are_valid && co_await ticket.until_valid(context_.borrower);
  if (!are_valid) tickets_.clear();
  co_return are_valid;
}

void Turns::start(std::size_t member, std::int64_t ticket) {
  group_[member]->connection->send_quietly(fmt::format("SET LOCAL shoal.turn = {}", ticket));
  send_(member);
}

Task<bool> Turns::read_tallies(std::size_t first, std::size_t last, bool passes_notices) {
  using namespace wire::from_server;
  const catalog::Snapshot catalog = context_.participants().catalog();
  const FanOut answers(group_, *catalog);
  std::vector<bool> is_heard(group_.size());
  const auto take = [&](std::size_t member, const wire::Message& message) {
    if (message.type() == kNotice) {
      const Error notice = wire::read_error(message.body());
      is_heard[member] = notice.sqlstate() == kWaitsForTurn;
      if (is_heard[member]) {
        brackets_.emplace_back(group_[member]->connection->shard())
            .take(boost::algorithm::unhex(std::string(notice.what())));
      }
      if (is_heard[member] || !passes_notices) return;
    }
    // A rule may have put something else in the write's place.
    if (message.type() == kDataRow || message.type() == kCommandComplete) {
      is_heard[member] = true;
      all_wait_ = false;
    }
    hear_(member, message);
  };
  for (;;) {
    for (std::size_t member = first; member < last; ++member) {
      while (!is_heard[member]) {
        const auto message = answers.poll(member);
        if (!message) break;
        take(member, *message);
      }
    }
    if (std::cmp_equal(std::ranges::count(is_heard, true), last - first))
      co_return !all_wait_ || is_one_cut(brackets_);
    co_await answers.more();
  }
}

Task<> Turns::call_off() {
  tickets_.clear();
  brackets_.clear();
  co_await await_answers(group_);  // Each fails, as it is meant to.
  context_.borrower.throw_if_interrupted();
  co_await run_on(group_, "ROLLBACK TO shoal_turn");
}

Task<> Turns::begin(std::size_t member) {
  if (!hear_) co_return send_(member);
  if (!tickets_.empty()) co_return tickets_[member].admit();
  // Nothing could hold it back, so all that is left is to check it.
  start(member, 0);
  if (co_await read_tallies(member, member + 1, true)) co_return;
  throw Error("40001", "could not take one snapshot of the shards for a write")
      .detail("A shard had no connection to spare, and a commit came between the snapshots.")
      .hint("Run the transaction again, and allow the router more connections.");
}

void Turns::end(std::size_t member) {
  if (!hear_) return;
  group_[member]->connection->send_quietly("RELEASE shoal_turn");
  if (!all_wait_) group_[member]->connection->send_quietly("SET LOCAL shoal.turn = ''");
}

Task<Outcome> relay_in_turns(Context& context, const Portal& portal,
                             const transaction::Group& group, bool finds_rows, Sender send,
                             const std::function<std::string*(std::size_t member)>& hold) {
  std::vector<Relay> relays;
  relays.reserve(group.size());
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
    co_await turns.begin(i);
    total = co_await relay_answer(context, portal, *group[i], relays[i]);
    turns.end(i);
    count += wire::tag_count(total.tag).value_or(0);
  }
  total.tag = wire::with_count(total.tag, count);
  co_return total;
}

}  // namespace shoal::executor
