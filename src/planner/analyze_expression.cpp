#include <algorithm>

#include "planner/analyzer.h"

namespace shoal::planner {
namespace {

using sql::Expr;
using sql::ExprKind;

bool is_equality(const Expr& expr) {
  return expr.text == "=" && expr.may_be_builtin();
}

}  // namespace

void Analyzer::walk(const std::vector<Expr>& list, const Scope& scope) {
  for (const Expr& expr : list) walk(expr, scope);
}

void Analyzer::walk(const Expr& expr, const Scope& scope) {
  const sql::DepthGuard guard(depth_);
  switch (expr.kind) {
    case ExprKind::call:
      return walk_call(expr, scope);
    case ExprKind::column:
      return walk_column(expr, scope);
    case ExprKind::star:
      if (!expr.qualifier.empty()) bind(expr, {nullptr, find_column(expr, scope).level}, scope);
      break;
    case ExprKind::field:
      return walk_field(expr.text);
    case ExprKind::string:
      return footprint().add_string(expr.text);
    case ExprKind::parameter:
      footprint().has_parameters = true;
      ++result_.parameter_uses[static_cast<std::size_t>(expr.number)];
      return;
    case ExprKind::current_of:
      result_.cursor = expr.text;
      return;
    case ExprKind::cast:
      // The OIDs that clients see are the home shard's.
      footprint().prefers_home |= expr.text.starts_with("reg");
      break;
    case ExprKind::operation:
    case ExprKind::any:
    case ExprKind::in:
    case ExprKind::not_distinct:
    case ExprKind::subquery:
    case ExprKind::in_subquery:
    case ExprKind::other:
      footprint().add_operator(expr.text, *names_);
      break;
    default:
      break;
  }
  walk(expr.args, scope);
  if (expr.query && !subquery(*expr.query, scope, {}).groups.empty()) {
    obstruct("a subquery that is not joined on the shard key");
  }
}

void Analyzer::walk_call(const Expr& call, const Scope& scope) {
  const catalog::Function* function = footprint().add_call(call, *names_);
  const bool aggregate = !call.call->over && (call.call->aggregate_syntax ||
                                              (function != nullptr && function->aggregate));
  std::vector<std::size_t> references;
  for (const Level* level = scope.level; aggregate && level != nullptr; level = level->parent) {
    references.push_back(level->references);
  }
  sql::for_each_operand(call, [&](const Expr& operand) { walk(operand, scope); });
  if (function != nullptr) place_call(call, *function, scope);
  if (call.call->over) scope.level->windows.push_back(&*call.call->over);
  if (!aggregate) return;

  // An aggregate belongs to the innermost query whose columns it names.
  const Level* owner = scope.level;
  for (std::size_t i = 0; owner != nullptr && owner->references == references[i]; ++i) {
    owner = owner->parent;
  }
  if (owner == nullptr) owner = scope.level;
  scope.level->aggregated = owner->aggregated = true;
  if (Bindings* bound = bindings()) {
    bound->queries[owner->query].aggregates.push_back(&call);
    bound->queries[owner->query].has_inner_aggregates |= owner != scope.level;
  }
}

void Analyzer::bind(const Expr& use, const Scope::Found& found, const Scope& scope) {
  if (Bindings* bound = bindings()) {
    const Level& level = found.level != nullptr ? *found.level : *scope.level;
    bound->uses.push_back({&use, scope.level->query, level.depth,
                           found.field != nullptr ? std::optional(*found.field) : std::nullopt});
  }
}

void Analyzer::walk_column(const Expr& column, const Scope& scope) {
  const Scope::Found found = find_column(column, scope);
  bind(column, found, scope);
  if (found.level != nullptr) ++found.level->references;
  if (found.field != nullptr) return;
  // Each shard numbers its own.
  if (column.text == "ctid" && !(options_.is_part && scope.level->query == top_))
    obstruct("a statement that uses ctid");
  footprint().prefers_home = true;  // Other system columns differ between copies too.
  if (!column.qualifier.empty()) walk_field(column.text);
}

// `row.name` is also a way to write name(row).
void Analyzer::walk_field(const std::string& name) {
  const catalog::Functions& functions = names_->catalog().functions;
  const auto function = functions.find(names_->spelling(name));
  if (function != functions.end() && !function->second.bodies.empty()) {
    footprint().add_function(name, function->second, *names_);
  }
}

Scope::Found Analyzer::find_column(const Expr& column, const Scope& scope) const {
  return scope.find_column(names_->spelling(column.schema), names_->spelling(column.qualifier),
                           names_->spelling(column.text));
}

// Looks through casts that keep the value.
const Field* Analyzer::column(const Expr& expr, const Scope& scope) const {
  if (expr.kind == ExprKind::column) return find_column(expr, scope).field;
  if (expr.kind != ExprKind::cast || expr.to_array || expr.has_modifier) return nullptr;
  const Field* field = column(expr.args[0], scope);
  const auto family = family_of(cast_type(expr));
  return field != nullptr && family && facts_[field->var].family == family ? field : nullptr;
}

std::optional<Constant> Analyzer::constant(const Expr& expr) const {
  return to_constant(expr, result_.exact_strings);
}

std::optional<std::vector<Constant>> Analyzer::elements(const Expr& array) const {
  if (std::optional<Constant> whole = constant(array)) {
    whole->is_array = true;
    return std::vector{std::move(*whole)};
  }
  if (array.kind == ExprKind::cast && array.to_array) {
    auto list = elements(array.args[0]);
    for (std::size_t i = 0; list && i < list->size(); ++i) apply_cast(array, false, (*list)[i]);
    return list;
  }
  if (array.kind != ExprKind::array) return std::nullopt;
  std::vector<Constant> list;
  for (const Expr& element : array.args) {
    std::optional<Constant> value = constant(element);
    if (!value) return std::nullopt;
    list.push_back(std::move(*value));
  }
  return list;
}

// A variable for an output that is not a column.
Var Analyzer::computed(const Expr& expr) {
  std::optional<std::vector<Constant>> constants;
  if (std::optional<Constant> value = constant(expr)) constants = {std::move(*value)};
  if (expr.kind == ExprKind::call && expr.text == "unnest" && expr.may_be_builtin() &&
      expr.args.size() == 1) {
    constants = elements(expr.args[0]);
  }
  if (!constants) return unknown_variable();
  return facts_.add_variable({.constant = true, .terms = {facts_.values(std::move(*constants))}});
}

// Walks a condition under which NULL and false are alike. Returns what holds when it is true.
Pins Analyzer::condition(const Expr& expr, const Scope& scope) {
  if (expr.kind == ExprKind::in_subquery && is_equality(expr)) return in_subquery(expr, scope);
  if (expr.kind != ExprKind::conjunction && expr.kind != ExprKind::disjunction) {
    walk(expr, scope);
    return comparison(expr, scope);
  }
  const sql::DepthGuard guard(depth_);
  std::vector<Pins> parts;
  parts.reserve(expr.args.size());
  for (const Expr& arg : expr.args) parts.push_back(condition(arg, scope));
  if (expr.kind == ExprKind::disjunction) return facts_.either(parts);
  Pins all;
  for (const Pins& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Pins Analyzer::comparison(const Expr& expr, const Scope& scope) {
  Pins pins;
  if (expr.args.empty()) return pins;
  if (expr.kind == ExprKind::in) return in_list(expr, scope);
  if (expr.kind == ExprKind::operation && is_equality(expr) && expr.args.size() == 2) {
    equate(expr.args[0], expr.args[1], scope, pins);
  }
  pin_bounds(expr, scope, pins);
  const Field* field = column(expr.args[0], scope);
  if (field == nullptr) return pins;

  // Leaving out a table's rows can make an outer join yield more NULLs.
  const bool may_match_null = field->stored && !field->nullable;
  std::optional<std::vector<Constant>> constants;
  if (expr.kind == ExprKind::any && is_equality(expr)) {
    constants = elements(expr.args[1]);
  } else if (expr.kind == ExprKind::is_null && may_match_null) {
    constants = {Constant{}};
  } else if (expr.kind == ExprKind::not_distinct && may_match_null) {
    if (auto value = constant(expr.args[1])) constants = {std::move(*value)};
  } else if (expr.kind == ExprKind::between) {
    const std::optional<Constant> low = constant(expr.args[1]);
    const std::optional<Constant> high = constant(expr.args[2]);
    if (low && high) pins.push_back({field->var, facts_.values({*low, *high}, Term::Kind::range)});
  }
  if (constants) pins.push_back({field->var, facts_.values(std::move(*constants))});
  return pins;
}

Pins Analyzer::in_list(const Expr& expr, const Scope& scope) {
  const auto list = std::span(expr.args).subspan(1);
  if (const Field* field = column(expr.args[0], scope)) {
    std::vector<Constant> constants;
    for (const Expr& item : list) {
      if (auto value = constant(item)) constants.push_back(std::move(*value));
    }
    if (constants.size() == list.size()) return {{field->var, facts_.values(std::move(constants))}};
  }
  std::vector<Pins> alternatives(list.size());
  for (std::size_t i = 0; i < list.size(); ++i) {
    equate(expr.args[0], list[i], scope, alternatives[i]);
  }
  return facts_.either(alternatives);
}

void Analyzer::equate(const Expr& left, const Expr& right, const Scope& scope, Pins& pins) {
  if (left.kind == ExprKind::row && right.kind == ExprKind::row) {
    if (left.args.size() != right.args.size() || has_star(left.args) || has_star(right.args))
      return;
    for (std::size_t i = 0; i < left.args.size(); ++i) {
      // Rows within rows are compared as values, where NULLs are equal.
      if (left.args[i].kind != ExprKind::row) equate(left.args[i], right.args[i], scope, pins);
    }
    return;
  }
  const auto pin = [&](const Field* field, const Field* other, const Expr& value) {
    if (field == nullptr) return;
    if (other != nullptr) {
      pins.push_back({field->var, facts_.column(other->var)});
    } else if (auto fixed = constant(value)) {
      pins.push_back({field->var, facts_.values({std::move(*fixed)})});
    }
  };
  const Field* a = column(left, scope);
  const Field* b = column(right, scope);
  pin(a, b, right);
  pin(b, a, left);
}

Pins Analyzer::in_subquery(const Expr& expr, const Scope& scope) {
  footprint().add_operator(expr.text, *names_);
  walk(expr.args, scope);
  const Mark begin = mark();
  const Rowset rows = subquery(*expr.query, scope, {});
  const Mark end = mark();

  const Expr& tested = expr.args[0];
  const std::span<const Expr> columns = tested.kind == ExprKind::row ? tested.args : expr.args;
  const bool aligned =
      !rows.fields.partial && !has_star(tested.args) && columns.size() == rows.fields.list.size();
  Pins pins, inner_pins;
  for (std::size_t i = 0; aligned && i < columns.size(); ++i) {
    const Field* outer = column(columns[i], scope);
    if (outer == nullptr) continue;
    const Var inner = rows.fields.list[i].var;
    inner_pins.push_back({inner, facts_.column(outer->var)});
    pins.push_back({outer->var, facts_.column(inner)});
  }
  filter(inner_pins, begin, end);
  if (!free_groups(rows.groups, begin, end).empty()) {
    obstruct("a subquery that is not joined on the shard key");
  }
  return pins;
}

}  // namespace shoal::planner
