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

// True for `tableoid::regclass` and `tableoid = 'name'::regclass`.
bool stands_for_name(const Use& use, const Statement& statement) {
  const sql::Tokens& tokens = statement.tokens();
  std::size_t next = statement.range_of(use).end;
  if (tokens[next].is('=')) next += 2;
  return tokens[next].is(':') && tokens[tokens.after_name(next + 2) - 1].is("regclass");
}

void refuse_local_numbers(const Statement& statement) {
  for (const Use* use : statement.uses_of(nullptr)) {
    if (is_system_column(*use, "ctid")) {
      throw unsupported("cannot use ctid across shards, since each numbers its own rows",
                        "Use the primary key instead.");
    }
    if (is_system_column(*use, "tableoid") && !stands_for_name(*use, statement)) {
      throw unsupported("cannot use tableoid across shards, since each numbers its own tables",
                        "Write tableoid::regclass.");
    }
  }
}

}  // namespace

Plan plan(std::string_view text, const planner::Context& context, Effort effort) {
  Plan result;
  const auto statement = expand_views(text, context, result.checks);
  refuse_local_numbers(*statement);
  Cutter(*statement, effort, result).run();
  return result;
}

void Cutter::run() {
  const sql::Query& query = statement_.query();
  const auto writes = [](const sql::Cte& cte) { return cte.query->writes(); };
  writes_early_ = std::ranges::any_of(query.with, writes);
  if (query.writes()) {
    cut_write(query);
    plan_.ends_in_write = true;
  } else if (writes_early_) {
    stage_ctes(query);
    const std::optional<Select> select = select_of(query, statement_);
    visit_parts(query, Role::rows, select ? &*select : nullptr);
    visit_waiting_ctes();
    const sql::Range rest{sql::outline_of_cte(query.with.back(), statement_.tokens()).whole.end,
                          statement_.whole().end};
    plan_.finish = staged_with(rest).append(edited(rest));
  } else {
    visit(query, Role::rows);
    visit_waiting_ctes();
    plan_.finish = edited(statement_.whole());
  }
  add_links();
  plan_.runs_user_code = statement_.analysis().footprint.runs_user_code;
  plan_.is_partial &= plan_.inputs.size() == 1;
}

Template Cutter::edited(sql::Range range) const {
  return edits_.apply(statement_.text(), statement_.tokens(), range);
}

// A CTE that nothing reads is never run, and may stay as it is.
void Cutter::visit_waiting_ctes() {
  while (!waiting_ctes_.empty()) {
    const sql::Cte* cte = waiting_ctes_.back();
    waiting_ctes_.pop_back();
    const sql::Range body = sql::outline_of_cte(*cte, statement_.tokens()).body;
    if (!leaves_home_ || !stage_subquery(*cte->query, body, Role::rows))
      visit(*cte->query, Role::rows);
  }
}

void Cutter::visit(const sql::Query& query, Role role) {
  const std::optional<Select> select = select_of(query, statement_);
  if (select && cut(*select, role)) return;
  if (select && query.locks_rows() && !query.from.empty()) return cut_locked_join(*select);
  visit_parts(query, role, select ? &*select : nullptr);
}

void Cutter::visit_parts(const sql::Query& query, Role role, const Select* select) {
  cut_tables(query, role, select);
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
  return add_input(std::move(input));
}

std::size_t Cutter::add_input(Input input, bool may_reuse) {
  if (input.repeatable && may_reuse) {
    const auto [known, added] = inputs_by_sql_.emplace(input.sql, plan_.inputs.size());
    if (!added) return *reused_inputs_.insert(known->second).first;
  }
  plan_.inputs.push_back(std::move(input));
  return plan_.inputs.size() - 1;
}

// Those in its expressions that are still in the finishing query.
void Cutter::visit_subqueries(const sql::Query& query) {
  const auto visit_all = [this](const std::vector<sql::Expr>& list) {
    for (const sql::Expr& expr : list) visit_subqueries(expr);
  };
  const auto known = static_cast<std::ptrdiff_t>(equalities_.size());
  for (const sql::Target& target : query.outputs) visit_subqueries(target.value);
  if (query.writes()) {
    // RETURNING sees a row's new values, so its old ones can narrow nothing there.
    const auto is_of_target = [&query](const Equality& equality) {
      return equality.source.column.first == &*query.target;
    };
    equalities_.erase(std::remove_if(equalities_.begin() + known, equalities_.end(), is_of_target),
                      equalities_.end());
  }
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
  visit_all(query.subscripts);
  for (const sql::Target& target : query.assignments) visit_subqueries(target.value);
  for (const sql::Branch& branch : query.branches) {
    if (branch.condition) visit_subqueries(*branch.condition);
    for (const sql::Target& target : branch.assignments) visit_subqueries(target.value);
  }
}

void Cutter::visit_subqueries(const sql::Expr& expr) {
  sql::for_each_operand(expr, [this](const sql::Expr& operand) { visit_subqueries(operand); });
  if (!expr.query || edits_.covers(statement_.token_of(expr))) return;
  const Role role = expr.kind == ExprKind::exists ? Role::exists : Role::rows;
  if (!leaves_home_ ||
      !stage_subquery(*expr.query, sql::range_of_subquery(expr, statement_.tokens()), role)) {
    visit(*expr.query, role);
  }
}

void Cutter::visit_subqueries(const sql::From& from) {
  if (from.query) {
    const auto range =
        leaves_home_ ? sql::range_of_subquery(from, statement_.tokens()) : std::nullopt;
    if (!range || !stage_subquery(*from.query, *range, Role::rows)) visit(*from.query, Role::rows);
  }
  for (const sql::From& side : from.sides) visit_subqueries(side);
  if (from.on) visit_subqueries(*from.on);
  if (from.kind != sql::From::Kind::table) {
    for (const sql::Expr& expr : from.expressions) visit_subqueries(expr);
    return;
  }
  const sql::Cte* cte = statement_.item(from).cte;
  if (staged_ctes_.contains(cte)) {
    stage_cte(*cte);
  } else if (cte != nullptr && used_ctes_.insert(cte).second) {
    waiting_ctes_.push_back(cte);
  }
}

}  // namespace shoal::gather
