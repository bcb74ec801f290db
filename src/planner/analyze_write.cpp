#include <algorithm>

#include "planner/analyzer.h"
#include "planner/conflict.h"
#include "planner/refusal.h"
#include "planner/row_triggers.h"

namespace shoal::planner {
namespace {

using catalog::Distribution;
using sql::Expr;
using sql::ExprKind;
using sql::Verb;

bool is_split(const sql::Query& insert) {
  return insert.with.empty() && (insert.inputs.empty() || insert.inputs[0].is_bare_values());
}

// Marks the columns of VALUES that hold a DEFAULT, by taking their names away.
void forget_defaults(const sql::Query& source, Fields& given) {
  for (const std::vector<Expr>& row : source.rows) {
    for (std::size_t i = 0; i < row.size() && i < given.list.size(); ++i) {
      if (row[i].kind == ExprKind::default_value) given.list[i].name.clear();
    }
  }
}

void name_by_position(const catalog::Relation& table, Fields& given) {
  for (std::size_t i = 0; i < given.list.size() && i < table.columns.size(); ++i) {
    given.list[i].name = table.columns[i].name;
  }
}

// The shard key is judged by the value that it is given.
bool is_watched(const sql::Query& query, const catalog::Relation& table, const Names& names) {
  const catalog::Watch& watch = table.watch;
  const auto is_seen = [&](const auto& change) {
    if (change.verb != Verb::update)
      return change.verb == Verb::insert ? watch.inserts
                                         : change.verb == Verb::remove && watch.deletes;
    return std::ranges::any_of(change.assignments, [&](const sql::Target& assignment) {
      const std::string name = names.spelling(assignment.name);
      return std::ranges::count(watch.columns, name) > 0 && !table.key_place(name);
    });
  };
  return is_seen(query) || std::ranges::any_of(query.branches, is_seen);
}

// A sequence's name is the one thing of the home shard's that its copies know too.
bool only_draws(const catalog::Column& column, const catalog::Catalog& catalog) {
  constexpr std::string_view kCast = "::regclass)";
  std::string sql = "SELECT " + column.default_sql;
  for (auto at = sql.find("nextval('"); at != std::string::npos;
       at = sql.find("nextval('", at + 1)) {
    if (const auto cast = sql.find(kCast, at); cast != std::string::npos)
      sql.replace(cast, kCast.size(), ")");
  }
  return !catalog::effects_of_code(sql, catalog).runs_at_home();
}

unsigned event_of(Verb verb) {
  if (verb == Verb::insert) return catalog::kInsert;
  if (verb == Verb::update) return catalog::kUpdate;
  return verb == Verb::remove ? catalog::kDelete : 0U;
}

}  // namespace

Rowset Analyzer::write(const sql::Query& query, const Scope& scope) {
  if (const catalog::Relation* table = names_->find(query.target->table).relation)
    footprint().effects.sends_errands |= is_watched(query, *table, *names_);
  events_ = event_of(query.verb);
  for (const sql::Branch& branch : query.branches) events_ |= event_of(branch.verb);
  if (query.verb == Verb::insert) return insert(query, scope);
  return query.verb == Verb::merge ? merge(query, scope) : change(query, scope);
}

Analyzer::Target Analyzer::target(const sql::From& from) {
  const std::size_t first = result_.tables.size();
  const Resolved resolved = names_->find(from.table);
  Target target{relation(from, resolved, {.written = true})};
  if (first < result_.tables.size() &&
      Resolved{result_.tables[first].relation}.is(Distribution::sharded)) {
    target.sharded = result_.tables[first].relation;
    target.is_view = target.sharded != resolved.relation;
  }
  return target;
}

// A writing query's result depends on its rows, but its rows do not depend on who reads the result.
Rowset Analyzer::returning(const sql::Query& query, const Scope& scope, std::vector<Group> groups) {
  Rowset rows{outputs(query, scope), std::move(groups)};
  for (Field& field : rows.fields.list) {
    field.var = derive(field.var);
    field.stored = false;
  }
  return rows;
}

Rowset Analyzer::change(const sql::Query& query, const Scope& scope) {
  const Mark begin = mark();
  const Target changed = target(*query.target);
  Source source = changed.source;
  source.append(from_list(query.from, scope, {}));
  const Mark end = mark();
  const Scope inside = scope.with(source);
  if (query.where) filter(condition(*query.where, inside), begin, end);
  find_lookup(query, source);
  if (assign(query.assignments, changed, inside)) forget_key(changed, source);
  return returning(query, inside, single_group(source, begin));
}

bool Analyzer::assign(const std::vector<sql::Target>& assignments, const Target& target,
                      const Scope& scope) {
  bool changes_key = !assignments.empty() && target.sharded != nullptr &&
                     triggers_assign_key(*target.sharded, names_->catalog());
  footprint().effects.sends_errands |= changes_key;
  for (const sql::Target& assignment : assignments) {
    footprint().may_borrow_ids = target.sharded != nullptr;
    walk(assignment.value, scope);
    footprint().may_borrow_ids = false;
    const std::string name = names_->spelling(assignment.name);
    const Field* assigned = target.source.fields.find(name);
    if (target.sharded == nullptr || assigned == nullptr) continue;

    const auto& columns = target.sharded->columns;
    const auto stored = std::ranges::find(columns, name, &catalog::Column::name);
    if (assignment.value.kind == ExprKind::default_value && stored != columns.end()) {
      // SET cannot override an identity.
      use_default(*target.sharded, *stored, !target.is_view && stored->identity != 'a');
    }
    const std::optional<Group> group = facts_.group_of(assigned->var);
    if (!group && !facts_[assigned->var].is_key_part) continue;
    const Field* value = column(assignment.value, scope);
    if (value != nullptr && group && holds_key(*value, *group)) continue;
    if (value != nullptr && std::ranges::count(facts_.sources(assigned->var), value->var) > 0) {
      continue;
    }
    assign_key(*target.sharded, assignment.value);
    changes_key = true;
  }
  return changes_key;
}

// A constant is mostly the key that the row has, so it opens no block unless the row must leave its
// shard. Other errands then make the statement start over, which it cannot once it has sent rows.
void Analyzer::assign_key(const catalog::Relation& table, const sql::Expr& value) {
  std::optional<Constant> fixed = table.key.size() == 1 ? constant(value) : std::nullopt;
  const bool is_key_watched =
      std::ranges::count(table.watch.columns, table.columns[table.key[0]].name) > 0;
  footprint().effects.sends_errands |= !fixed || (is_key_watched && !top_->outputs.empty());
  if (fixed) result_.key_assignments.push_back({&table, std::move(*fixed)});
}

// RETURNING shows the new key, which says nothing of the shard where it runs.
void Analyzer::forget_key(const Target& target, Source& rows) {
  const auto forget = [&](Fields& fields) {
    for (Field& field : fields.list) {
      const bool is_own = std::ranges::count(target.source.fields.list, field.var, &Field::var) > 0;
      if (is_own && (facts_.group_of(field.var) || facts_[field.var].is_key_part))
        field.var = unknown_variable();
    }
  };
  forget(rows.fields);
  for (Source::Table& table : rows.tables) forget(table.fields);
}

void Analyzer::use_default(const catalog::Relation& table, const catalog::Column& column,
                           bool may_borrow) {
  if (!default_needs_home(column, names_->catalog())) return;
  if (may_borrow && only_draws(column, names_->catalog())) {
    footprint().effects.draws = footprint().effects.borrows_ids = true;
    ++footprint().volatile_calls;
    return;
  }
  footprint().needs_home("cannot fill column " + quoted(column.name) + " of sharded table " +
                             quoted(table.name) + " with its default in this kind of statement",
                         column.identity == 'a'
                             ? "Make the identity GENERATED BY DEFAULT, or use INSERT."
                             : "Give the column a value, or use INSERT.");
}

// Notes rows that go into a sharded table. `given` names the columns that have values.
Rowset Analyzer::store(const catalog::Relation& table, const Fields& given, const Rowset& rows,
                       sql::Overriding overriding, Defaults defaults) {
  const auto value_of = [&](const catalog::Column& column) {
    const bool ignored = column.identity != 0 && overriding == sql::Overriding::user_value;
    return ignored ? nullptr : given.find(column.name);
  };
  for (const catalog::Column& column : table.columns) {
    if (defaults == Defaults::router || value_of(column) != nullptr) continue;
    use_default(table, column,
                defaults == Defaults::shard &&
                    (column.identity == 0 || overriding != sql::Overriding::user_value));
  }

  Rowset stored = stored_table({&table}, true);
  for (std::size_t place = 0; place < table.key.size(); ++place) {
    const Var key = result_.tables.back().key(place);
    const Field* value = value_of(table.columns[table.key[place]]);
    if (value == nullptr) continue;
    const TermId term = facts_.column(value->var);
    facts_[key].terms.push_back(term);
    if (defaults != Defaults::router && !rows.groups.empty() && holds_key(*value, rows.groups[0]) &&
        table.key_types[place].precision < 0) {
      facts_.attach(key, value->var, stored.groups[0], facts_.next_group());
    }
  }
  if (defaults == Defaults::router) return stored;
  if (facts_.root(stored.groups[0]) == stored.groups[0]) {
    obstruct("an INSERT whose rows may belong on other shards");
  }
  return stored;
}

// The home shard computes the items that need it, so they do not tie the statement to that shard.
Rowset Analyzer::split_values(const sql::Query& query, const Scope& scope) {
  Footprint& all = footprint();
  const std::optional<Error> home_only = std::exchange(all.home_only, std::nullopt);
  const std::string obstacle = result_.obstacle;
  const bool needs_home = all.effects.needs_home;
  const bool reads_ids_ahead = std::exchange(all.reads_ids_ahead, false);
  std::optional<Error> unmet;
  for (const std::vector<Expr>& row : query.rows) {
    for (const Expr& item : row) {
      const std::size_t subqueries = subqueries_;
      all.returns_sets = false;
      walk(item, scope);
      result_.items.push_back({all.home_only.has_value(), all.returns_sets});
      if (!unmet &&
          (subqueries_ != subqueries || all.effects.holds_state || all.effects.writes_reference)) {
        unmet = all.home_only;
      }
      all.home_only.reset();
    }
  }
  all.home_only = home_only ? home_only : unmet;
  all.effects.needs_home = needs_home || all.home_only;
  all.reads_ids_ahead = reads_ids_ahead;
  result_.obstacle = obstacle;
  return {constant_columns(query)};
}

Rowset Analyzer::insert(const sql::Query& query, const Scope& scope) {
  walk(query.subscripts, scope);
  const Resolved resolved = names_->find(query.target->table);
  const bool sharded = resolved.is(Distribution::sharded);
  const bool roams = sharded && may_conflict_elsewhere(query, *resolved.relation, *names_);
  if (roams) obstruct("an ON CONFLICT that may meet a row of another shard");
  const bool split = sharded && !roams && &query == top_ && options_.may_split && is_split(query);
  Rowset rows;
  if (!query.inputs.empty()) {
    rows = split ? split_values(query.inputs[0], scope) : subquery(query.inputs[0], scope, {});
  }

  Target into;
  if (sharded) {
    const catalog::Relation& table = *resolved.relation;
    Fields given = rows.fields;
    if (given.partial) given.list.clear();
    if (query.columns.empty()) name_by_position(table, given);
    rename(given, query.columns);
    if (!query.inputs.empty()) forget_defaults(query.inputs[0], given);
    for (Field& field : given.list) {
      if (roams) field.var = unknown_variable();
    }
    if (split) result_.split_target = &table;
    footprint().add_read(resolved, table.name, *names_);
    footprint().add_policies(resolved, *names_, catalog::kSelect | events_);
    footprint().add_write(resolved, *names_, events_);
    const std::string& alias = query.target->alias;
    into = {named(store(table, given, rows, query.overriding,
                        split ? Defaults::router : Defaults::nobody),
                  *query.target, alias.empty() ? query.target->table.name : alias, table.schema),
            &table};
  } else {
    const std::size_t first = result_.tables.size();
    into = target(*query.target);
    if (first < result_.tables.size()) result_.tables[first].inserted = true;
    if (into.is_view) {
      footprint().refuse(unsupported("cannot insert into a view of a sharded table",
                                     "Insert into " + quoted(into.sharded->name) + " itself."));
    }
  }

  Source returned = into.source;
  for (const sql::Branch& branch : query.branches) {
    Source both = into.source;
    both.tables.push_back({"", "excluded", into.source.fields});
    for (Field& field : both.tables.back().fields.list) field.var = derive(field.var);
    const Scope inside = scope.with(both);
    walk(branch.arbiter, inside);
    if (branch.condition) walk(*branch.condition, inside);
    if (assign(branch.assignments, into, inside)) forget_key(into, returned);
  }
  return returning(query, scope.with(returned), rows.groups);
}

Rowset Analyzer::merge(const sql::Query& query, const Scope& scope) {
  const Mark begin = mark();
  Source source = from_list(query.from, scope, {});
  const Mark middle = mark();
  Target into = target(*query.target);
  const Mark end = mark();
  const Scope unmatched = scope.with(source);
  const Scope matched = unmatched.with(into.source);

  const bool inserts = std::ranges::count(query.branches, Verb::insert, &sql::Branch::verb) > 0;
  join_rows(inserts ? sql::JoinKind::left : sql::JoinKind::inner, condition(*query.where, matched),
            source, into.source, begin, middle, end);
  Source both = source;
  both.append(into.source);
  const Rowset rows{{}, single_group(both, begin)};

  for (const sql::Branch& branch : query.branches) {
    if (branch.condition) walk(*branch.condition, branch.matched ? matched : unmatched);
    if (branch.verb != Verb::insert) {
      if (assign(branch.assignments, into, matched)) forget_key(into, both);
      continue;
    }
    Fields given;
    for (const sql::Target& assignment : branch.assignments) {
      footprint().may_borrow_ids = into.sharded != nullptr;
      walk(assignment.value, unmatched);
      footprint().may_borrow_ids = false;
      given.list.push_back(output(assignment, unmatched));
    }
    if (into.sharded == nullptr) continue;
    if (!given.list.empty() && branch.assignments[0].name.empty()) {
      name_by_position(*into.sharded, given);
    }
    for (std::size_t i = 0; i < given.list.size(); ++i) {
      if (branch.assignments[i].value.kind == ExprKind::default_value) given.list[i].name.clear();
    }
    store(*into.sharded, given, rows, branch.overriding,
          into.is_view ? Defaults::nobody : Defaults::shard);
  }
  return returning(query, scope.with(both), rows.groups);
}

}  // namespace shoal::planner
