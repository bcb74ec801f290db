// COPY from the client to one or more shards.

#include <fmt/core.h>

#include <algorithm>

#include "copy/splitter.h"
#include "executor/actions.h"
#include "executor/copy_doubts.h"
#include "executor/copy_numberer.h"
#include "executor/enlist.h"

namespace shoal::executor {
namespace {

namespace from_client = wire::from_client;
using namespace wire::from_server;
using transaction::Group;
using transaction::Participant;

constexpr std::size_t kBatchBytes = 32 * 1024;
constexpr std::size_t kDoubtfulBytes = 256 * 1024;
constexpr std::size_t kMostWaitingBytes = 1 << 30;

// Waits for the message that starts the copy, and passes it on if `first`.
Task<> await_start(Client& client, backend::Connection& connection, bool first,
                   const std::optional<CopyNumberer>& numberer) {
  for (;;) {
    const auto message = co_await connection.next();
    if (first && message.type() == kCopyIn && numberer) {
      client.send(kCopyIn, numberer->without_ids(message.body()));
    } else if (first && (message.type() == kCopyIn || message.type() == kNotice)) {
      client.forward(message.whole);
    }
    if (message.type() == kCopyIn) co_return;
    if (!connection.busy()) throw Error("08P01", "a shard did not begin the COPY");
  }
}

class CopyReceiver {
 public:
  CopyReceiver(Context& context, const Portal& portal, const planner::CopyIn& plan, Group group)
      : context_(context),
        client_(context.client),
        portal_(portal),
        layout_(plan.layout),
        group_(std::move(group)) {
    if (plan.keyspace != nullptr && (group_.size() > 1 || plan.ids))
      splitter_.emplace(plan.layout, *plan.keyspace);
    if (plan.ids) numberer_.emplace(context, portal, plan);
  }

  Task<Outcome> run() {
    sql_ = numberer_ ? co_await numberer_->start() : portal_.text();
    try {
      co_return co_await receive();
    } catch (Error& error) {
      if (numberer_) numberer_->restore(error);
      throw;
    }
  }

 private:
  Task<Outcome> receive() {
    if (numberer_ && numberer_->draws_within() &&
        group_.front()->connection->shard() == kHomeShard) {
      if (group_.size() == 1) {
        throw unsupported("cannot draw ids for this COPY in a transaction that changes the schema",
                          "Commit first, or include the ids in the data.");
      }
      late_home_ = group_.front();
      late_editor_ = std::move(late_home_->connection->editor);
      group_.erase(group_.begin());
    }
    for (const Participant* member : group_) member->connection->send_query(sql_);
    for (const Participant* member : group_) {
      co_await await_start(client_, *member->connection, member == group_.front(), numberer_);
    }
    client_.flush();
    std::optional<Error> failure;
    try {
      co_await feed();
      co_return co_await finish();
    } catch (Error& error) {
      failure = std::move(error);
    }
    throw co_await earliest_failure(std::move(*failure));
  }

  // Reads the client only while every shard keeps up, and listens for their errors meanwhile.
  Task<> feed() {
    for (;;) {
      const bool congested = std::ranges::any_of(group_, [](const Participant* member) {
        return member->connection->stream().congested();
      });
      const auto message = congested ? std::nullopt : client_.peek();
      if (message) {
        client_.consume(*message);
        const bool is_done = message->type() == from_client::kCopyDone;
        if (numberer_ && (is_done || message->type() == from_client::kCopyData)) {
          co_await number(is_done ? "" : message->body(), is_done);
          if (!is_done) continue;
        }
        if (splitter_ && is_done) splitter_->finish();
        if (splitter_ && is_done && splitter_->waiting_bytes() > 0)
          co_await settle_doubts(context_, layout_, *splitter_);
        if (!take(*message)) co_return;
        if (splitter_ && splitter_->waiting_bytes() >= kDoubtfulBytes)
          co_await settle_doubts(context_, layout_, *splitter_);
        continue;
      }
      pass_on_notices();
      if (client_.congested()) {
        co_await client_.drain();
      } else {
        co_await context_.borrower.signal.wait();
      }
      context_.borrower.throw_if_interrupted();
    }
  }

  Task<> number(std::string_view data, bool last) {
    if (!numberer_->take(data, last)) co_return;
    splitter_->feed(co_await numberer_->number());
    if (splitter_->waiting_bytes() > 0) co_await settle_doubts(context_, layout_, *splitter_);
    send_rows(kBatchBytes);
    if (late_home_ == nullptr) co_return;
    if (splitter_->output(kHomeShard).size() > kMostWaitingBytes) {
      throw Error("54000", "cannot hold more than 1 GB of rows while their ids are drawn")
          .hint("Commit changes to the schema before the COPY.");
    }
    if (!last) co_return;
    late_home_->connection->editor = std::move(late_editor_);
    late_home_->connection->send_query(sql_);
    co_await await_start(client_, *late_home_->connection, false, numberer_);
    group_.insert(group_.begin(), late_home_);
  }

