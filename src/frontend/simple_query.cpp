#include "frontend/simple_query.h"

#include "executor/executor.h"
#include "frontend/answer.h"

namespace shoal::frontend {
namespace {

using Block = transaction::Transaction::Block;

constexpr std::size_t kLargestLiftedText = 8 * 1024;
constexpr std::ptrdiff_t kStatementsPerTurn = 256;

bool may_hold_several(std::string_view text) {
  return text.find(';') < text.find_last_not_of("; \t\r\n");
}

}  // namespace

Task<> SimpleQuery::run(std::string_view body) {
  wire::Reader reader(body);
  const auto text = reader.string();
  reader.expect_end();
  context_.client.in_simple_query = true;
  if (lift(text)) return run_portal(true, true);
  return run_each(std::string(text));
}

// The hot path: one scan of the text finds a cached plan and its parameters.
bool SimpleQuery::lift(std::string_view text) {
  auto& transaction = context_.transaction;
  if (text.size() > kLargestLiftedText || transaction.failed() ||
      transaction.catalog_change().stale()) {
    return false;
  }
  const auto scope = context_.statements.scope();
  if (!scope->context().standard_conforming_strings || !sql::scan_shape(text, shape_)) return false;
  executor::PlannedPtr planned;
  try {
    planned = scope->lifted(text, shape_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the text itself gives the exact error
  }
  if (!planned) return false;
  auto& values = portal_.bind.values;
  values.clear();
  for (std::size_t i = 0; i < planned->literals.size(); ++i) {
    values.push_back({shape_.literals[planned->literals[i]].value, false, planned->types[i]});
  }
  const auto* insert = std::get_if<planner::Insert>(&planned->plan.action);
  if (insert != nullptr && !insert->route->whole(values) &&
      !(insert->route->with_id_parameters() != nullptr && planned->is_exact_lift &&
        planned->cached)) {
    return false;
  }
  portal_.statement = std::move(planned);
  portal_.lifted_from = text;
  return true;
}

// Has its own copy of the text, because a COPY reads on from the client.
Task<> SimpleQuery::run_each(std::string text) {
  std::vector<std::string_view> statements{text};
  if (may_hold_several(text)) {
    if (auto split = co_await context_.statements.split(text); split.size() > 1)
      statements = std::move(split);
  }
  for (const auto& statement : statements) {
    try {
      // Statements that the router answers itself would never wait for anything.
      if ((&statement - statements.data() + 1) % kStatementsPerTurn == 0) {
        co_await context_.client.drain();
        co_await context_.borrower.signal.loop().lull();
        context_.borrower.throw_if_interrupted();
      }
      if (statements.size() > 1) context_.transaction.open_implicit();
      portal_.statement = co_await context_.statements.plan(statement);
      portal_.lifted_from = {};
      portal_.bind.values.clear();
      co_await run_portal(statements.size() == 1, &statement == &statements.back());
    } catch (Error& error) {
      const auto offset = static_cast<std::size_t>(statement.data() - text.data());
      executor::shift_position(error, std::string_view(text).substr(0, offset), context_);
      throw;
    }
  }
}

Task<> SimpleQuery::run_portal(bool alone, bool last) {
  auto& transaction = context_.transaction;
  portal_.state = executor::Portal::State::fresh;
  portal_.held_rows.clear();
  portal_.held_sent = 0;
  portal_.simple = true;
  portal_.alone = alone && transaction.block() == Block::none;
  context_.client.owes_description = true;
  const auto outcome = co_await executor::execute(context_, portal_);
  executor::close(context_, portal_);
  // As in PostgreSQL, the last statement is complete only once the commit is.
  if (last && transaction.block() != Block::opened) co_await transaction.commit();
  send_outcome(context_, outcome);
}

}  // namespace shoal::frontend
