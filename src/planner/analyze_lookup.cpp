// Recognises statements that find their rows by a global index.

#include <algorithm>

#include "planner/analyzer.h"
#include "planner/statements.h"

namespace shoal::planner {
namespace {

using IndexKind = catalog::GlobalIndex::Kind;

// A column of the outermost FROM that has a global index. No outer join can put NULL in its place,
// so what pins it holds in every row.
struct IndexedColumn {
  std::size_t table = 0;
  Var var = 0;
  const catalog::GlobalIndex* index = nullptr;

  bool is_unique() const { return index->kind != IndexKind::lookup; }
};

// The unique ones come first.
std::vector<IndexedColumn> indexed_columns(const Source& source, const Analysis& analysis) {
  std::vector<IndexedColumn> columns;
  for (const Source::Table& item : source.tables) {
    for (const Field& field : item.fields.list) {
      const std::optional<std::size_t>& table = analysis.facts[field.var].table;
      if (!field.stored || field.nullable || !table) continue;
      const TableUse& use = analysis.tables[*table];
      for (const catalog::GlobalIndex& index : use.relation->global_indexes) {
        if (index.column != field.var - use.first_column) continue;
        const IndexedColumn column{*table, field.var, &index};
        columns.insert(column.is_unique() ? columns.begin() : columns.end(), column);
      }
    }
  }
  return columns;
}

const Constant* only_value(Var var, const Facts& facts) {
  for (const TermId id : facts[var].terms) {
    const Term& term = facts.term(id);
    if (term.kind == Term::Kind::values && term.values.size() == 1 && !term.values[0].is_array)
      return term.values.data();
  }
  return nullptr;
}

bool equals_column_of(Var var, const std::vector<std::size_t>& tables, const Facts& facts) {
  return std::ranges::any_of(facts[var].terms, [&](TermId id) {
    const Term& term = facts.term(id);
    if (term.kind != Term::Kind::column) return false;
    const Variable& other = facts[term.var];
    return other.family && other.family == facts[var].family && other.table &&
           std::ranges::count(tables, *other.table) > 0;
  });
}

// A table that is joined to a single row by a unique column has a single row too. A shard that
// finds the join has both, so they count as lying together. Says whether that was news.
bool join_single_rows(std::size_t first, const std::vector<IndexedColumn>& columns,
                      Analysis& analysis) {
  Facts& facts = analysis.facts;
  const Var key = analysis.tables[first].key();
  if (!facts.group_of(key)) return false;
  bool joined = false;
  for (std::vector single{first};;) {
    const auto next = std::ranges::find_if(columns, [&](const IndexedColumn& column) {
      return column.is_unique() && std::ranges::count(single, column.table) == 0 &&
             equals_column_of(column.var, single, facts);
    });
    if (next == columns.end()) return joined;
    single.push_back(next->table);
    const Var other_key = analysis.tables[next->table].key();
    if (!facts.group_of(other_key)) continue;
    joined |= facts.group_of(other_key) != facts.group_of(key);
    facts.attach(other_key, key, 0, facts.next_group());
  }
}

}  // namespace

void Analyzer::find_lookup(const sql::Query& query, const Source& source) {
  if (!options_.looks_up || &query != top_) return;
  const std::vector<IndexedColumn> columns = indexed_columns(source, result_);
  for (const IndexedColumn& column : columns) {
    const Constant* value = only_value(column.var, facts_);
    const catalog::Relation* table = result_.tables[column.table].relation;
    const Oid type = table->columns[*column.index->column].type;
    const auto family = family_of(type);
    if (value == nullptr || !family || types::is_moment(family)) continue;
    result_.lookup = {.table = table,
                      .index = *column.index,
                      .value = *value,
                      .type = {*family, type},
                      .encodings = names_->encodings(),
                      .proves_hit = column.is_unique(),
                      .may_need_partners = column.is_unique() && !query.writes() &&
                                           join_single_rows(column.table, columns, result_)};
    return;
  }
}

std::shared_ptr<const Lookup> plan_lookup(const sql::Query& query, const Analysis& whole,
                                          const Request& request) {
  const auto is_indexed = [](const TableUse& use) {
    return use.relation != nullptr && !use.relation->global_indexes.empty();
  };
  const catalog::Effects& effects = whole.footprint.effects;
  if (!query.with.empty() || whole.footprint.home_only || effects.fires_once ||
      effects.calls_routed || std::ranges::none_of(whole.tables, is_indexed)) {
    return nullptr;
  }
  // One shard has all the rows, so it can group, sort and limit them too.
  Analysis analysis =
      analyze(query, request.text, request.names, {.is_part = true, .looks_up = true});
  if (!analysis.lookup || !analysis.obstacle.empty()) return nullptr;
  Lookup& lookup = *analysis.lookup;
  // An aggregate has an answer without any rows.
  lookup.proves_hit &= !analysis.shares_groups && query.group_by.empty();
  // Without that proof the answer is checked against the index, and a write could not be undone.
  if (!lookup.proves_hit &&
      (lookup.may_need_partners || lookup.index.kind == IndexKind::id || effects.writes)) {
    return nullptr;
  }
  return std::make_shared<Lookup>(std::move(lookup));
}

}  // namespace shoal::planner
