#include "executor/ids.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "executor/enlist.h"
#include "executor/later_editor.h"
#include "planner/clock.h"
#include "planner/id_text.h"

namespace shoal::executor {
namespace {

void redirect(Context& context, backend::Connection& connection,
              std::vector<planner::Redirection> calls) {
  edit_later(context, connection, [calls = std::move(calls)](std::string_view sql) {
    return planner::redirect_calls(sql, calls);
  });
}

bool asks_from_within_code(std::string_view sql, const catalog::Catalog& catalog) {
  const auto rest = planner::redirect_calls(sql, {{"currval", ""}, {"lastval", ""}});
  return !rest || catalog::effects_of_code(rest->sql, catalog).reads_sequence_state;
}

}  // namespace

void DrawnIds::record(const backend::Ids& ids) {
  if (ids.list.empty()) return;
  std::erase_if(latest_, [&](const Latest& latest) { return latest.sequence == ids.sequence; });
  latest_.push_back({ids.sequence, ids.list.back().value});
}

Task<> DrawnIds::before_statement(Context& context, const Portal& portal,
                                  transaction::Participant& home, const catalog::Effects& effects,
                                  std::string_view sql) {
  backend::Connection& connection = *home.connection;
  const bool may_draw =
      effects.draws || (effects.writes && (effects.needs_home || !effects.uses_sharded));
  if (!may_draw && !effects.reads_sequence_state) co_return;
  // What it drew on a connection that is gone may have replaced these.
  if (claim_ != 0 && claim_ != connection.sequence_user) {
    std::erase_if(latest_, [](const Latest& latest) { return latest.contested; });
    claim_ = 0;
  }
  if (effects.reads_sequence_state && asks_from_within_code(sql, portal.catalog())) {
    // It gets an error rather than an older value.
    if (!latest_.empty() && claim_ != 0) connection.send_quietly("DISCARD SEQUENCES");
    lost_values_ |= !latest_.empty();
    latest_.clear();
    read_by_code_ = home.pinned_for_good = true;
  }
  if (may_draw) co_await contest(connection);
  if (!effects.reads_sequence_state) co_return;
  home.pinned_for_good |= claim_ != 0;
  if (latest_.empty()) co_return;
  const std::string drawn = as_argument();
  redirect(context, connection,
           {{"currval", "shoal.currval", drawn + ", "},
            {"lastval", "shoal.lastval", "drawn => " + drawn}});
}

// Makes it possible to tell afterwards whether the connection has drawn.
Task<> DrawnIds::contest(backend::Connection& home) {
  const auto first = std::ranges::find(latest_, false, &Latest::contested);
  if (claim_ != 0 && first != latest_.end()) {
    std::string sequences;
    for (auto at = first; at != latest_.end(); ++at) sequences += fmt::format(",{}", at->sequence);
    sequences[0] = '{';
    const Rows older =
        co_await home.query("SELECT shoal.set_currvals_aside($1)", {sequences + "}"});
    if (older.empty()) co_return;
    auto at = first;
    for (const Row& row : older) (at++)->older = row.at(0).value_or("NULL");
  }
  for (Latest& latest : latest_) latest.contested = true;
  claim_ = home.sequence_user;
}

std::string DrawnIds::as_argument() const {
  std::string rows;
  for (const auto& [sequence, value, contested, older] : latest_) {
    rows += fmt::format("{}{{{},{},{:d},{}}}", rows.empty() ? "" : ",", sequence, value, contested,
                        older);
  }
  return "'{" + rows + "}'";
}

Task<Row> read_ids_ahead(Context& context, const Portal& portal) {
  const std::string sql = fmt::format("SELECT {}", fmt::join(portal.plan().id_readings, ", "));
  backend::Connection& home = *(co_await enlist_to_evaluate(context, portal, sql))->connection;
  co_return std::move((co_await home.query(home.edited(sql).value_or(sql))).at(0));
}

void give_read_ids(Context& context, const Portal& portal, const transaction::Group& group,
                   const Row& values) {
  for (const transaction::Participant* member : group) {
    edit_later(context, *member->connection,
               [calls = portal.plan().id_readings, values](std::string_view sql) {
                 return planner::fill_id_readings(sql, calls, values);
               });
  }
}

void borrow_ids(Context& context, const transaction::Group& group) {
  for (const transaction::Participant* member : group) {
    if (member->connection->shard() == kHomeShard) continue;
    edit_later(context, *member->connection,
               [scope = context.statements.scope()](std::string_view sql) {
                 return planner::spell_id_defaults(sql, scope->context());
               });
    redirect(context, *member->connection, {{"nextval", "shoal.nextval"}});
  }
}

Task<> reset_recalled_ids(Context& context, const Portal& portal, const transaction::Group& group) {
  if (is_any<planner::CopyIn>(portal.plan()) && !may_draw_apart(context)) {
    throw unsupported("cannot COPY into a table whose triggers call currval or lastval here",
                      "Use INSERT, or run the COPY first in a new session.");
  }
  const std::string& secret = context.participants().cluster().control().secret();
  for (const transaction::Participant* member : group) {
    if (member->connection->shard() == kHomeShard) continue;
    member->connection->send_quietly("DISCARD SEQUENCES");
    if (!context.running.knows_row_ids) continue;
    backend::Connection& home = *(co_await context.participants().join(kHomeShard))->connection;
    const Rows values = co_await home.query("SELECT shoal.list_currvals($1)", {secret});
    co_await member->connection->query("SELECT shoal.adopt_currvals($1, $2)",
                                       {secret, values.at(0).at(0).value_or("")});
  }
}

// Its own DDL may have made or locked the sequence.
bool may_draw_apart(Context& context) {
  return !context.transaction.catalog_change().pending() &&
         !context.drawn_ids.needs_own_connection();
}

Task<backend::Ids> draw_within(Context& context, const Portal& portal,
                               const catalog::IdSource& source, std::size_t count) {
  const std::string sql = fmt::format(
      "SELECT {} FROM pg_catalog.generate_series(1, {})",
      source.identity_column.empty() ? fmt::format("pg_catalog.nextval({})", source.relation)
                                     : fmt::format("shoal.next_identity({}, $1)", source.relation),
      count);
  backend::Connection& home = *(co_await enlist_to_evaluate(context, portal, sql))->connection;
  const Rows rows = source.identity_column.empty()
                        ? co_await home.query(sql)
                        : co_await home.query(sql, {source.identity_column});
  backend::Ids ids;
  for (const Row& row : rows) ids.list.push_back({std::stoll(row.at(0).value())});
  co_return ids;
}

Task<backend::Ids> draw_apart(Context& context, const catalog::IdSource& source,
                              std::size_t count) {
  backend::Ids ids = co_await context.account.id_batcher().draw(
      context.borrower, context.transaction.profile(), source, count);
  context.drawn_ids.record(ids);
  co_return ids;
}

Task<backend::Ids> draw_ids(Context& context, const Portal& portal, const catalog::IdSource& source,
                            std::size_t count) {
  if (may_draw_apart(context)) {
    try {
      co_return co_await draw_apart(context, source, count);
    } catch (const Error&) {
      // The session meets the error or the lock for itself.
      context.borrower.throw_if_interrupted();
    }
  }
  co_return co_await draw_within(context, portal, source, count);
}

}  // namespace shoal::executor
