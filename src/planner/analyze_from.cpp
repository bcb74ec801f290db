#include <algorithm>

#include "planner/analyzer.h"
#include "planner/refusal.h"

namespace shoal::planner {
namespace {

using catalog::Distribution;
using sql::From;
using sql::JoinKind;

constexpr std::string_view kNotColocated = "a join that is not on the shard keys";

// Views of views can multiply a short statement's tables without bound.
constexpr Var kMaxColumns = 2'000'000;

// The catalog does not say which text columns have a collation under which unequal bytes compare
// equal. A shard key never has one.
std::optional<types::KeyFamily> column_family(const catalog::Column& column, bool is_key) {
  const std::optional<types::KeyFamily> family = family_of(column.type);
  return is_key || family != types::KeyFamily::text ? family : std::nullopt;
}

// Whether the column that USING makes of two compares as they do.
bool merge_alike(const Variable& a, const Variable& b) {
  if (a.constant || b.constant) return !types::is_moment(a.family) && !types::is_moment(b.family);
  return a.family == b.family && a.sorts_as_key == b.sorts_as_key;
}

// unnest() of an array of rows yields several columns.
bool is_array_of_scalars(const sql::Expr& expr) {
  constexpr std::string_view kOthers[] = {"bool", "bytea", "float4", "float8", "json", "jsonb"};
  return expr.kind == sql::ExprKind::cast &&
         (cast_type(expr) != 0 || std::ranges::find(kOthers, expr.text) != std::end(kOthers));
}

}  // namespace

void Analyzer::filter(const Pins& pins, Mark begin, Mark end) {
  for (const Pin& pin : pins) {
    if (pin.var < begin.var || pin.var >= end.var || facts_[pin.var].constant) continue;
    facts_[pin.var].terms.push_back(pin.term);
    const Term& term = facts_.term(pin.term);
    if (term.kind != Term::Kind::column) continue;
    facts_.attach(pin.var, term.var, begin.group, end.group);
    facts_.follow_foreign_key(pin.var, term.var);
  }
  join_whole_keys(pins, begin, end);
}

// A group that was merged into one from outside is wholly present wherever the outer row is.
std::vector<Group> Analyzer::free_groups(const std::vector<Group>& groups, Mark begin,
                                         Mark end) const {
  std::vector<Group> roots;
  for (const Group group : groups) {
    const Group root = facts_.root(group);
    if (root >= begin.group && root < end.group) roots.push_back(root);
  }
  std::ranges::sort(roots);
  roots.erase(std::ranges::unique(roots).begin(), roots.end());
  return roots;
}

std::vector<Group> Analyzer::single_group(const Source& source, Mark begin) {
  std::vector<Group> groups = free_groups(source.groups, begin, mark());
  if (groups.size() > 1) {
    obstruct(kNotColocated);
    groups.resize(1);
  }
  return groups;
}

Source Analyzer::from_list(const std::vector<From>& list, const Scope& scope, Access access) {
  Source all;
  for (const From& item : list) all.append(from(item, scope, scope.with(all), access));
  return all;
}

Source Analyzer::from(const From& from, const Scope& scope, const Scope& lateral, Access access) {
  const sql::DepthGuard guard(depth_);
  if (facts_.next_variable() > kMaxColumns) {
    throw Error("54001", "statement has too many columns once its views are expanded");
  }
  if (from.kind == From::Kind::join) return join(from, scope, lateral, access);

  const std::string& name = from.alias.empty() ? from.table.name : from.alias;
  if (const sql::Query* locker = std::exchange(access.locker, nullptr)) {
    access.locked |= locker->locks_all || std::ranges::count(locker->locks, name) > 0;
  }
  if (from.kind == From::Kind::function) {
    return named(functions(from, lateral), from, name.empty() ? from.expressions[0].text : name);
  }
  if (from.kind == From::Kind::subquery) {
    access.written = false;
    return named(subquery(*from.query, from.lateral ? lateral : scope, access), from, name);
  }
  if (auto rows = use_cte(from, scope)) return named(std::move(*rows), from, name);
  const Resolved resolved = names_->find(from.table);
  if (!from.expressions.empty()) {
    walk(from.expressions, scope);
    ++footprint().volatile_calls;
    if (!from.samples_evenly || !resolved.is(Distribution::sharded)) obstruct("TABLESAMPLE");
  }
  return relation(from, resolved, access);
}

Source Analyzer::relation(const From& from, const Resolved& resolved, Access access) {
  const catalog::Relation* relation = resolved.relation;
  const std::string& name = from.alias.empty() ? from.table.name : from.alias;
  std::string schema = relation != nullptr && from.alias.empty() ? relation->schema : "";
  if (Bindings* bound = bindings())
    bound->items[&from] = {.resolved = resolved, .written = access.written};
  if (relation != nullptr && relation->kind == catalog::RelationKind::view &&
      !relation->view_sql.empty() && relation->schema != "shoal") {
    return named(view(*relation, access), from, name, std::move(schema));
  }
  footprint().add_read(resolved, from.table.name, *names_);
  footprint().add_policies(
      resolved, *names_,
      catalog::kSelect | (access.locked ? catalog::kUpdate : 0U) | (access.written ? events_ : 0U));
  if (access.locked) footprint().add_lock(resolved);
  if (access.written) footprint().add_write(resolved, *names_, events_);
  Rowset rows = stored_table(resolved, false);
  result_.tables.back().locked = access.locked || access.written;
  return named(std::move(rows), from, name, std::move(schema));
}

Rowset Analyzer::stored_table(const Resolved& resolved, bool inserted) {
  Rowset rows;
  const catalog::Relation* table = resolved.relation;
  result_.tables.push_back({table, facts_.next_variable(), inserted});
  rows.fields.partial = table == nullptr || table->columns.empty();
  if (table == nullptr) return rows;

  const bool sharded = resolved.is(Distribution::sharded);
  if (sharded) rows.groups = {facts_.add_group(table->colocation())};
  for (std::size_t i = 0; i < table->columns.size(); ++i) {
    const std::optional<std::size_t> place = table->key_place(i);
    Variable variable{.family = column_family(table->columns[i], place.has_value()),
                      .table = result_.tables.size() - 1};
    variable.sorts_as_key =
        place ? table->key_types[*place].sorts_as_locator : variable.family.has_value();
    variable.is_key_part = place && table->key.size() > 1;
    if (place && !variable.is_key_part) variable.group = rows.groups[0];
    if (sharded && !inserted)
      variable.lineage = {{table, i}, result_.tables.back().key(), rows.groups[0]};
    rows.fields.list.push_back(
        {table->columns[i].name, facts_.add_variable(std::move(variable)), false, true});
  }
  return rows;
}

Rowset Analyzer::view(const catalog::Relation& view, Access access) {
  const Names view_names = names_->for_view(view);
  auto [known, added] = views_.try_emplace(&view);
  if (added) {
    try {
      sql::Statement definition = sql::parse(view.view_sql, view_names.dialect()).value();
      known->second = std::get<sql::Query>(std::move(definition.body));
    } catch (const Error& error) {
      if (error.sqlstate() == "54001") throw;
      footprint().refuse(unsupported("cannot analyze the definition of view " + quoted(view.name),
                                     "Write it without syntax that is newer than PostgreSQL 15.")
                             .detail(error.what()));
      footprint().effects.add(view.on_read);
      footprint().effects.unshareable = true;
    }
  }
  const auto runs = [&](const std::string& sql) { return view.code.runs(sql, events_); };
  if (access.written && std::ranges::any_of(view.write_code, runs)) {
    footprint().add_code("a trigger or rule of view " + quoted(view.name), view.on_write, *names_);
  }
  footprint().effects.writes |= access.written;

  const Names* client_names = std::exchange(names_, &view_names);
  const bool exact = std::exchange(
      result_.exact_strings,
      client_names->encodings().client == view_names.encodings().client && result_.exact_strings);
  ++views_open_;
  Rowset rows = subquery(known->second, {}, access);
  --views_open_;
  std::vector<std::string> column_names;
  column_names.reserve(view.columns.size());
  for (const catalog::Column& column : view.columns) column_names.push_back(column.name);
  rename(rows.fields, column_names);
  result_.exact_strings = exact;
  names_ = client_names;
  return rows;
}

Rowset Analyzer::functions(const From& from, const Scope& scope) {
  const std::size_t volatile_calls = footprint().volatile_calls - volatile_calls_by_row_;
  walk(from.expressions, scope);
  result_.scans_other_sources = true;
  if (footprint().volatile_calls - volatile_calls_by_row_ != volatile_calls)
    obstruct("a volatile function in FROM");

  Rowset rows{{.partial = true}};
  const sql::Expr& call = from.expressions[0];
  const bool unnests = call.kind == sql::ExprKind::call && call.text == "unnest" &&
                       call.may_be_builtin() && from.expressions.size() == 1;
  bool aligned = unnests;
  for (std::size_t i = 0; unnests && i < call.args.size(); ++i) {
    aligned =
        aligned && (is_array_of_scalars(call.args[i]) || call.args[i].kind == sql::ExprKind::array);
    if (!aligned) break;
    Variable variable;
    if (auto constants = elements(call.args[i])) {
      variable = {.constant = true, .terms = {facts_.values(std::move(*constants))}};
    }
    const std::string& name = call.args.size() == 1 && !from.alias.empty() ? from.alias : call.text;
    rows.fields.list.push_back({names_->spelling(name), facts_.add_variable(std::move(variable))});
  }
  if (aligned && from.ordinality) rows.fields.list.push_back({"ordinality", unknown_variable()});
  rows.fields.partial = !aligned;
  return rows;
}

void Analyzer::rename(Fields& fields, const std::vector<std::string>& names) {
  if (names.empty()) return;
  if (fields.partial) fields.list.clear();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i == fields.list.size()) fields.list.push_back({.var = unknown_variable()});
    fields.list[i].name = names_->spelling(names[i]);
  }
}

