// FETCH, MOVE, CLOSE and WHERE CURRENT OF, and the protocol's messages about a cursor.

#include <fmt/core.h>

#include <algorithm>

#include "executor/actions.h"
#include "executor/cursor_stream.h"
#include "executor/enlist.h"
#include "executor/executor.h"
#include "executor/moving_rows.h"

namespace shoal::executor {
namespace {

using planner::UseCursor;
using transaction::Participant;
using Verb = UseCursor::Verb;

wire::Formats formats_of(const Portal& portal, const Cursor& cursor) {
  if (!portal.simple) return portal.bind.result_formats;
  return cursor.binary ? wire::kAllBinary : wire::Formats();
}

Outcome moved(const UseCursor& use, std::int64_t rows) {
  return {fmt::format("{} {}", use.verb == Verb::fetch ? "FETCH" : "MOVE", rows)};
}

// `target` was made by Bind. It has another name on its shards, and only goes forward.
Task<Outcome> use_portal(Context& context, Portal& portal, const UseCursor& use, Portal& target) {
  if (use.verb == Verb::close && &target != &portal) {
    close(context, target);
    co_return Outcome{"CLOSE CURSOR"};
  }
  const bool fetches = use.verb == Verb::fetch;
  const auto [direction, count] = use.movement;
  const bool goes_forward = direction == sql::Movement::Direction::forward && count > 0;
  const bool same_formats =
      std::ranges::count(target.bind.result_formats, 0) == std::ssize(target.bind.result_formats);
  if ((!fetches && use.verb != Verb::move) || !portal.simple || !target.plan().returns_rows ||
      !goes_forward || (fetches && !same_formats)) {
    throw unsupported("cannot use this portal as a cursor", "Read its rows with Execute messages.");
  }
  co_await context.statements.describe(*target.statement);
  context.client.describe(fetches ? target.statement->description->rows : "");
  co_return moved(use, co_await pull_rows(context, target, count, [&](const wire::Message& row) {
                    if (fetches) context.client.forward(row.whole);
                  }));
}

Task<Outcome> move_stream(Context& context, Portal& portal, const UseCursor& use,
                          const Cursor& cursor) {
  const CursorStream::Call call{context, portal, formats_of(portal, cursor)};
  if (use.verb == Verb::move || portal.max_rows == 0) {
    co_return moved(use, co_await cursor.stream->move(call, use.movement, use.verb == Verb::fetch));
  }
  // A FETCH runs to its end at the first Execute, however few rows the client takes.
  {
    const Client::Diversion diversion(
        context.client, [&](const wire::Message& row) { hold_row(portal.held_rows, row); });
    portal.tag = moved(use, co_await cursor.stream->move(call, use.movement, true)).tag;
  }
  co_return co_await send_held_rows(context, portal);
}

// Turns the portal into one for the shard that has the cursor's present row.
Task<Outcome> change_current_row(Context& context, Portal& portal, const UseCursor& use,
                                 const Cursor& cursor) {
  const auto shard = cursor.stream ? cursor.stream->current_shard() : std::nullopt;
  if (!shard || !portal.plan().effects.uses_sharded) {
    throw unsupported(
        "cannot use WHERE CURRENT OF with a cursor that combines the rows of several shards",
        "Name the row by its key, or leave ORDER BY and LIMIT out of the cursor's query.");
  }
  const std::string& alias = cursor.stream->name_on_shards();
  std::string sql(portal.text());
  sql.replace(use.name_span.begin, use.name_span.end - use.name_span.begin, " " + alias + " ");
  portal.statement = co_await context.statements.plan(sql, portal.statement->types);
  try {
    co_return co_await run_on_shards(context, portal, {*shard});
  } catch (Error& error) {
    std::string message = error.what();
    if (const auto at = message.find(alias); at != std::string::npos)
      error.set('M', message.replace(at, alias.size(), use.name));
    throw;
  }
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const UseCursor& use) {
  if (Portal* target = context.find_portal(use.name)) {
    co_return co_await use_portal(context, portal, use, *target);
  }
  portal.named_statement = false;  // Its columns are the cursor's, whichever that now is.
  Cursors& cursors = context.statements.cursors;
  const Cursor* found = cursors.find(use.name);
  const Cursor cursor = found != nullptr ? *found : Cursor{cursors.shard_of(use.name)};
  if (cursor.description && use.verb == Verb::current_of) {
    co_return co_await change_current_row(context, portal, use, cursor);
  }
  if (cursor.stream && use.verb == Verb::close) {
    co_await close_cursor(context, use.name);
    co_return Outcome{"CLOSE CURSOR"};
  }
  if (cursor.stream && cursor.stream->failed()) throw cannot_be_run(use.name);
  if (cursor.description) {
    const std::string columns =
        use.verb == Verb::fetch
            ? wire::with_formats(cursor.description->rows, formats_of(portal, cursor))
            : "";
    context.client.describe(columns);
  }
  if (cursor.stream) {
    Outcome outcome = co_await move_stream(context, portal, use, cursor);
    if (cursor.passages) co_await require_no_new_moves(context, portal.catalog(), *cursor.passages);
    co_return outcome;
  }
  auto outcome = co_await run_on_shards(context, portal, {cursor.shard});
  if (use.verb == Verb::close) cursors.remove(use.name);
  co_return outcome;
}

Task<> describe_cursor(Context& context, std::string_view name) {
  if (context.transaction.failed()) throw in_failed_transaction();
  context.client.owes_description = true;
  const Cursor* cursor = context.statements.cursors.find(name);
  if (cursor != nullptr && cursor->description) {
    co_return context.client.describe(cursor->description->rows);
  }
  const auto catalog = context.participants().catalog();
  const ShardId shard = context.statements.cursors.shard_of(name);
  backend::Connection& connection = *(co_await context.participants().join(shard))->connection;
  connection.send_describe_portal(name);
  connection.sync();
  Relay relay(context.client, *catalog, shard);
  co_await relay.pump(connection);
}

Task<> close_cursor(Context& context, std::string_view name) {
  const Cursor* found = context.statements.cursors.find(name);
  if (found == nullptr) co_return;
  const Cursor cursor = *found;
  context.statements.cursors.remove(name);
  Participant& holder = *co_await context.participants().join(cursor.shard);
  holder.connection->send_close_portal(name);
  holder.pin_may_change |= cursor.hold;
  if (cursor.stream) cursor.stream->close(context);
}

}  // namespace shoal::executor
