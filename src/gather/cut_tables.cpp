// Each table of a query is fetched by itself, with the columns and the rows that can matter.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "gather/cutter.h"
#include "planner/refusal.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;
using sql::From;
using sql::JoinKind;

void add_conjuncts(const sql::Expr& condition, std::vector<const sql::Expr*>& to) {
  if (condition.kind != ExprKind::conjunction) return to.push_back(&condition);
  for (const sql::Expr& operand : condition.args) add_conjuncts(operand, to);
}

std::string table_sql(const From& table, const Statement& statement) {
  return statement[sql::range_of_table(table, statement.tokens())];
}

template <typename T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void replace_table(const From& table, Template subquery, const Statement& statement, Edits& edits) {
  const sql::Tokens& tokens = statement.tokens();
  sql::Range range = sql::range_of_table(table, tokens);
  if (range.begin > 0 && tokens.is_keyword(range.begin - 1, "table")) {
    --range.begin;
    subquery = Template("SELECT * FROM ").append(subquery);
  }
  edits.replace(range, std::move(subquery));
  // An alias has no schema.
  for (const Use* use : statement.uses_with_schema()) {
    const bool is_own =
        use->field ? use->field->item == &table : use->expr->qualifier == alias_of(table);
    const sql::Range name = statement.range_of(*use);
    if (is_own) edits.replace({name.begin, name.end - 3}, {});
  }
}

void Cutter::cut_tables(const sql::Query& query, Role role, const Select* select, Table* target) {
  const std::size_t depth = statement_.facts(query).depth;
  std::deque<Table> all;
  Tables preserved;
  if (target != nullptr) preserved.push_back(target);
  for (const From& from : query.from)
    preserved = joined(std::move(preserved), open_tables(from, depth, all));
  if (query.locks_rows() && !query.from.empty()) throw cannot_lock();
  if (query.where && query.verb != sql::Verb::merge) push_down(*query.where, preserved, depth);
  if (select != nullptr) {
    for (const planner::Field& field : dependent_columns(*select, statement_)) {
      edits_.add_after(select->outline.group_by.back(), ", " + quote_name(alias_of(*field.item)) +
                                                            "." + statement_.quoted(field.name));
    }
  }
  for (Table& table : all) {
    find_columns(table, query, role);
    replace_table(*table.from, aliased(fetch_table(table), *table.from), statement_, edits_);
  }
}

// Returns the tables whose rows no join in `from` replaces with NULLs.
Cutter::Tables Cutter::open_tables(const From& from, std::size_t depth, std::deque<Table>& all) {
  if (from.kind == From::Kind::table && (is_shipped(statement_.item(from)) ||
                                         (leaves_home_ && statement_.item(from).cte == nullptr))) {
    return {&all.emplace_back(Table{&from})};
  }
  if (from.kind != From::Kind::join) return {};
  const std::size_t first = all.size();
  const Tables left = open_tables(from.sides[0], depth, all);
  const std::size_t middle = all.size();
  const Tables right = open_tables(from.sides[1], depth, all);

  const Tables both = from.join == JoinKind::inner ? joined(left, right) : Tables{};
  const Tables& filtered = from.join == JoinKind::left    ? right
                           : from.join == JoinKind::right ? left
                                                          : both;
  if (from.on) push_down(*from.on, filtered, depth);
  for (std::size_t i = first; i < all.size(); ++i) {
    all[i].needs_all_columns |= from.natural || !from.alias.empty();
    const auto& fields = statement_.item(*all[i].from).fields.list;
    for (const std::string& name : from.using_columns) {
      const auto found =
          std::ranges::find(fields, statement_.names().spelling(name), &planner::Field::name);
      if (found != fields.end()) all[i].columns.insert(found->position);
    }
  }
  if (middle == first + 1 && all.size() == middle + 1) note_using(from, filtered);
  if (!from.alias.empty()) return {};
  return from.join == JoinKind::left ? left : from.join == JoinKind::right ? right : both;
}

void Cutter::push_down(const sql::Expr& condition, const Tables& tables, std::size_t depth) {
  if (tables.empty() || effort_ == Effort::columns) return;
  std::vector<const sql::Expr*> conjuncts;
  add_conjuncts(condition, conjuncts);
  const auto range = sql::range_of_condition(condition, statement_.tokens());
  const auto ranges =
      range ? statement_.tokens().split_conjunction(*range) : std::vector<sql::Range>{};
  for (std::size_t i = 0; i < conjuncts.size(); ++i) {
    if (ranges.size() != conjuncts.size() || !try_pushing(ranges[i], tables, depth)) {
      note_equality(*conjuncts[i], tables);
    }
  }
}

// A condition on one table's own columns moves into that table's input.
bool Cutter::try_pushing(sql::Range conjunct, const Tables& tables, std::size_t depth) {
  const From* only = nullptr;
  for (const Use& use : statement_.uses_in(conjunct)) {
    if (use.depth > depth) continue;
    if (use.depth < depth || !use.field || use.field->item == nullptr) return false;
    if (only != nullptr && only != use.field->item) return false;
    only = use.field->item;
  }
  const auto table = std::ranges::find(tables, only, &Table::from);
  if (table == tables.end() || statement_.reads_ctes_outside(conjunct, depth + 1) ||
      !statement_.can_afford(conjunct)) {
    return false;
  }
  // A write keeps its conditions, and a subquery might not give the same rows twice.
  const bool stays = statement_.item(*only).written;
  if (stays && !statement_.tables_in(conjunct).empty()) return false;
  const std::string condition = "(" + statement_[conjunct] + ")";
  const auto placed =
      statement_.place("SELECT FROM " + table_sql(*only, statement_) + " WHERE " + condition);
  if (!placed || !placed->input.repeatable) return false;
  (*table)->conditions.push_back(condition);
  if (!stays) edits_.replace(conjunct, Template("true"));
  return true;
}

