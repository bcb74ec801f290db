#pragma once

#include <optional>

#include "executor/context.h"

namespace shoal::executor {

// A cursor whose rows stay on several shards until they are fetched. The shards know it by another
// name, so that no function there takes its own part for the whole.
class CursorStream {
 public:
  // The FETCH or MOVE in hand.
  struct Call {
    Context& context;
    const Portal& portal;
    wire::Formats formats;
  };

  virtual ~CursorStream() = default;

  // Sends the rows that FETCH would if it `delivers`, and returns the count of the command's tag.
  Task<std::int64_t> move(const Call& call, sql::Movement movement, bool delivers);
  // A movement has failed, and nobody knows where the shards stand.
  bool failed() const { return failed_; }

  // Where WHERE CURRENT OF can find the present row, if anywhere.
  virtual std::optional<ShardId> current_shard() const = 0;
  virtual const std::string& name_on_shards() const = 0;
  virtual void close(Context& context) = 0;

 private:
  // Passes up to `count` rows, which is positive, and returns how many there were.
  virtual Task<std::int64_t> pass(const Call& call, bool forward, std::int64_t count,
                                  bool delivers) = 0;

  Task<std::int64_t> step(const Call& call, bool forward, std::int64_t count, bool delivers);
  Task<std::int64_t> jump(const Call& call, std::int64_t distance, bool delivers);
  Task<std::int64_t> stay(const Call& call, bool delivers);
  Task<std::int64_t> seek(const Call& call, std::int64_t row, bool delivers);

  std::int64_t position_ = 0;  // Rows count from 1, and the end is one past the last.
  bool at_end_ = false;
  bool failed_ = false;
};

// cursor_chain.cpp
// Declares the portal's cursor on each of `shards`, to be read one after another.
Task<std::shared_ptr<CursorStream>> declare_chain(Context& context, const Portal& portal,
                                                  const planner::DeclareCursor& declare,
                                                  ShardSet shards);

// cursor_merge.cpp
// Null, with `query` left fresh, unless the router can merge its rows.
Task<std::shared_ptr<CursorStream>> declare_merge(Context& context, std::shared_ptr<Portal> query,
                                                  bool no_scroll);

// Runs a suspended portal for up to `count` more rows, and gives each to `take`.
Task<std::int64_t> pull_rows(Context& context, Portal& source, std::int64_t count,
                             const Client::RowTaker& take);

Error scans_only_forward();

}  // namespace shoal::executor
