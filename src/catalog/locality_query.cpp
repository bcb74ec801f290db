#include <algorithm>

#include "catalog/locality_prover.h"

namespace shoal::catalog::locality {
namespace {

using sql::Expr;
using sql::ExprKind;
using sql::From;
using sql::JoinKind;
using sql::Verb;

bool has_window(const Expr& expr) {
  bool found = expr.call && expr.call->over;
  sql::for_each_operand(expr, [&found](const Expr& operand) { found |= has_window(operand); });
  return found;
}

// True if filtering the rows by a column first gives the same as filtering the result by it.
bool filters_commute(const sql::Query& query) {
  bool commute = query.limits.empty() && query.distinct_on.empty() && !query.writes();
  sql::for_each_own_clause(query, [&commute](const Expr& expr, sql::Clause) {
    commute &= !has_window(expr) && expr.kind != ExprKind::grouping_set;
  });
  return commute;
}

// Leaves what holds for a row of either.
void meet_rows(std::optional<Columns>& all, const Columns& one) {
  if (!all) all = one;
  all->partial |= one.partial || one.values.size() != all->values.size();
  for (std::size_t i = 0; i < all->values.size(); ++i)
    all->values[i].meet(i < one.values.size() ? one.values[i] : Marks{});
}

void rename(Columns& columns, const std::vector<std::string>& names) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i == columns.names.size()) columns.add("", {});
    columns.names[i] = names[i];
  }
}

unsigned events_of(const sql::Query& query) {
  const auto event_of = [](Verb verb) {
    return verb == Verb::insert   ? kInsert
           : verb == Verb::update ? kUpdate
           : verb == Verb::remove ? kDelete
                                  : 0U;
  };
  unsigned events = event_of(query.verb);
  for (const sql::Branch& branch : query.branches) events |= event_of(branch.verb);
  return events;
}

std::string named(const Relation& table) {
  return '"' + table.name + '"';
}

}  // namespace

Columns Prover::query(const sql::Query& query, const Scope& outer, const Pins& pins) {
  if (exhausted()) return {.partial = true};
  ++depth_;
  std::deque<Scope> ctes;
  const Scope* scope = &outer;
  for (const sql::Cte& cte : query.with) {
    define(cte, query.recursive, ctes.emplace_back(Scope{scope}));
    scope = &ctes.back();
  }
  const Pins& passed = !pins.empty() && filters_commute(query) ? pins : Pins{};
  Columns rows;
  if (query.verb == Verb::insert) {
    rows = insert(query, *scope);
  } else if (query.verb == Verb::values || query.verb == Verb::set_operation) {
    rows = combine(query, *scope, passed);
  } else {
    rows = select(query, *scope, passed);
  }
  walk(query.limits, *scope);
  --depth_;
  return rows;
}

// A CTE that only reads is judged where it is used.
void Prover::define(const sql::Cte& cte, bool recursive, Scope& scope) {
  Item& rows = scope.cte_rows;
  const auto evaluate = [&](const sql::Query& body, const Scope& within) {
    Columns columns;
    rows.verdict = apart([&] { columns = query(body, within); });
    rename(columns, cte.column_aliases);
    columns.partial |= cte.adds_columns;
    return std::exchange(rows.columns, columns) != columns;
  };
  scope.cte = &cte;
  const bool recurs = recursive && cte.query->verb == Verb::set_operation;
  scope.cte_takes_pins = !recurs && !cte.query->writes();
  evaluate(recurs ? cte.query->inputs[0] : *cte.query, *scope.outer);
  while (recurs && evaluate(*cte.query, scope) && !exhausted()) {
  }
  // Under RECURSIVE, a CTE may be used before it is defined.
  if (recursive || cte.query->writes()) verdict_.add(rows.verdict);
}

Columns Prover::combine(const sql::Query& query, const Scope& scope, const Pins& pins) {
  std::optional<Columns> all;
  for (const sql::Query& arm : query.inputs) meet_rows(all, this->query(arm, scope, pins));
  for (const std::vector<Expr>& list : query.rows) {
    Columns row;
    for (const Expr& item : list) {
      Marks marks = value(item, scope);
      row.partial |= item.kind == ExprKind::star;
      if (!row.partial) row.add("column" + std::to_string(row.names.size() + 1), std::move(marks));
    }
    meet_rows(all, row);
  }
  walk(query.order_by, scope);
  return all.value_or(Columns{});
}