void Cutter::note_equality(const sql::Expr& conjunct, const Tables& tables) {
  if (conjunct.text != "=" || !conjunct.may_be_builtin()) return;
  const auto column_of = [this](const sql::Expr& expr) {
    const planner::Field* field = field_of(expr, statement_);
    return field != nullptr ? Column{field->item, field->position} : Column{};
  };
  const auto note = [&](Column target, Column source, const sql::Query* subquery) {
    if (std::ranges::count(tables, target.first, &Table::from) > 0) {
      equalities_.push_back({target, source, subquery});
    }
  };
  if (conjunct.kind == ExprKind::in_subquery) {
    note(column_of(conjunct.args[0]), {}, conjunct.query.get());
  } else if (conjunct.kind == ExprKind::operation && conjunct.args.size() == 2) {
    for (const auto& [target, source] : {std::pair(0, 1), std::pair(1, 0)}) {
      const sql::Expr& other = conjunct.args[source];
      const bool is_scalar = other.kind == ExprKind::subquery && other.args.empty();
      note(column_of(conjunct.args[target]), column_of(other),
           is_scalar ? other.query.get() : nullptr);
    }
  }
}

void Cutter::note_using(const From& join, const Tables& tables) {
  const auto is_table = [](const From& side) { return side.kind == From::Kind::table; };
  if (!std::ranges::all_of(join.sides, is_table)) return;
  for (const std::string& name : join.using_columns) {
    const auto column_of = [&](const From& side) {
      const planner::Field* field =
          statement_.item(side).fields.find(statement_.names().spelling(name));
      return field != nullptr ? Column{field->item, field->position} : Column{};
    };
    for (const Table* table : tables) {
      const From& other = join.sides[table->from == join.sides.data() ? 1 : 0];
      equalities_.push_back({column_of(*table->from), column_of(other)});
    }
  }
}

void Cutter::find_columns(Table& table, const sql::Query& query, Role role) const {
  const planner::Bindings::Select& facts = statement_.facts(query);
  const planner::Fields& fields = statement_.item(*table.from).fields;
  const std::string& alias = alias_of(*table.from);
  const bool ignores_outputs =
      role == Role::exists && !query.distinct && query.group_by.empty() && query.order_by.empty();
  for (const sql::Target& target : query.outputs) {
    table.needs_all_columns |= !ignores_outputs && target.value.kind == ExprKind::star &&
                               target.value.args.empty() && target.value.qualifier.empty();
  }
  for (const Use* use : statement_.uses_of(table.from)) {
    if (!edits_.covers(statement_.token_of(*use->expr))) table.columns.insert(use->field->position);
  }
  // Names that are not certain, and whole rows.
  for (const Use* use : statement_.uses_of(nullptr)) {
    const sql::Expr& name = *use->expr;
    if (use->depth < facts.depth || (!name.qualifier.empty() && name.qualifier != alias)) continue;
    if (const planner::Field* field = fields.find(statement_.names().spelling(name.text))) {
      table.columns.insert(field->position);
    } else {
      table.needs_all_columns |= !use->field && (name.qualifier == alias || name.text == alias);
    }
  }
  for (std::size_t i = 0; table.needs_all_columns && i < fields.list.size(); ++i)
    table.columns.insert(i);
}

std::size_t Cutter::fetch_table(const Table& table, const std::vector<std::string>& extra) {
  const planner::Fields& fields = statement_.item(*table.from).fields;
  std::vector<std::string> columns;
  for (const std::size_t position : table.columns)
    columns.push_back(statement_.quoted(fields.list[position].name));
  if (fields.partial) columns = {"*"};
  columns.insert(columns.end(), extra.begin(), extra.end());
  // NATURAL JOIN must not find two of these.
  if (columns.empty()) columns.push_back("true AS " + quote_name("shoal " + alias_of(*table.from)));
  auto placed = statement_.place(
      fmt::format("SELECT {} FROM {}{}{}", fmt::join(columns, ", "),
                  table_sql(*table.from, statement_), table.conditions.empty() ? "" : " WHERE ",
                  fmt::join(table.conditions, " AND ")),
      true);
  if (!placed) {
    throw unsupported(
        "cannot read the rows of " + planner::quoted(table.from->table.name) + " across shards",
        "Keep home tables out of its policies, and sample it by SYSTEM or BERNOULLI.");
  }
  placed->input.filtered = !table.conditions.empty();
  const std::size_t input = add_input(std::move(placed->input));
  std::size_t column = 0;
  for (const std::size_t position : table.columns) {
    if (!fields.partial) shipped_columns_[{table.from, position}] = {input, column++};
  }
  return input;
}

Template aliased(std::size_t input, const From& item) {
  return Template("(").add_input(input).add(") AS " + quote_name(alias_of(item)));
}

}  // namespace shoal::gather
