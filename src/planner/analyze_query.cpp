#include <algorithm>
#include <charconv>

#include "planner/analyzer.h"

namespace shoal::planner {
namespace {

using sql::Expr;
using sql::ExprKind;
using sql::Verb;

const Field* by_position(const Expr& expr, const Fields& outputs) {
  std::size_t position = 0;
  std::from_chars(expr.text.data(), expr.text.data() + expr.text.size(), position);
  const bool valid = !outputs.partial && position >= 1 && position <= outputs.list.size();
  return valid ? &outputs.list[position - 1] : nullptr;
}

bool is_bare_name(const Expr& expr) {
  return expr.kind == ExprKind::column && expr.qualifier.empty();
}

const std::vector<Expr>& partition_of(const sql::Window& window, const sql::Query& query) {
  const sql::Window* current = &window;
  for (auto earlier = query.windows.rbegin(); earlier != query.windows.rend(); ++earlier) {
    if (earlier->name == current->base) current = &*earlier;
  }
  return current->partition;
}

}  // namespace

void Analyzer::statement(const sql::Query& query) {
  top_ = &query;
  const Rowset rows = this->query(query, {}, {});
  if (rows.groups.empty() && result_.split_target == nullptr) {
    obstruct("a query whose rows do not come from its sharded tables");
  }
  if (footprint().effects.changes_settings) obstruct("set_config");
  // Only one server folds equal notifications into one.
  if (footprint().effects.notifies && !query.writes() && !footprint().effects.calls_routed)
    obstruct("pg_notify");
}

void Analyzer::obstruct(std::string_view what) {
  if (result_.obstacle.empty()) result_.obstacle = what;
}

Var Analyzer::derive(Var source) {
  const Variable& from = facts_[source];
  Variable variable{from.family, from.constant, from.group};
  variable.terms = {facts_.column(source)};
  variable.sorts_as_key = from.sorts_as_key;
  variable.is_key_part = from.is_key_part;
  return facts_.add_variable(std::move(variable));
}

bool Analyzer::holds_key(const Field& field, Group group) const {
  return !field.nullable && facts_.group_of(field.var) == facts_.root(group);
}

Rowset Analyzer::query(const sql::Query& query, const Scope& outer, Access access) {
  const sql::DepthGuard guard(depth_);
  const Level level{outer.level, &query, outer.level == nullptr ? 0 : outer.level->depth + 1};
  Ctes ctes;
  const Scope scope{&outer, &level, nullptr, &ctes};
  open_ctes(query, scope);
  Rowset rows = query.verb == Verb::select          ? select(query, scope, access)
                : query.verb == Verb::values        ? values(query, scope)
                : query.verb == Verb::set_operation ? set_operation(query, scope)
                                                    : write(query, scope);
  walk(query.limits, scope);
  close_ctes(scope);
  if (Bindings* bound = bindings()) {
    Bindings::Select& select = bound->queries[&query];
    select.depth = level.depth;
    select.outputs = rows.fields;
    select.aggregated = !select.aggregates.empty() || query.having || !query.group_by.empty();
    select.has_windows = !level.windows.empty();
  }
  if (!rows.groups.empty() && !(options_.is_part && &query == top_)) {
    if (!query.order_by.empty() && (&query == top_ || query.limits.empty())) obstruct("ORDER BY");
    if (!query.limits.empty()) obstruct("LIMIT or OFFSET");
  }
  return rows;
}

Rowset Analyzer::subquery(const sql::Query& query, const Scope& outer, Access access) {
  const std::size_t volatile_calls = footprint().volatile_calls;
  ++subqueries_;
  Rowset rows = this->query(query, outer, access);
  if (rows.groups.empty() && footprint().volatile_calls != volatile_calls) {
    obstruct("a subquery that calls a volatile function");
  }
  return rows;
}

Rowset Analyzer::select(const sql::Query& query, const Scope& scope, Access access) {
  const Mark begin = mark();
  access.locker = &query;
  const Source source = from_list(query.from, scope, access);
  const Mark end = mark();
  const Scope inside = scope.with(source);
  if (query.where) filter(condition(*query.where, inside), begin, end);
  find_lookup(query, source);

  const bool returned_sets = std::exchange(footprint().returns_sets, false);
  Rowset rows{outputs(query, inside), single_group(source, begin)};
  for (const auto* list : {&query.group_by, &query.distinct_on, &query.order_by}) {
    walk(*list, inside);
  }
  if (Bindings* bound = bindings()) bound->queries[&query].returns_sets = footprint().returns_sets;
  footprint().returns_sets |= returned_sets;
  if (query.having) walk(*query.having, inside);
  for (const sql::Window& window : query.windows) {
    walk(window.partition, inside);
    walk(window.order_and_frame, inside);
  }

  std::optional<Group> spread;
  if (!rows.groups.empty()) spread = rows.groups[0];
  if (spread && &query == top_ && options_.may_add_up && adds_up(query, inside, *spread)) {
    result_.adds_up = true;
    spread.reset();
  }
  const auto kept_apart = partitions(query, inside, rows.fields, spread);
  for (Field& field : rows.fields.list) {
    const Var inner = std::exchange(field.var, derive(field.var));
    facts_[field.var].lineage = facts_[inner].lineage;
    field.stored = false;
    const bool filters_commute =
        query.limits.empty() && std::ranges::all_of(kept_apart, [inner](const auto& columns) {
          return std::ranges::find(columns, inner) != columns.end();
        });
    if (filters_commute) filter({{inner, facts_.column(field.var)}}, begin, end);
  }
  if (std::ranges::find(query.group_by, ExprKind::grouping_set, &Expr::kind) !=
      query.group_by.end()) {
    rows.fields.make_nullable();
  }
  return rows;
}

// For each step that combines rows, the columns on which all the rows that it combines agree.
std::vector<std::vector<Var>> Analyzer::partitions(const sql::Query& query, const Scope& scope,
                                                   const Fields& outputs,
                                                   std::optional<Group> spread) {
  std::vector<std::vector<Var>> result;
  const bool is_part = options_.is_part && &query == top_;
  const auto add = [&](std::string_view what, const auto& list, const auto& resolve,
                       bool* shared = nullptr) {
    std::vector<Var>& columns = result.emplace_back();
    bool has_key = false;
    for (const auto& item : list) {
      const Field* field = resolve(item);
      if (field == nullptr) continue;
      columns.push_back(field->var);
      has_key |= spread && holds_key(*field, *spread);
    }
    if (!spread || has_key) return;
    if (!is_part || shared == nullptr) return obstruct(what);
    *shared = true;
  };
  const auto input = [&](const Expr& expr) { return column(expr, scope); };
  const auto output_first = [&](const Expr& expr) -> const Field* {
    if (expr.kind == ExprKind::number) return by_position(expr, outputs);
    if (!is_bare_name(expr)) return input(expr);
    if (const Field* field = outputs.find(names_->spelling(expr.text))) return field;
    return outputs.may_have_others() ? nullptr : input(expr);
  };
  const auto input_first = [&](const Expr& expr) -> const Field* {
    if (!is_bare_name(expr)) return output_first(expr);
    const Fields& inputs = scope.source->fields;
    if (const Field* field = inputs.find(names_->spelling(expr.text))) return field;
    return inputs.may_have_others() ? nullptr : output_first(expr);
  };

  if (!query.group_by.empty()) {
    add("GROUP BY without the shard key", query.group_by, input_first, &result_.shares_groups);
  } else if (scope.level->aggregated || query.having) {
    add("an aggregate", query.group_by, input, &result_.shares_groups);
  }
  for (const sql::Window* window : scope.level->windows) {
    add("a window that is not partitioned by the shard key", partition_of(*window, query), input);
  }
  if (!query.distinct_on.empty()) {
    add("DISTINCT ON without the shard key", query.distinct_on, output_first,
        &result_.shares_duplicates);
  } else if (query.distinct) {
    add(
        "DISTINCT without the shard key", outputs.list, [](const Field& field) { return &field; },
        &result_.shares_duplicates);
  }
  return result;
}

bool Analyzer::adds_up(const sql::Query& query, const Scope& scope, Group group) {
  const auto is_total = [&](const sql::Target& target) {
    const Expr& call = target.value;
    if (call.kind != ExprKind::call || call.call->over) return false;
    if (call.text != "count" && call.text != "sum") return false;
    const catalog::Function* function = names_->catalog().find_function(call.text);
    const bool builtin = call.schema.empty() ? function != nullptr && function->builtin
                                             : call.schema == "pg_catalog";
    if (!builtin || !call.call->distinct) return builtin;
    const Field* field = call.args.size() == 1 ? column(call.args[0], scope) : nullptr;
    return field != nullptr && facts_.group_of(field->var) == facts_.root(group);
  };
  return query.group_by.empty() && !query.having && !query.distinct && !query.outputs.empty() &&
         std::ranges::all_of(query.outputs, is_total);
}

Fields Analyzer::outputs(const sql::Query& query, const Scope& scope) {
  Fields result;
  if (query.verb != Verb::select) {
    // RETURNING may show a row that is leaving the shard of the rows that it refers to.
    for (const Source::Table& table : scope.source->tables) {
      for (const Field& field : table.fields.list) facts_[field.var].lineage.reset();
    }
  }
  if (Bindings* bound = bindings()) bound->queries[&query].inputs = scope.source->fields;
  for (const sql::Target& target : query.outputs) {
    const Expr& value = target.value;
    if (Bindings* bound = bindings())
      bound->queries[&query].first_output.push_back(result.list.size());
    walk(value, scope);
    if (value.kind != ExprKind::star) {
      result.list.push_back(output(target, scope));
      continue;
    }
    const Fields* fields = value.args.empty() ? &scope.source->fields : nullptr;
    if (!value.qualifier.empty()) {
      fields = scope.find_table(names_->spelling(value.schema), names_->spelling(value.qualifier));
    }
    for (std::size_t i = 0; bindings() != nullptr && fields != nullptr && i < fields->list.size();
         ++i) {
      bindings()->queries[&query].star_fields[result.list.size() + i] = fields->list[i];
    }
    result.append(fields == nullptr ? Fields{.partial = true} : *fields);
  }
  return result;
}

Field Analyzer::output(const sql::Target& target, const Scope& scope) {
  const Field* source = column(target.value, scope);
  Field field = source != nullptr ? *source : Field{.var = computed(target.value)};
  field.name = names_->spelling(target.label);
  return field;
}

Rowset Analyzer::values(const sql::Query& query, const Scope& scope) {
  for (const std::vector<Expr>& row : query.rows) walk(row, scope);
  walk(query.order_by, scope);
  return {constant_columns(query)};
}

Fields Analyzer::constant_columns(const sql::Query& query) {
  Fields result;
  const std::size_t width = query.rows[0].size();
  result.partial = std::ranges::any_of(query.rows, [width](const std::vector<Expr>& row) {
    return row.size() != width || sql::has_star(row);
  });
  for (std::size_t i = 0; i < width && !result.partial; ++i) {
    std::vector<Constant> constants;
    for (const std::vector<Expr>& row : query.rows) {
      if (auto value = constant(row[i])) constants.push_back(std::move(*value));
    }
    Variable variable{.constant = constants.size() == query.rows.size()};
    if (variable.constant) variable.terms = {facts_.values(std::move(constants))};
    result.list.push_back(
        {"column" + std::to_string(i + 1), facts_.add_variable(std::move(variable))});
  }
  return result;
}

Rowset Analyzer::set_operation(const sql::Query& query, const Scope& scope) {
  const Mark begin = mark();
  std::vector<Rowset> arms;
  for (const sql::Query& input : query.inputs) {
    arms.push_back(subquery(input, scope, {}));
    if (arms.size() == 1) seed_recursion(query, arms[0]);
  }
  finish_recursion(query, arms);
  walk(query.order_by, scope);
  const Mark end = mark();

  Rowset result;
  const auto is_spread = [](const Rowset& arm) { return !arm.groups.empty(); };
  const auto spread = std::ranges::find_if(arms, is_spread);
  const Group group =
      facts_.add_group(spread == arms.end() ? 0 : facts_.keyspace(spread->groups[0]));
  if (spread != arms.end()) {
    result.groups = {group};
    if (!std::ranges::all_of(arms, is_spread)) {
      obstruct("a set operation of sharded and unsharded rows");
    }
  }

  const Fields& first = arms[0].fields;
  const bool aligned = std::ranges::all_of(arms, [&first](const Rowset& arm) {
    return !arm.fields.partial && arm.fields.list.size() == first.list.size();
  });
  result.fields.partial = !aligned;
  for (std::size_t i = 0; i < first.list.size(); ++i) {
    const Field field =
        aligned ? combine_arms(arms, i, group) : Field{first.list[i].name, unknown_variable()};
    result.fields.list.push_back(field);
    if (!aligned || !query.limits.empty()) continue;
    for (const Rowset& arm : arms) {
      filter({{arm.fields.list[i].var, facts_.column(field.var)}}, begin, end);
    }
  }

  const auto is_key = [&](const Field& field) { return holds_key(field, group); };
  if (!result.groups.empty() && query.set_operator != sql::Query::SetOperator::union_all &&
      std::ranges::none_of(result.fields.list, is_key)) {
    obstruct("UNION, INTERSECT or EXCEPT without the shard key");
  }
  return result;
}

Field Analyzer::combine_arms(const std::vector<Rowset>& arms, std::size_t column, Group group) {
  Field result{arms[0].fields.list[column].name};
  Variable variable{.constant = true, .group = group};
  std::vector<TermId> parts;
  bool has_constants = false;
  for (const Rowset& arm : arms) {
    const Field& field = arm.fields.list[column];
    result.nullable |= field.nullable;
    parts.push_back(facts_.column(field.var));
    if (arm.groups.empty() || facts_.group_of(field.var) != facts_.root(arm.groups[0]) ||
        facts_.keyspace(arm.groups[0]) != facts_.keyspace(group)) {
      variable.group.reset();
    }
    const Variable& input = facts_[field.var];
    if (input.constant) {
      has_constants = true;
      facts_.loosen(field.var);
      continue;
    }
    if (std::exchange(variable.constant, false)) variable.family = input.family;
    if (variable.family != input.family) variable.family.reset();
  }
  // A constant may be of a wider type than the dates beside it.
  if (has_constants && types::is_moment(variable.family)) variable.family.reset();
  variable.sorts_as_key = variable.family && variable.family != types::KeyFamily::text;
  variable.terms = {facts_.combine(Term::Kind::any_of, std::move(parts))};
  result.var = facts_.add_variable(std::move(variable));
  return result;
}

}  // namespace shoal::planner
