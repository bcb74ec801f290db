// COPY TO STDOUT from shards that each run the client's text.

#include <fmt/core.h>

#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/fan_out.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;
using transaction::Group;

// Joins the shards' copies into one. PostgreSQL sends a message a row. A header line is one more;
// the binary header leads the first row, where clients look for it.
class Joiner {
 public:
  Joiner(Client& client, const planner::CopyOut& plan, std::size_t members)
      : client_(client), plan_(plan), has_begun_(members) {}

  void take(std::size_t member, const wire::Message& message) {
    switch (message.type()) {
      case kCopyData:
        return take_data(member, message.body());
      case kCopyOut:
        if (!std::exchange(announced_, true)) client_.forward(message.whole);
        return;
      case kCommandComplete:
        count_ += wire::tag_count(wire::Reader(message.body()).string()).value_or(0);
        return;
      case kNotice:
        return client_.forward(message.whole);
      default:
        return;
    }
  }

  Outcome finish() {
    if (is_binary()) send(copy::kBinaryTrailer);
    client_.send(kCopyDone);
    return {fmt::format("COPY {}", count_)};
  }

 private:
  bool is_binary() const { return plan_.syntax.format == copy::Format::binary; }

  void take_data(std::size_t member, std::string_view data) {
    if (!has_begun_[member]) {
      has_begun_[member] = true;
      const bool is_first = !std::exchange(has_header_, true);
      if (plan_.syntax.header && !is_first) return;
      if (is_binary()) {
        if (is_first) lead_ = data.substr(0, copy::kBinaryHeaderSize);
        data.remove_prefix(std::min(copy::kBinaryHeaderSize, data.size()));
      }
    }
    if (!is_binary() || data != copy::kBinaryTrailer) send(data);
  }

  void send(std::string_view data) {
    wire::Writer(client_.stream().output(), kCopyData).bytes(lead_).bytes(data);
    lead_.clear();
  }

  Client& client_;
  const planner::CopyOut& plan_;
  std::vector<bool> has_begun_;
  bool announced_ = false, has_header_ = false;
  std::string lead_;
  std::uint64_t count_ = 0;
};

// A COPY's snapshot cannot be checked before its rows come, as a query's can. So the shards run the
// client's text only in a transaction that has a cut already, or to reject it.
Task<bool> needs_query(Context& context, const planner::CopyOut& copy, const ShardSet& shards) {
  if (copy.is_obstructed(shards)) co_return true;
  // Only a query can pass over a table's spare rows.
  const bool may_have_spares =
      context.participants().catalog()->has_spares && (copy.table != 0 || copy.refusal);
  if (shards.size() < 2 || (context.transaction.has_cut() && !may_have_spares)) co_return false;
  if (copy.table == 0) co_return copy.query || copy.refusal;
  const transaction::Participant* home = co_await context.participants().join(kHomeShard);
  const Rows kind = co_await home->connection->query(
      "SELECT relkind FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) $1",
      {std::to_string(copy.table)});
  co_return !kind.empty() && kind[0].at(0) == "r";
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::CopyOut& copy) {
  context.client.describe();
  const ShardSet shards = copy.route->shards({});
  if (co_await needs_query(context, copy, shards))
    co_return co_await copy_across(context, portal, copy);
  const Group group = co_await enlist(context, portal, shards);
  // Locks are taken in shard order, so that two such statements cannot deadlock across shards.
  const std::size_t at_once = portal.plan().effects.writes ? 1 : group.size();
  Joiner joiner(context.client, copy, group.size());
  FanOut answers(group, portal.catalog());
  for (std::size_t sent = 0; sent < group.size();) {
    group[sent]->connection->send_query(portal.text());
    if (++sent % at_once != 0) continue;
    while (answers.busy()) {
      if (const auto answer = answers.poll()) {
        joiner.take(answer->member, answer->message);
        if (context.client.congested()) co_await context.client.drain();
      } else {
        co_await answers.more();
      }
    }
  }
  Outcome outcome = joiner.finish();
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, *group.front());
  co_return outcome;
}

}  // namespace shoal::executor
