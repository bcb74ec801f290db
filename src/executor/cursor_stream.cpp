#include "executor/cursor_stream.h"

#include "executor/executor.h"

namespace shoal::executor {

using Direction = sql::Movement::Direction;

Task<std::int64_t> CursorStream::move(const Call& call, sql::Movement movement, bool delivers) {
  const auto [direction, count] = movement;
  failed_ = true;
  std::int64_t rows = 0;
  if (direction == Direction::absolute) {
    rows = co_await seek(call, count, delivers);
  } else if (count == 0) {
    rows = co_await stay(call, delivers);
  } else if (direction == Direction::relative) {
    rows = co_await jump(call, count, delivers);
  } else {
    const bool forward = (direction == Direction::forward) == (count > 0);
    const bool rewinds = !forward && !delivers && count == sql::Movement::kAll;
    if (!rewinds || position_ > 0) rows = co_await step(call, forward, std::abs(count), delivers);
  }
  failed_ = false;
  co_return rows;
}

Task<std::int64_t> CursorStream::step(const Call& call, bool forward, std::int64_t count,
                                      bool delivers) {
  if (count == 0 || (forward && at_end_)) co_return 0;
  const std::int64_t rows = co_await pass(call, forward, count, delivers);
  at_end_ = forward && rows < count;
  if (forward) {
    position_ += at_end_ ? rows + 1 : rows;
  } else {
    position_ = rows < count ? 0 : position_ - rows;
  }
  co_return rows;
}

Task<std::int64_t> CursorStream::jump(const Call& call, std::int64_t distance, bool delivers) {
  co_await step(call, distance > 0, std::abs(distance) - 1, false);
  co_return co_await step(call, distance > 0, 1, delivers);
}

Task<std::int64_t> CursorStream::stay(const Call& call, bool delivers) {
  if (position_ == 0 || at_end_) co_return 0;
  if (!delivers) co_return 1;
  co_await step(call, false, 1, false);
  co_return co_await step(call, true, 1, true);
}

Task<std::int64_t> CursorStream::seek(const Call& call, std::int64_t row, bool delivers) {
  if (row < 0) {
    co_await step(call, true, sql::Movement::kAll, false);
    co_return co_await jump(call, row, delivers);
  }
  if (row <= position_)
    co_await step(call, false, row == 0 ? position_ : position_ - row + 1, false);
  if (row == 0) co_return 0;
  co_return co_await jump(call, row - position_, delivers);
}

Task<std::int64_t> pull_rows(Context& context, Portal& source, std::int64_t count,
                             const Client::RowTaker& take) {
  std::int64_t rows = 0;
  const Client::Diversion diversion(context.client, [&](const wire::Message& row) {
    ++rows;
    take(row);
  });
  // No other count is beyond 32 bits.
  source.max_rows = count > INT32_MAX ? 0 : static_cast<std::uint32_t>(count);
  co_await execute(context, source);
  co_return rows;
}

Error scans_only_forward() {
  return Error("55000", "cursor can only scan forward")
      .hint("Declare it with SCROLL option to enable backward scan.");
}

}  // namespace shoal::executor