Source Analyzer::named(Rowset rows, const From& from, std::string_view name, std::string schema) {
  rename(rows.fields, from.column_aliases);
  for (std::size_t i = 0; from.kind != From::Kind::join && i < rows.fields.list.size(); ++i) {
    rows.fields.list[i].item = rows.fields.partial ? nullptr : &from;
    rows.fields.list[i].position = i;
  }
  if (Bindings* bound = bindings(); bound != nullptr && from.kind == From::Kind::table) {
    bound->items[&from].fields = rows.fields;
  }
  Source source{std::move(rows)};
  source.tables.push_back({std::move(schema), names_->spelling(name), source.fields});
  return source;
}

Source Analyzer::join(const From& from, const Scope& scope, const Scope& lateral, Access access) {
  const Mark begin = mark();
  Source left = this->from(from.sides[0], scope, lateral, access);
  const Mark middle = mark();
  Source right = this->from(from.sides[1], scope, lateral.with(left), access);
  const Mark end = mark();

  Pins pins;
  if (from.on) {
    const Scope half = scope.with(left);
    pins = condition(*from.on, half.with(right));
  }
  Fields merged;
  const bool merges = from.natural || !from.using_columns.empty();
  if (merges) merged = merge_columns(from, left, right, pins);
  join_rows(from.join, pins, left, right, begin, middle, end);
  left.append(std::move(right));
  if (!from.using_alias.empty()) {
    left.tables.push_back({"", names_->spelling(from.using_alias), merged});
  }
  if (merges) {
    if (!merged.partial) merged.append(left.fields);
    left.fields = std::move(merged);
  }
  if (from.alias.empty()) return left;
  return named({std::move(left.fields), std::move(left.groups)}, from, from.alias);
}