// UPDATE, DELETE and MERGE too, whose target is the first item.
Columns Prover::select(const sql::Query& query, const Scope& outer, const Pins& pins) {
  Scope scope{&outer};
  if (query.target) add_items(*query.target, scope, events_of(query));
  for (const From& from : query.from) add_items(from, scope);
  const bool keeps_unmatched = std::ranges::count(query.branches, false, &sql::Branch::matched) > 0;
  for (std::size_t i = 0; query.where && i < (keeps_unmatched ? 1 : scope.items.size()); ++i)
    scope.items[i].conditions.push_back(&*query.where);

  std::vector<std::optional<Place>> origins;
  if (!pins.empty()) apart([&] { outputs(query, scope, &origins); });
  std::map<std::size_t, Pins> given;
  for (const auto& [output, marks] : pins) {
    if (output < origins.size() && origins[output])
      given[origins[output]->item][origins[output]->column].add(marks);
  }
  confine(scope, given);

  const auto judge_joins = [&](const auto& self, const From& from) -> void {
    if (from.on) condition(*from.on, scope);
    for (const From& side : from.sides) self(self, side);
  };
  for (const From& from : query.from) judge_joins(judge_joins, from);
  if (query.where) condition(*query.where, scope);
  if (query.having) condition(*query.having, scope);
  for (const auto* list : {&query.group_by, &query.distinct_on, &query.order_by})
    walk(*list, scope);
  for (const sql::Window& window : query.windows) {
    walk(window.partition, scope);
    walk(window.order_and_frame, scope);
  }
  finish_branches(query, scope);
  return outputs(query, scope);
}

// The target is the scope's first item. If its rows may move, they lead nowhere afterwards.
void Prover::finish_branches(const sql::Query& query, Scope& scope) {
  bool moves = query.verb == Verb::update && change_rows(*query.target, query.assignments, scope);
  for (const sql::Branch& branch : query.branches) {
    verdict_.guarded |= branch.verb == Verb::insert;
    if (branch.condition) condition(*branch.condition, scope);
    if (branch.verb == Verb::update) {
      moves |= change_rows(*query.target, branch.assignments, scope);
    } else {
      for (const sql::Target& assignment : branch.assignments) value(assignment.value, scope);
    }
  }
  if (moves) std::ranges::fill(scope.items[0].columns.values, Marks{});
}

// Says whether a row may leave this shard.
bool Prover::change_rows(const From& target, const std::vector<sql::Target>& assignments,
                         const Scope& scope) {
  std::map<std::string, Marks> given;
  for (const sql::Target& assignment : assignments) {
    const bool is_known = assignment.name.find(kAnyName) == std::string::npos;
    Marks marks = value(assignment.value, scope);
    given[is_known ? assignment.name : ""] = is_known && !marks.null ? std::move(marks) : Marks{};
  }
  // A trigger's computed column is seldom the key, and the shard stops it if it moves a row.
  if (frame_.trigger != nullptr) given.erase("");
  bool moves = false;
  for (const Relation* table : candidates(target.table)) {
    if (table->distribution != Distribution::sharded) continue;
    const bool keeps_key = std::ranges::all_of(table->key, [&](std::size_t column) {
      const auto key = given.find(table->columns[column].name);
      if (key == given.end()) return !given.contains("");
      return table->key.size() == 1 && key->second.shares_family(key_of(*table));
    });
    if (keeps_key && !triggers_change_key(*table)) continue;
    add_with_reached(*table, kUpdate, verdict_.moved);
    moves = true;
  }
  return moves;
}

// The guard refuses a new row that belongs elsewhere, so its key need not be known.
Columns Prover::insert(const sql::Query& query, const Scope& outer) {
  walk(query.subscripts, outer);
  Columns given = query.inputs.empty() ? Columns{} : this->query(query.inputs[0], outer);
  const sql::From& target = *query.target;
  if (target.table.name.find(kAnyName) != std::string::npos) {
    verdict_.guarded = true;
    verdict_.tables.emplace(nullptr, kSelect | events_of(query));
  }
  std::optional<Columns> stored;
  for (const Relation* table : candidates(target.table)) {
    verdict_.tables.emplace(table, kSelect | events_of(query));
    const Columns& row = families(*table);
    meet_rows(stored, row);
    if (table->distribution != Distribution::sharded) continue;
    rename(given, query.columns.empty() ? row.names : query.columns);
    verdict_.guarded |=
        table->key.size() > 1 ||
        !given.whole().field(row.names[table->key[0]]).shares_family(key_of(*table));
  }
  const Columns row = stored.value_or(Columns{.partial = true});
  Scope scope{&outer, {{target.alias.empty() ? target.table.name : target.alias, nullptr, row}}};
  scope.items.push_back({"excluded", nullptr, row});
  finish_branches(query, scope);
  scope.items.pop_back();
  return outputs(query, scope);
}

