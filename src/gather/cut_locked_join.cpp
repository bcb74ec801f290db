// Row locks in a query whose FROM and WHERE need rows of several shards. The home shard joins
// copies of the tables, and the rows that make up the page are then locked where they lie.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "gather/core.h"

namespace shoal::gather {
namespace {

void add_locked_tables(const sql::From& from, const sql::Query& query, const Statement& statement,
                       std::vector<const sql::From*>& tables) {
  for (const sql::From& side : from.sides) add_locked_tables(side, query, statement, tables);
  if (!query.locks_all && std::ranges::count(query.locks, alias_of(from)) == 0) return;
  if (from.query && !from.query->from.empty()) throw cannot_lock();
  if (from.kind != sql::From::Kind::table) return;
  const planner::Bindings::Item& item = statement.item(from);
  if (!is_shipped(item) || item.fields.partial || identity_of(from, statement).by_place)
    throw cannot_lock();
  tables.push_back(&from);
}

// The keys are copied as they are written, so they could not read gathered rows.
bool sorts_by_other_tables(const Select& select, const Statement& statement) {
  for (std::size_t i = 0; i < select.outline.order_by.size(); ++i) {
    const auto output = sorted_output(select.query.order_by[i], select, statement);
    const sql::Range key = output ? select.outline.outputs[target_of(*output, select)]
                                  : select.outline.order_by[i].key;
    if (!statement.tables_in(key).empty()) return true;
  }
  return false;
}

bool skips_locked_rows(sql::Range locking, const sql::Tokens& tokens) {
  for (std::size_t at = locking.begin; at < locking.end; ++at) {
    if (tokens.is_keyword(at, "skip") && tokens.is_keyword(at + 1, "locked")) return true;
  }
  return false;
}

// Empty items of FROM for the other names after OF, so that the clause can stay as it is.
std::string other_locked_names(const sql::Query& query, const sql::From& table) {
  std::string items;
  for (const std::string& name : std::set(query.locks.begin(), query.locks.end())) {
    if (name != alias_of(table)) items += ", (SELECT) AS " + quote_name(name);
  }
  return items;
}

}  // namespace

void Cutter::cut_locked_join(const Select& select) {
  const sql::Outline& outline = select.outline;
  const auto keys = keys_of_rows(select, statement_);
  const auto page = page_of(select);
  Core core(select, statement_);
  if (!keys || !page || sorts_by_other_tables(select, statement_) ||
      statement_.reads_outside(outline.whole, select.facts.depth) ||
      statement_.reads_ctes_outside(outline.whole, select.facts.depth + 1) || !core.ship_stars() ||
      !core.ship_uses()) {
    throw cannot_lock();
  }
  const bool left_home = std::exchange(leaves_home_, false);
  auto waiting = std::exchange(waiting_ctes_, {});
  const std::vector<Table> tables = fetch_for_locking(select);
  for (const sql::From& from : select.query.from) visit_subqueries(from);
  if (select.query.where) visit_subqueries(*select.query.where);
  visit_waiting_ctes();
  waiting_ctes_ = std::move(waiting);
  leaves_home_ = left_home;

  LockedJoin join{.page = *page, .skips = skips_locked_rows(outline.locking, statement_.tokens())};
  std::vector<std::vector<std::string>> columns;
  for (const Table& table : tables) {
    join.tables.push_back({.first_column = core.width(),
                           .key_width = identity_of(*table.from, statement_).columns.size()});
    for (const std::string& column : columns.emplace_back(locked_columns(table))) {
      const std::string name = fmt::format("shoal_locked_{}", core.width());
      core.add(name, fmt::format("{} AS {}", column, name), "");
    }
  }
  const std::size_t joined = add_step({Template(core.select_list() + " ")
                                           .append(edited(outline.rows))
                                           .add(order_clause(*keys, select, statement_))});
  for (std::size_t i = 0; i < tables.size(); ++i) {
    std::vector<std::size_t> own(columns[i].size());
    std::iota(own.begin(), own.end(), join.tables[i].first_column);
    join.tables[i].rows =
        add_step({Template(fmt::format("SELECT c{} FROM (", fmt::join(own, ", c")))
                      .add_input(joined)
                      .add(") AS joined (" + column_list(core.width()) + ")")});
    join.tables[i].lock = add_lock_step(select, tables[i], join.tables[i].rows);
  }
  for (Input& input : std::span(plan_.inputs).subspan(joined))
    input.source = Input::Source::within_claim;
  plan_.inputs[joined].locked_join = std::move(join);

  // Unlike a claim's, these rows come too late to narrow other inputs.
  edits_.clear(outline.rows);
  edits_.merge(core.finish(joined));
  visit_subqueries(select.query);
}

// Fetches all of the query's tables, and returns those that it locks.
std::vector<Cutter::Table> Cutter::fetch_for_locking(const Select& select) {
  const sql::Query& query = select.query;
  std::deque<Table> all;
  Tables preserved;
  std::vector<const sql::From*> names;
  for (const sql::From& from : query.from) {
    add_locked_tables(from, query, statement_, names);
    std::ranges::copy(open_tables(from, select.facts.depth, all), std::back_inserter(preserved));
  }
  if (query.where) push_down(*query.where, preserved, select.facts.depth);
  std::vector<Table> locked;
  for (Table& table : all) {
    find_columns(table, query, Role::rows);
    if (std::ranges::count(names, table.from) > 0) {
      if (std::ranges::count(preserved, &table) == 0) throw cannot_lock();
      const catalog::Relation& relation = *statement_.item(*table.from).resolved.relation;
      const auto primary = std::ranges::find_if(relation.indexes, &catalog::Index::primary);
      table.columns.insert(primary->columns.begin(), primary->columns.end());
      table.columns.insert(relation.key.begin(), relation.key.end());
      locked.push_back(table);
    }
    replace_table(*table.from, aliased(fetch_table(table), *table.from), statement_, edits_);
  }
  return locked;
}

// The primary key, the other columns that the query uses, and any locator.
std::vector<std::string> Cutter::locked_columns(const Table& table) const {
  const Identity identity = identity_of(*table.from, statement_);
  std::vector<std::string> columns = identity.columns;
  for (const std::size_t position : table.columns) {
    std::string column = quote_name(alias_of(*table.from)) + "." +
                         statement_.quoted(statement_.item(*table.from).fields.list[position].name);
    if (std::ranges::count(identity.columns, column) == 0) columns.push_back(std::move(column));
  }
  if (!identity.locator.empty()) columns.push_back(identity.locator);
  return columns;
}

std::size_t Cutter::add_lock_step(const Select& select, const Table& table, std::size_t rows) {
  const Identity identity = identity_of(*table.from, statement_);
  Step lock{fmt::format("SELECT {} FROM {}{} WHERE ", fmt::join(locked_columns(table), ", "),
                        statement_[sql::range_of_table(*table.from, statement_.tokens())],
                        other_locked_names(select.query, *table.from))};
  lock.sql.append(identity.is_among(rows, 0));
  for (const std::string& condition : table.conditions) lock.sql.add(" AND " + condition);
  // Two such queries then take their locks in one order.
  lock.sql.add(fmt::format(" ORDER BY {} {}", fmt::join(identity.columns, ", "),
                           statement_[select.outline.locking]));
  if (!identity.locator.empty()) {
    const catalog::Relation& relation = *statement_.item(*table.from).resolved.relation;
    lock.split = rows;
    lock.keyspace = &statement_.names().catalog().keyspaces[relation.keyspace];
  }
  return add_step(std::move(lock));
}

}  // namespace shoal::gather
