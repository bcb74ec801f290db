// A cursor over a merge of the shards' sorted rows. A merge runs only forward, so the cursor goes
// back over the rows that it remembers.

#include <deque>

#include "executor/across.h"
#include "executor/cursor_stream.h"
#include "executor/executor.h"
#include "executor/merge.h"

namespace shoal::executor {
namespace {

constexpr std::size_t kRememberedBytes = 1 << 20;
constexpr std::string_view kScrollHint = "Declare it with SCROLL.";

class MergedCursor final : public CursorStream {
 public:
  MergedCursor(std::shared_ptr<Portal> query, bool no_scroll)
      : query_(std::move(query)), no_scroll_(no_scroll) {}

  std::optional<ShardId> current_shard() const override { return std::nullopt; }
  const std::string& name_on_shards() const override { return query_->name_on_shards; }
  void close(Context& context) override { executor::close(context, *query_); }

 private:
  Task<std::int64_t> pass(const Call& call, bool forward, std::int64_t count,
                          bool delivers) override {
    if (!forward && no_scroll_) throw scans_only_forward();
    if (!query_->merger->use_formats(call.formats) && delivers) {
      throw unsupported("cannot change between text and binary on a sorted cursor across shards",
                        std::string(kScrollHint));
    }
    Client& client = call.context.client;
    const std::int64_t rows =
        forward ? replay(client, count, delivers) : go_back(client, count, delivers);
    if (!forward || rows == count) co_return rows;
    const std::int64_t fresh =
        co_await pull_rows(call.context, *query_, count - rows, [&](const wire::Message& row) {
          if (delivers) client.forward(row.whole);
          if (!no_scroll_) remember(row.whole);
        });
    at_ = recent_.size() + (rows + fresh < count ? 1 : 0);
    co_return rows + fresh;
  }

  std::int64_t replay(Client& client, std::int64_t count, bool delivers) {
    std::int64_t rows = 0;
    for (; rows < count && at_ < recent_.size(); ++rows, ++at_) {
      if (delivers) client.forward(recent_[at_]);
    }
    return rows;
  }

  std::int64_t go_back(Client& client, std::int64_t count, bool delivers) {
    if (forgot_ && static_cast<std::size_t>(count) >= at_ + (delivers ? 0 : 1)) {
      throw unsupported("cannot move back this far in a sorted cursor across shards",
                        std::string(kScrollHint));
    }
    std::int64_t rows = 0;
    for (; rows < count && at_ > 0; ++rows) {
      if (--at_ == 0 && !forgot_) break;
      if (delivers) client.forward(recent_[at_ - 1]);
    }
    return rows;
  }

  void remember(std::string_view row) {
    while (!recent_.empty() && bytes_ > kRememberedBytes) {
      bytes_ -= recent_.front().size();
      recent_.pop_front();
      forgot_ = true;
    }
    bytes_ += recent_.emplace_back(row).size();
  }

  std::shared_ptr<Portal> query_;
  bool no_scroll_;
  std::deque<std::string> recent_;  // The last rows of the merge so far.
  std::size_t bytes_ = 0;
  bool forgot_ = false;
  std::size_t at_ = 0;  // The position among them, from 1.
};

}  // namespace

Task<std::shared_ptr<CursorStream>> declare_merge(Context& context, std::shared_ptr<Portal> query,
                                                  bool no_scroll) {
  if (!Merger::make(co_await survey(context, *query, true), *query)) co_return nullptr;
  co_await open_across(context, *query);
  co_return std::make_shared<MergedCursor>(std::move(query), no_scroll);
}

}  // namespace shoal::executor
