#include <algorithm>

#include "planner/analyzer.h"

namespace shoal::planner {

using Progress = CteState::Progress;

// Without RECURSIVE, a CTE sees only those before it. With it, each is defined on first use.
void Analyzer::open_ctes(const sql::Query& query, const Scope& scope) {
  Ctes& ctes = *scope.ctes;
  ctes.reserve(query.with.size());
  for (const sql::Cte& cte : query.with) {
    CteState state{&cte};
    if (!query.recursive) define_cte(state, scope);
    ctes.emplace(cte.name, std::move(state));
  }
  for (const sql::Cte& cte : query.with) {
    CteState& state = ctes.at(cte.name);
    if (state.progress == Progress::waiting) define_cte(state, scope);
  }
}

// A CTE's row matters if it matters to any of the references.
void Analyzer::close_ctes(const Scope& scope) {
  for (const auto& [name, state] : *scope.ctes) {
    if (state.recurses || state.uses.empty()) continue;
    for (Var i = 0; i < state.rows.fields.list.size(); ++i) {
      const Var var = state.rows.fields.list[i].var;
      if (facts_[var].constant) continue;
      std::vector<TermId> uses;
      uses.reserve(state.uses.size());
      for (const Var first : state.uses) uses.push_back(facts_.column(first + i));
      const TermId term = facts_.combine(Term::Kind::any_of, std::move(uses));
      facts_[var].terms.push_back(term);
    }
  }
}

void Analyzer::define_cte(CteState& state, const Scope& scope) {
  const sql::Query& query = *state.cte->query;
  state.progress = Progress::started;
  state.rows.fields.partial = true;
  defining_[&query] = &state;
  Rowset rows = subquery(query, scope, {});
  defining_.erase(&query);

  rename(rows.fields, state.cte->column_aliases);
  rows.fields.partial |= state.cte->adds_columns;
  if (query.writes()) obstruct("a data-modifying WITH query");
  if (state.recurses && !rows.groups.empty()) obstruct("a recursive query");
  state.rows = std::move(rows);
  state.progress = Progress::done;
}

std::optional<Rowset> Analyzer::use_cte(const sql::From& from, const Scope& scope) {
  const sql::Name& name = from.table;
  if (!name.schema.empty()) return std::nullopt;
  const Scope* owner = &scope;
  while (owner != nullptr && (owner->ctes == nullptr || !owner->ctes->contains(name.name))) {
    owner = owner->parent;
  }
  if (owner == nullptr) return std::nullopt;

  CteState& state = owner->ctes->at(name.name);
  if (state.progress == Progress::waiting) define_cte(state, *owner);
  if (state.progress == Progress::started) state.recurses = result_.scans_other_sources = true;

  if (Bindings* bound = bindings()) bound->items[&from] = {{}, state.cte, owner->level->depth};

  Rowset rows = state.rows;
  if (!rows.groups.empty()) rows.groups = {facts_.add_group(facts_.keyspace(rows.groups[0]))};
  state.uses.push_back(facts_.next_variable());
  for (Field& field : rows.fields.list) {
    const std::optional<Lineage> lineage = facts_[field.var].lineage;
    field.var = derive(field.var);
    if (lineage && !rows.groups.empty() &&
        facts_.root(lineage->group) == facts_.root(state.rows.groups[0])) {
      facts_[field.var].lineage = {lineage->origin, lineage->key, rows.groups[0]};
    }
    if (!rows.groups.empty() && facts_.group_of(field.var) == facts_.root(state.rows.groups[0])) {
      facts_[field.var].group = rows.groups[0];
    }
  }
  return rows;
}

// The recursive arm sees columns that are named and typed by the first arm.
void Analyzer::seed_recursion(const sql::Query& query, const Rowset& first_arm) {
  const auto defined = defining_.find(&query);
  if (defined == defining_.end()) return;
  CteState& state = *defined->second;
  Fields& seed = state.rows.fields = first_arm.fields;
  for (Field& field : seed.list) {
    Variable variable;
    if (query.inputs.size() == 2) variable.family = facts_[field.var].family;
    field.var = facts_.add_variable(std::move(variable));
  }
  rename(seed, state.cte->column_aliases);
}

// A column that the recursive arm only carries along keeps the values of the first arm.
void Analyzer::finish_recursion(const sql::Query& query, const std::vector<Rowset>& arms) {
  const auto defined = defining_.find(&query);
  if (defined == defining_.end() || !defined->second->recurses) return;
  const Fields& seed = defined->second->rows.fields;
  const Fields& step = arms.back().fields;
  if (seed.partial || step.partial || step.list.size() != seed.list.size()) return;
  for (std::size_t i = 0; i < seed.list.size(); ++i) {
    const std::vector<Var> sources = facts_.sources(step.list[i].var);
    if (std::ranges::find(sources, seed.list[i].var) == sources.end()) continue;
    const TermId first = facts_.column(arms[0].fields.list[i].var);
    facts_[seed.list[i].var].terms.push_back(first);
  }
}

}  // namespace shoal::planner