  // Says whether more is to come.
  bool take(const wire::Message& message) {
    switch (message.type()) {
      case from_client::kCopyData:
        if (splitter_) {
          splitter_->feed(message.body());
          send_rows(kBatchBytes);
        } else {
          send(*group_.front(), message.type(), message.body());
        }
        return true;
      case from_client::kCopyDone:
        if (splitter_) send_rows(1);
        for (const Participant* member : group_) send(*member, message.type(), {});
        return false;
      case from_client::kCopyFail:
        send(*group_.front(), message.type(), message.body());
        return false;
      case from_client::kFlush:
      case from_client::kSync:
        return true;
      default:
        throw Error("08P01", fmt::format("unexpected message type 0x{:02X} during COPY from stdin",
                                         static_cast<unsigned char>(message.type())))
            .fatal();
    }
  }

  static void send(const Participant& member, char type, std::string_view body) {
    member.connection->send_copy(type, body);
  }

  void send_rows(std::size_t at_least) {
    for (const Participant* member : group_) {
      std::string& rows = splitter_->output(member->connection->shard());
      if (rows.size() < at_least) continue;
      for (std::size_t at = 0; at < rows.size(); at += 32 * kBatchBytes) {
        send(*member, from_client::kCopyData, std::string_view(rows).substr(at, 32 * kBatchBytes));
      }
      rows.clear();
    }
  }

  void pass_on_notices() {
    for (const Participant* member : group_) {
      speaking_ = member->connection->shard();
      while (const auto message = member->connection->poll()) {
        if (message->type() != kNotice) continue;
        client_.forward(message->whole);
        client_.flush();
      }
    }
  }

  Task<Outcome> finish() {
    std::uint64_t total = 0;
    for (Participant* member : group_) {
      speaking_ = member->connection->shard();
      const auto outcome = co_await relay_answer(context_, portal_, *member);
      total += wire::tag_count(outcome.tag).value_or(0);
    }
    co_return Outcome{fmt::format("COPY {}", total)};
  }

  // One server stops at the first bad line, which may have gone to a shard that has yet to speak.
  Task<Error> earliest_failure(Error failure) {
    auto line = restore_line_number(failure);
    if (!line) co_return failure;
    send_rows(1);
    const ShardId failed = speaking_;
    for (const Participant* member : group_) {
      speaking_ = member->connection->shard();
      if (speaking_ == failed || !member->connection->busy()) continue;
      send(*member, from_client::kCopyFail, std::string(1, '\0'));
      auto other = co_await failure_of(member->connection->result());
      if (!other || other->sqlstate() == "57014") continue;
      if (const auto other_line = restore_line_number(*other); other_line && other_line < line) {
        line = other_line;
        failure = std::move(*other);
      }
    }
    co_return failure;
  }

  // The context reads "COPY table, line 12..." and counts the lines that one shard was sent.
  std::optional<std::uint64_t> restore_line_number(Error& error) const {
    constexpr std::string_view kLine = ", line ";
    std::string where(error.get('W'));
    const auto line = where.find(kLine, where.starts_with("COPY ") ? 0 : where.find("\nCOPY "));
    if (!splitter_ || line == std::string::npos) return std::nullopt;
    const auto begin = line + kLine.size();
    const auto size = std::min(where.find_first_not_of("0123456789", begin), where.size()) - begin;
    if (size == 0 || size > 18) return std::nullopt;
    const auto original = splitter_->client_line(speaking_, std::stoull(where.substr(begin, size)));
    error.set('W', original ? where.replace(begin, size, std::to_string(*original))
                            : where.erase(line, kLine.size() + size));
    return original;
  }

  Context& context_;
  Client& client_;
  const Portal& portal_;
  const copy::Layout& layout_;
  Group group_;                       // The shards that have begun the COPY.
  Participant* late_home_ = nullptr;  // Draws the ids, and takes its own rows afterwards.
  std::unique_ptr<backend::Editor> late_editor_;
  std::string_view sql_;
  std::optional<CopyNumberer> numberer_;
  std::optional<copy::Splitter> splitter_;
  ShardId speaking_ = kHomeShard;
};

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::CopyIn& copy) {
  context.client.describe();
  const Group group = co_await enlist(
      context, portal, copy.keyspace != nullptr ? copy.keyspace->shards : ShardSet{kHomeShard});
  auto outcome = co_await CopyReceiver(context, portal, copy, group).run();
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, *group.front());
  co_return outcome;
}

}  // namespace shoal::executor