// Columns after a `*` of unknown width have no known position, and are left out.
Columns Prover::outputs(const sql::Query& query, const Scope& scope,
                        std::vector<std::optional<Place>>* origins) {
  Columns rows;
  const auto add = [&](const std::string& name, Marks marks, std::optional<Place> origin) {
    if (rows.partial) return;
    rows.add(name, std::move(marks));
    if (origins != nullptr) origins->push_back(origin);
  };
  for (const sql::Target& output : query.outputs) {
    const Expr& expr = output.value;
    const Marks marks = origins == nullptr ? value(expr, scope) : Marks{};
    if (expr.kind != ExprKind::star) {
      add(output.label, marks, place_of(expr, scope));
      continue;
    }
    rows.partial |= !expr.args.empty() || (expr.qualifier.empty() && !scope.merged.empty());
    bool found = false;
    for (std::size_t item = 0; item < scope.items.size(); ++item) {
      if (!expr.qualifier.empty() && expr.qualifier != scope.items[item].name) continue;
      const Columns& own = scope.items[item].columns;
      for (std::size_t i = 0; i < own.names.size(); ++i)
        add(own.names[i], own.values[i], Place{item, i});
      rows.partial |= own.partial;
      found = true;
    }
    rows.partial |= !found;
  }
  return rows;
}

void Prover::add_items(const From& from, Scope& scope, unsigned writes) {
  std::vector<Item>& items = scope.items;
  if (from.kind != From::Kind::join) {
    items.push_back({.name = from.alias.empty() ? from.table.name : from.alias,
                     .from = &from,
                     .writes = writes});
    if (items.back().name.empty() && !from.expressions.empty())
      items.back().name = from.expressions[0].text;
    return read(scope, items.size() - 1, {});
  }
  const std::size_t begin = items.size();
  add_items(from.sides[0], scope);
  const std::size_t middle = items.size();
  add_items(from.sides[1], scope);
  if (!from.alias.empty()) stray("It gives a join an alias.");
  const auto is_filtered = [&](std::size_t item) {
    return from.join == JoinKind::inner ||
           from.join == (item < middle ? JoinKind::right : JoinKind::left);
  };
  for (std::size_t i = begin; from.on && i < items.size(); ++i) {
    if (is_filtered(i)) items[i].conditions.push_back(&*from.on);
  }
  // An empty name matches no column, but shows that `*` has another order.
  if (from.natural || !from.using_columns.empty()) scope.merged.insert("");
  if (from.join != JoinKind::inner && from.join != JoinKind::left) return;
  const auto first_in = [&](std::size_t item, std::size_t end, const std::string& name) {
    for (; item < end; ++item) {
      const std::vector<std::string>& names = items[item].columns.names;
      const auto found = std::ranges::find(names, name);
      if (found != names.end())
        return std::optional(Place{item, static_cast<std::size_t>(found - names.begin())});
    }
    return std::optional<Place>();
  };
  for (const std::string& name : from.using_columns) {
    const auto left = first_in(begin, middle, name);
    const auto right = first_in(middle, items.size(), name);
    if (!left || !right) continue;
    scope.merged.insert(name);
    items[right->item].equal_columns.emplace_back(right->column, *left);
    if (is_filtered(left->item)) items[left->item].equal_columns.emplace_back(left->column, *right);
  }
}

// Each item that is confined may confine others.
void Prover::confine(Scope& scope, const std::map<std::size_t, Pins>& given) {
  for (bool grew = true; grew && !exhausted();) {
    grew = false;
    for (std::size_t index = 0; index < scope.items.size(); ++index) {
      const Item& item = scope.items[index];
      if (item.verdict.stray.empty()) continue;
      Pins pins = given.contains(index) ? given.at(index) : Pins{};
      for (const Expr* condition : item.conditions) {
        for (const auto& [column, marks] : pins_of(*condition, scope, index))
          pins[column].add(marks);
      }
      for (const auto& [column, other] : item.equal_columns)
        pins[column].add(scope.items[other.item].columns.values[other.column]);
      read(scope, index, pins);
      grew |= item.verdict.stray.empty();
    }
  }
  for (const Item& item : scope.items) verdict_.add(item.verdict);
}

