// Each table of a query is fetched by itself, with the columns and the rows that can matter.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "gather/cutter.h"
#include "gather/dependents.h"
#include "planner/refusal.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;
using sql::From;
using sql::JoinKind;

template <typename T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool has_name(const From& item, std::string_view name) {
  return alias_of(item) == name || item.using_alias == name ||
         std::ranges::any_of(item.sides, [&](const From& side) { return has_name(side, name); });
}

// Without its schema, a reference to an outer table could mean an item of an inner query.
bool may_be_captured(const Use& use, const Statement& statement) {
  if (statement.facts(*use.within).depth == use.depth) return false;
  const auto is_namesake = [&](const From& item) { return has_name(item, use.expr->qualifier); };
  return std::ranges::any_of(statement.analysis().bindings.queries, [&](const auto& query) {
    return query.second.depth > use.depth && std::ranges::any_of(query.first->from, is_namesake);
  });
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
    if (!is_own) continue;
    if (may_be_captured(*use, statement)) {
      throw unsupported("cannot tell apart the tables named " +
                            planner::quoted(use->expr->qualifier) + " across shards",
                        "Give them aliases.");
    }
    const sql::Range name = statement.range_of(*use);
    edits.replace({name.begin, name.end - 3}, {});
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
  for (Table& table : all) {
    find_columns(table, query, role);
    const std::size_t input = fetch_table(table);
    // PostgreSQL hashes EXISTS by itself.
    std::optional<Template> looked_up =
        role == Role::exists ? std::nullopt : look_up(table, input, query);
    replace_table(*table.from, looked_up.value_or(aliased(input, *table.from)), statement_, edits_);
    if (select != nullptr && effort_ == Effort::everything) offer_lookups(table, *select);
  }
  if (select == nullptr) return;
  if (effort_ == Effort::filters) {
    aggregate_dependents(*select, statement_, edits_);
  } else {
    group_dependents(*select, statement_, edits_);
  }
}

// Returns the tables whose rows no join in `from` replaces with NULLs.
Cutter::Tables Cutter::open_tables(const From& from, std::size_t depth, std::deque<Table>& all) {
  if (from.kind == From::Kind::table &&
      (is_shipped(statement_.item(from)) ||
       ((leaves_home_ || writes_early_) && statement_.item(from).cte == nullptr))) {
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
  columns.reserve(table.columns.size());
  for (const std::size_t position : table.columns)
    columns.push_back(statement_.quoted(fields.list[position].name));
  if (fields.partial) columns = {"*"};
  columns.insert(columns.end(), extra.begin(), extra.end());
  // NATURAL JOIN must not find two of these.
  if (columns.empty()) columns.push_back("true AS " + quote_name("shoal " + alias_of(*table.from)));
  auto placed = statement_.place(
      fmt::format("SELECT {} FROM {}{}{}", fmt::join(columns, ", "),
                  statement_[sql::range_of_table(*table.from, statement_.tokens())],
                  table.conditions.empty() ? "" : " WHERE ", fmt::join(table.conditions, " AND ")),
      true);
  if (!placed) {
    throw unsupported(
        "cannot read the rows of " + planner::quoted(table.from->table.name) + " across shards",
        "Keep home tables out of its policies, and sample it by SYSTEM or BERNOULLI.");
  }
  placed->input.filtered = !table.conditions.empty();
  // One that is shared cannot be narrowed, but equal subqueries must stay equal.
  const std::size_t input = add_input(std::move(placed->input), matches_subqueries_);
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
