// A cursor over a query whose rows are those of one shard after another. Each shard has a cursor
// with the client's options, and so scrolls, holds and locks as one server does.

#include <fmt/core.h>

#include "executor/cursor_stream.h"
#include "executor/cut.h"
#include "executor/enlist.h"
#include "executor/fan_out.h"
#include "executor/supervision.h"

namespace shoal::executor {
namespace {

class Chain final : public CursorStream {
 public:
  Chain(std::string name, ShardSet shards, bool hold)
      : name_(std::move(name)), shards_(std::move(shards)), hold_(hold) {}

  std::optional<ShardId> current_shard() const override { return shards_[current_]; }
  const std::string& name_on_shards() const override { return name_; }

  void close(Context& context) override {
    auto& held = context.participants().held();
    for (const ShardId shard : shards_) {
      const auto found = held.find(shard);
      if (found == held.end()) continue;
      found->second.connection->send_close_portal(name_);
      found->second.pin_may_change |= hold_;
    }
  }

 private:
  // The cursors before the current one are at their ends, and those after it at their starts.
  Task<std::int64_t> pass(const Call& call, bool forward, std::int64_t count,
                          bool delivers) override {
    supervise(call.context);
    for (std::int64_t rows = 0;; current_ = forward ? current_ + 1 : current_ - 1) {
      const std::string sql = fmt::format(
          "{} {} {} FROM {}", delivers ? "FETCH" : "MOVE", forward ? "FORWARD" : "BACKWARD",
          count == sql::Movement::kAll ? "ALL" : std::to_string(count - rows), name_);
      rows += co_await ask_current(call, sql);
      if (rows == count || current_ == (forward ? shards_.size() - 1 : 0)) co_return rows;
    }
  }

  Task<std::int64_t> ask_current(const Call& call, std::string_view sql) const {
    const catalog::Catalog& catalog = call.portal.catalog();
    transaction::Participant& member =
        *(co_await enlist(call.context, call.portal, {shards_[current_]})).front();
    send_request(*member.connection, catalog, {{sql}, {}, call.formats}, call.context.client);
    const Outcome outcome = co_await relay_answer(call.context, call.portal, member);
    co_return static_cast<std::int64_t>(wire::tag_count(outcome.tag).value_or(0));
  }

  std::string name_;
  ShardSet shards_;
  bool hold_;
  std::size_t current_ = 0;
};

}  // namespace

Task<std::shared_ptr<CursorStream>> declare_chain(Context& context, const Portal& portal,
                                                  const planner::DeclareCursor& declare,
                                                  ShardSet shards) {
  const transaction::Group group = co_await enlist(context, portal, shards);
  const auto chain =
      std::make_shared<Chain>(new_portal_name(context), std::move(shards), declare.hold);
  const std::string sql = fmt::format("DECLARE {} {}", chain->name_on_shards(),
                                      portal.text().substr(declare.options_offset));
  const Request request{{sql, portal.statement->types}, portal.bind.values};
  // A cursor takes its snapshot when its DECLARE runs. A held one reads its rows at the Sync.
  const Binder run_declare = [&](backend::Connection& connection) {
    send_binding(connection, portal.catalog(), request);
    send_execution(connection, portal.catalog(), request);
  };
  try {
    co_await bind_at_one_cut(context, group, chain->name_on_shards(), run_declare);
    for (const transaction::Participant* member : group) member->connection->sync();
    for (FanOut answers(group, portal.catalog()); answers.busy();) {
      const auto answer = answers.poll();
      if (!answer) {
        co_await answers.more();
      } else if (answer->message.type() == wire::from_server::kNotice) {
        context.client.forward(answer->message.whole);
        if (context.client.congested()) co_await context.client.drain();
      }
    }
  } catch (Error& error) {
    error.erase('P');
    // Each shard commits a held cursor by itself, so no rollback would drop those that are ready.
    if (declare.hold) chain->close(context);
    throw;
  }
  co_return chain;
}

}  // namespace shoal::executor