void Prover::read(Scope& scope, std::size_t index, const Pins& pins) {
  Item& item = scope.items[index];
  const From& from = *item.from;
  Scope lateral{scope.outer};
  if (from.lateral || from.kind == From::Kind::function) {
    lateral.items.assign(scope.items.begin(),
                         scope.items.begin() + static_cast<std::ptrdiff_t>(index));
  }
  Columns columns{.partial = true};
  item.verdict = apart([&] {
    walk(from.expressions, lateral);
    if (from.kind == From::Kind::subquery) columns = query(*from.query, lateral, pins);
    if (from.kind == From::Kind::table) columns = read_table(item, lateral, pins);
  });
  if (!item.verdict.stray.empty()) std::ranges::fill(columns.values, Marks{});
  rename(columns, from.column_aliases);
  if (item.columns.names.size() > columns.names.size()) rename(columns, item.columns.names);
  item.columns = std::move(columns);
}

Columns Prover::read_table(const Item& item, const Scope& scope, const Pins& pins) {
  const sql::Name& name = item.from->table;
  const bool may_be_local = name.schema.empty() && item.writes == 0;
  for (const Scope* level = &scope; may_be_local && level != nullptr; level = level->outer) {
    if (level->cte == nullptr || level->cte->name != name.name) continue;
    if (level->cte_rows.verdict.stray.empty() || !level->cte_takes_pins) {
      verdict_.add(level->cte_rows.verdict);
      return level->cte_rows.columns;
    }
    Columns columns = query(*level->cte->query, *level->outer, pins);
    rename(columns, level->cte->column_aliases);
    return columns;
  }
  if (const Trigger* trigger = frame_.trigger;
      may_be_local && trigger != nullptr &&
      std::ranges::count(trigger->transition_tables, name.name) > 0) {
    const Relation& table = *find(trigger->declared_on);
    return driver_ == nullptr ? families(table) : read_sharded(table, item, pins);
  }
  if (name.name.find(kAnyName) != std::string::npos) stray("It uses a table by a computed name.");
  std::optional<Columns> all;
  const std::vector<const Relation*> tables = candidates(name);
  Verdict verdict = apart([&] {
    for (const Relation* table : tables) {
      const Columns one = read_relation(*table, item, pins);
      if (all && all->names != one.names)
        stray("The columns of " + named(*table) + " are not known.");
      meet_rows(all, one);
    }
  });
  if (tables.size() > 1 && !verdict.stray.empty()) {
    verdict.stray +=
        " Several schemas have a " + named(*tables[0]) + ", so write the schema before the name.";
  }
  verdict_.add(verdict);
  return all.value_or(Columns{.partial = true});
}

Columns Prover::read_relation(const Relation& table, const Item& item, const Pins& pins) {
  if (table.kind != RelationKind::view || item.writes != 0) {
    verdict_.tables.emplace(&table, kSelect | item.writes);
    return table.distribution == Distribution::sharded ? read_sharded(table, item, pins)
                                                       : families(table);
  }
  if (!looks_at_shards(table.on_read)) return families(table);
  const auto [view, added] = views_.try_emplace(&table);
  if (added) view->second = parse_code(table.view_sql);
  if (!view->second) {
    stray("The definition of view " + named(table) + " cannot be analyzed.");
    return families(table);
  }
  Frame outer = std::exchange(frame_, {});
  Columns columns = query(*view->second, {}, pins);
  frame_ = std::move(outer);
  rename(columns, families(table).names);
  return columns;
}

Columns Prover::read_sharded(const Relation& table, const Item& item, const Pins& pins) {
  const Columns& row = families(table);
  const auto confines = [&](const auto& pin) {
    if (table.key.size() > 1 && table.key_place(pin.first)) return false;
    return pin.first < row.values.size() && pin.second.shares_family(row.values[pin.first]);
  };
  if (item.from != driver_ && std::ranges::none_of(pins, confines)) {
    stray("It finds rows of " + named(table) + " that may be on other shards.");
  }
  const auto key = pins.find(table.key[0]);
  if (table.key.size() > 1 || key == pins.end() || !key->second.shares_family(key_of(table)))
    add_with_reached(table, kInsert, verdict_.found_by_id);  // With its partitions.
  return row;
}

}  // namespace shoal::catalog::locality