// Takes the columns of USING or NATURAL out of both sides, and returns them merged. The result is
// partial if a NATURAL join may merge others, so that no column's name can be trusted.
Fields Analyzer::merge_columns(const From& from, Source& left, Source& right, Pins& pins) {
  std::vector<std::string> names;
  names.reserve(from.using_columns.size());
  for (const std::string& name : from.using_columns) names.push_back(names_->spelling(name));
  for (const Field& field : left.fields.list) {
    if (from.natural && !field.name.empty() && right.fields.find(field.name) != nullptr) {
      names.push_back(field.name);
    }
  }
  Fields merged;
  merged.partial =
      from.natural && (left.fields.may_have_others() || right.fields.may_have_others());
  for (const std::string& name : names) {
    const Field* a = left.fields.find(name);
    const Field* b = right.fields.find(name);
    Field field{name, unknown_variable(), true};
    if (a != nullptr && b != nullptr) {
      pins.push_back({a->var, facts_.column(b->var)});
      pins.push_back({b->var, facts_.column(a->var)});
      const bool alike = merge_alike(facts_[a->var], facts_[b->var]);
      const bool takes_right =
          from.join == JoinKind::right || (from.join == JoinKind::inner && facts_[a->var].constant);
      if (alike && from.join != JoinKind::full) field = takes_right ? *b : *a;
    }
    field.item = nullptr;  // It may have been converted to the other side's type.
    merged.list.push_back(std::move(field));
    for (Fields* side : {&left.fields, &right.fields}) {
      side->partial |=
          std::erase_if(side->list, [&](const Field& f) { return f.name == name; }) != 1;
    }
  }
  return merged;
}

void Analyzer::join_rows(JoinKind kind, const Pins& pins, Source& left, Source& right, Mark begin,
                         Mark middle, Mark end) {
  if (kind == JoinKind::inner) return filter(pins, begin, end);

  // Unmatched rows must be found on one shard only, so a side that may be missing has to be wholly
  // present wherever the other side's row is.
  const auto obstruct_join = [&] {
    if (!left.groups.empty() && !right.groups.empty()) obstruct(kNotColocated);
    obstruct("an outer join that keeps unsharded rows");
  };
  const auto make_optional = [&](Source& side, Mark first, Mark last) {
    filter(pins, first, last);
    if (!free_groups(side.groups, first, last).empty()) obstruct_join();
    side.make_nullable();
  };
  if (kind == JoinKind::left) return make_optional(right, middle, end);
  if (kind == JoinKind::right) return make_optional(left, begin, middle);

  const std::vector<Group> kept = free_groups(left.groups, begin, middle);
  const std::size_t others = free_groups(right.groups, middle, end).size();
  for (const Pin& pin : pins) {
    const Term& term = facts_.term(pin.term);
    if (term.kind == Term::Kind::column && kept.size() == 1 &&
        facts_.group_of(term.var) == kept[0]) {
      facts_.attach(pin.var, term.var, middle.group, end.group);
    }
  }
  if (kept.size() != others || !free_groups(right.groups, middle, end).empty()) obstruct_join();
  left.make_nullable();
  right.make_nullable();
}

}  // namespace shoal::planner
