#include "gather/cutter.h"

#include <algorithm>

namespace shoal::gather {
namespace {

using sql::ExprKind;

// As an arm of a set operation, these take their types from the other arms.
bool has_untyped_outputs(const sql::Query& query) {
  return std::ranges::any_of(query.outputs, [](const sql::Target& target) {
    return target.value.kind == ExprKind::null || target.value.kind == ExprKind::string;
  });
}

}  // namespace

Plan plan(std::string_view text, const planner::Context& context, Effort effort) {
  Plan result;
  const auto statement = expand_views(text, context, result.checks);
  Cutter(*statement, effort, result).run();
  return result;
}

void Cutter::run() {
  visit(statement_.query(), Role::rows);
  // A CTE that nothing reads is never run, and may stay as it is.
  while (!waiting_ctes_.empty()) {
    const sql::Cte* cte = waiting_ctes_.back();
    waiting_ctes_.pop_back();
    visit(*cte->query, Role::rows);
  }
  add_links();
  plan_.is_partial &= plan_.inputs.size() == 1;
  plan_.finish = edits_.apply(statement_.text(), statement_.tokens());
}

void Cutter::visit(const sql::Query& query, Role role) {
  const auto writes = [](const sql::Cte& cte) { return cte.query->writes(); };
  if (query.writes() || std::ranges::any_of(query.with, writes)) {
    throw unsupported("cannot run this write across shards", "Split it into several statements.");
  }
  std::optional<Select> select;
  if (auto outline = sql::outline_of(query, statement_.tokens())) {
    select.emplace(Select{query, statement_.facts(query), std::move(*outline)});
    if (cut(*select, role)) return;
  }
  cut_tables(query, role, select ? &*select : nullptr);
  for (const sql::From& from : query.from) visit_subqueries(from);
  for (const sql::Query& arm : query.inputs) visit(arm, Role::arm);
  visit_subqueries(query);
}

bool Cutter::cut(const Select& select, Role role) {
  const sql::Outline& outline = select.outline;
  const auto ships = [this](const sql::From* table) { return is_shipped(statement_.item(*table)); };
  if (effort_ > Effort::joins || !statement_.can_afford(outline.whole) ||
      statement_.reads_outside(outline.whole, select.facts.depth) ||
      std::ranges::none_of(statement_.tables_in(outline.whole), ships)) {
    return false;
  }
  if (effort_ == Effort::everything && (role != Role::arm || !has_untyped_outputs(select.query)) &&
      (cut_whole(select, role) || cut_sorted(select))) {
    return true;
  }
  if (!(effort_ == Effort::everything && cut_groups(select)) && !cut_rows(select)) return false;
  visit_subqueries(select.query);
  return true;
}

bool Cutter::cut_whole(const Select& select, Role role) {
  auto placed = statement_.place(statement_[select.outline.whole]);
  if (!placed) return false;
  if (role == Role::exists) {
    placed->input.sql = "SELECT true FROM (" + placed->input.sql + ") AS found LIMIT 1";
  }
  if (&select.query == &statement_.query()) plan_.merge = Merge{placed->input.sql};
  const std::size_t input = add_input(std::move(placed->input), select);
  shipped_queries_[&select.query] = input;
  edits_.replace(select.outline.whole, Template().add_input(input));
  return true;
}

std::size_t Cutter::add_input(Input input, const Select& select) {
  input.filtered = select.query.where || select.query.having || !select.query.limits.empty();
  plan_.is_partial |= &select.query == &statement_.query();
  plan_.inputs.push_back(std::move(input));
  return plan_.inputs.size() - 1;
}

// Those in its expressions that are still in the finishing query.
void Cutter::visit_subqueries(const sql::Query& query) {
  const auto visit_all = [this](const std::vector<sql::Expr>& list) {
    for (const sql::Expr& expr : list) visit_subqueries(expr);
  };
  for (const sql::Target& target : query.outputs) visit_subqueries(target.value);
  if (query.where) visit_subqueries(*query.where);
  if (query.having) visit_subqueries(*query.having);
  for (const auto* list : {&query.group_by, &query.distinct_on, &query.order_by, &query.limits}) {
    visit_all(*list);
  }
  for (const sql::Window& window : query.windows) {
    visit_all(window.partition);
    visit_all(window.order_and_frame);
  }
  for (const auto& row : query.rows) visit_all(row);
}

void Cutter::visit_subqueries(const sql::Expr& expr) {
  sql::for_each_operand(expr, [this](const sql::Expr& operand) { visit_subqueries(operand); });
  if (!expr.query || edits_.covers(statement_.token_of(expr))) return;
  visit(*expr.query, expr.kind == ExprKind::exists ? Role::exists : Role::rows);
}

void Cutter::visit_subqueries(const sql::From& from) {
  if (from.query) visit(*from.query, Role::rows);
  for (const sql::From& side : from.sides) visit_subqueries(side);
  if (from.on) visit_subqueries(*from.on);
  if (from.kind != sql::From::Kind::table) {
    for (const sql::Expr& expr : from.expressions) visit_subqueries(expr);
  } else if (const sql::Cte* cte = statement_.item(from).cte) {
    if (used_ctes_.insert(cte).second) waiting_ctes_.push_back(cte);
  }
}

std::optional<Cutter::Shipped> Cutter::find_shipped(const Equality& equality) const {
  const auto [item, position] = equality.source;
  if (const auto found = shipped_columns_.find(equality.source); found != shipped_columns_.end()) {
    return found->second;
  }
  const sql::Query* query = item != nullptr ? item->query.get() : equality.subquery;
  if (item != nullptr && item->kind == sql::From::Kind::table) {
    if (const sql::Cte* cte = statement_.item(*item).cte) query = cte->query.get();
  }
  const auto found = shipped_queries_.find(query);
  if (found == shipped_queries_.end()) return std::nullopt;
  return Shipped{found->second, position};
}

// The inputs may have to run more than once to make use of links.
void Cutter::add_links() {
  if (!std::ranges::all_of(plan_.inputs, &Input::repeatable)) return;
  for (const Equality& equality : equalities_) {
    const auto source = find_shipped(equality);
    const auto target = shipped_columns_.find(equality.target);
    if (!source || target == shipped_columns_.end() || source->input == target->second.input)
      continue;
    plan_.links.push_back(
        {source->input, source->column, target->second.input, target->second.column});
  }
}

}  // namespace shoal::gather
