// Ungrouped count and sum over several shards.

#include <fmt/core.h>

#include <algorithm>

#include "base/oids.h"
#include "executor/actions.h"
#include "executor/cut.h"
#include "executor/enlist.h"
#include "executor/fan_out.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;

using oid::kInt8;

// Each shard's one row, in binary: text can lose digits.
struct Partials {
  std::string description;
  Rows rows;
};

Task<Partials> collect(Context& context, const Portal& portal, const transaction::Group& group) {
  auto request = request_for(portal, context.client);
  request.result_formats = wire::kAllBinary;
  request.max_rows = 0;
  request.describe = true;
  co_await bind_at_one_cut(context, portal, group, request);
  for (const auto* member : group) send_bound(*member->connection, portal.catalog(), request);
  Partials partials;
  partials.rows.resize(group.size());  // In shard order, so that floats add up alike each time.
  Relay relay(context.client, portal.catalog(), kHomeShard);
  for (FanOut answers(group, portal.catalog()); answers.busy();) {
    const auto answer = answers.poll();
    if (!answer) {
      co_await answers.more();
    } else if (answer->message.type() == kDataRow) {
      partials.rows[answer->member] = wire::read_row(answer->message.body());
    } else if (answer->message.type() == kRowDescription) {
      partials.description = wire::with_formats(answer->message.body(), portal.bind.result_formats);
      context.client.describe(partials.description);
    } else {
      relay.take(answer->message);
      if (context.client.congested()) co_await context.client.drain();
    }
  }
  co_return partials;
}

// Nothing if a column is of another type, or overflows.
std::optional<Row> add_integers(const Rows& rows, std::span<const wire::Field> fields) {
  Row total(fields.size());
  for (std::size_t column = 0; column < fields.size(); ++column) {
    if (fields[column].type != kInt8) return std::nullopt;
    std::int64_t sum = 0;
    for (const Row& row : rows) {
      if (!row.at(column)) continue;
      if (__builtin_add_overflow(sum, load_big<std::int64_t>(row[column]->data()), &sum))
        return std::nullopt;
      total[column].emplace();
    }
    if (total[column] && fields[column].binary) append_big(*total[column], sum);
    if (total[column] && !fields[column].binary) total[column] = std::to_string(sum);
  }
  return total;
}

// PostgreSQL has the rules for numeric, float, interval and money. Partial aggregates could do
// this, but would plan and survey the statement anew for each set of literals.
Task<> add_on_shard(Context& context, Portal& portal, transaction::Participant& member,
                    const Rows& rows, std::span<const wire::Field> fields) {
  std::string sql;
  std::vector<Oid> types;
  std::vector<Value> values;
  for (std::size_t column = 0; column < fields.size(); ++column) {
    sql += column == 0 ? "SELECT " : ", ";
    for (const Row& row : rows) {
      types.push_back(fields[column].type);
      values.push_back({row.at(column), true});
      sql += fmt::format("{}(${})",
                         &row == &rows.front() ? "(SELECT pg_catalog.sum(v) FROM (VALUES " : ", ",
                         values.size());
    }
    sql += fields[column].type == kInt8 ? ") AS t (v))::pg_catalog.int8" : ") AS t (v))";
  }
  const Request request{{sql, types}, values, portal.bind.result_formats};
  send_request(*member.connection, portal.catalog(), request, context.client);
  co_await relay_answer(context, portal, member, &portal.held_rows);
}

}  // namespace

Task<Outcome> add_up(Context& context, Portal& portal, ShardSet shards) {
  const auto group = co_await enlist(context, portal, std::move(shards));
  const auto partials = co_await collect(context, portal, group);
  const auto fields = wire::read_fields(partials.description);
  if (const auto total = add_integers(partials.rows, fields)) {
    wire::write_row(portal.held_rows, *total);
  } else {
    co_await add_on_shard(context, portal, *group.front(), partials.rows, fields);
  }
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, *group.front());
  portal.tag = "SELECT 1";
  co_return co_await send_held_rows(context, portal);
}

}  // namespace shoal::executor
