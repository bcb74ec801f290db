#include "sql/query.h"

#include <algorithm>

namespace shoal::sql {
namespace {

using ClauseVisitor = std::function<void(const Expr&, Clause)>;

void visit_all(const std::vector<Expr>& list, Clause clause, const ClauseVisitor& visit) {
  for (const Expr& expr : list) visit(expr, clause);
}

void visit_all(const std::vector<Target>& list, Clause clause, const ClauseVisitor& visit) {
  for (const Target& target : list) visit(target.value, clause);
}

void visit_from(const From& from, const ClauseVisitor& visit) {
  if (from.query) for_each_clause(*from.query, visit);
  visit_all(from.expressions, Clause::other, visit);
  for (const From& side : from.sides) visit_from(side, visit);
  if (from.on) visit(*from.on, Clause::condition);
}

bool matches_subqueries(const Expr& expr, bool is_matched) {
  bool found = expr.query && (is_matched || sql::matches_subqueries(*expr.query));
  is_matched |= expr.call && expr.call->distinct;
  for_each_operand(
      expr, [&](const Expr& operand) { found = found || matches_subqueries(operand, is_matched); });
  return found;
}

}  // namespace

bool matches_subqueries(const Query& query) {
  bool found = false;
  for_each_clause(query, [&found](const Expr& expr, Clause clause) {
    found = found ||
            matches_subqueries(expr, clause == Clause::ordering || clause == Clause::group_key);
  });
  return found;
}

bool has_star(const std::vector<Expr>& list) {
  return std::ranges::find(list, ExprKind::star, &Expr::kind) != list.end();
}

void for_each_operand(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  for (const Expr& arg : expr.args) visit(arg);
  if (!expr.call) return;
  for (const Expr& part : expr.call->order_and_filter) visit(part);
  if (!expr.call->over) return;
  for (const Expr& part : expr.call->over->partition) visit(part);
  for (const Expr& part : expr.call->over->order_and_frame) visit(part);
}

void for_each_clause(const Query& query, const ClauseVisitor& visit) {
  for (const Cte& cte : query.with) for_each_clause(*cte.query, visit);
  for (const From& from : query.from) visit_from(from, visit);
  for (const Query& input : query.inputs) {
    if (query.writes() && input.is_bare_values()) {
      for (const auto& row : input.rows) visit_all(row, Clause::stored_value, visit);
    } else {
      for_each_clause(input, visit);
    }
  }
  for_each_own_clause(query, visit);
}

void for_each_own_clause(const Query& query, const ClauseVisitor& visit) {
  for (const auto& row : query.rows) visit_all(row, Clause::other, visit);
  visit_all(query.outputs, query.group_by.empty() ? Clause::other : Clause::group_key, visit);
  visit_all(query.assignments, Clause::stored_value, visit);
  if (query.where) visit(*query.where, Clause::condition);
  if (query.having) visit(*query.having, Clause::other);
  for (const auto* list : {&query.group_by, &query.distinct_on, &query.order_by}) {
    visit_all(*list, Clause::ordering, visit);
  }
  visit_all(query.limits, Clause::other, visit);
  visit_all(query.subscripts, Clause::other, visit);
  for (const Window& window : query.windows) {
    visit_all(window.partition, Clause::other, visit);
    visit_all(window.order_and_frame, Clause::other, visit);
  }
  for (const Branch& branch : query.branches) {
    if (branch.condition) visit(*branch.condition, Clause::condition);
    visit_all(branch.assignments, Clause::stored_value, visit);
    visit_all(branch.arbiter, Clause::ordering, visit);
  }
}

}  // namespace shoal::sql
