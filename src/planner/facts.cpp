#include "planner/facts.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <map>

namespace shoal::planner {
namespace {

// Bounds on following alternatives between columns. Past them a column counts as not pinned.
constexpr std::size_t kMaxNesting = 32;
constexpr std::size_t kMaxSteps = 100'000;

std::map<Var, std::vector<TermId>> by_variable(const Pins& pins) {
  std::map<Var, std::vector<TermId>> result;
  for (const Pin& pin : pins) result[pin.var].push_back(pin.term);
  return result;
}

}  // namespace

Var Facts::add_variable(Variable variable) {
  variables_.push_back(std::move(variable));
  return next_variable() - 1;
}

TermId Facts::add(Term term) {
  terms_.push_back(std::move(term));
  return static_cast<TermId>(terms_.size() - 1);
}

TermId Facts::values(std::vector<Constant> values, Term::Kind kind) {
  return add({kind, std::move(values)});
}

TermId Facts::bound(Constant value, Bound bound) {
  return add({.kind = Term::Kind::bound, .values = {std::move(value)}, .bound = bound});
}

bool Facts::is_listed(TermId id) const {
  const Term& term = terms_[id];
  const auto listed = [this](TermId part) { return is_listed(part); };
  if (term.kind == Term::Kind::all_of) return std::ranges::any_of(term.parts, listed);
  return term.kind != Term::Kind::bound && std::ranges::all_of(term.parts, listed);
}

void Facts::loosen(Var var) {
  for (const Var source : sources(var)) {
    for (const TermId id : variables_[source].terms) {
      for (Constant& value : terms_[id].values) value.is_loose = true;
    }
  }
}

TermId Facts::column(Var var) {
  return add({.kind = Term::Kind::column, .var = var, .mentions_columns = true});
}

TermId Facts::combine(Term::Kind kind, std::vector<TermId> parts) {
  if (parts.size() == 1) return parts[0];
  const bool mentions =
      std::ranges::any_of(parts, [this](TermId part) { return terms_[part].mentions_columns; });
  return add({.kind = kind, .parts = std::move(parts), .mentions_columns = mentions});
}

Pins Facts::either(const std::vector<Pins>& alternatives) {
  std::map<Var, std::vector<TermId>> choices;
  for (const Pins& pins : alternatives) {
    for (auto& [var, terms] : by_variable(pins)) {
      choices[var].push_back(combine(Term::Kind::all_of, std::move(terms)));
    }
  }
  Pins result;
  for (auto& [var, terms] : choices) {
    if (terms.size() != alternatives.size()) continue;
    result.push_back({var, combine(Term::Kind::any_of, std::move(terms))});
  }
  return result;
}

bool Facts::flows(Var from, Var to) const {
  const Variable& source = variables_[from];
  return source.constant || (source.family && source.family == variables_[to].family);
}

std::vector<Var> Facts::sources(Var var) const {
  std::vector<Var> found{var};
  boost::unordered_flat_set<Var> seen{var};
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (const TermId id : variables_[found[i]].terms) {
      const Term& term = terms_[id];
      if (term.kind == Term::Kind::column && flows(term.var, found[i]) &&
          seen.insert(term.var).second) {
        found.push_back(term.var);
      }
    }
  }
  return found;
}

std::optional<TermId> Facts::resolve(Var var) {
  std::vector<TermId> parts;
  Pins indirect;
  for (const Var source : sources(var)) {
    ++steps_;
    for (const TermId id : variables_[source].terms) {
      if (!terms_[id].mentions_columns) {
        parts.push_back(id);
      } else if (terms_[id].kind != Term::Kind::column) {
        indirect.push_back({source, id});
      }
    }
  }
  for (const Pin& pin : indirect) {
    if (std::ranges::any_of(parts, [this](TermId part) { return is_listed(part); })) break;
    if (const auto resolved = resolve_term(pin.term, pin.var)) parts.push_back(*resolved);
  }
  if (parts.empty()) return std::nullopt;
  return combine(Term::Kind::all_of, std::move(parts));
}

std::optional<TermId> Facts::resolve_term(TermId id, Var var) {
  if (!terms_[id].mentions_columns) return id;
  const Term::Kind kind = terms_[id].kind;
  if (++steps_ > kMaxSteps || resolving_.size() >= kMaxNesting ||
      std::ranges::find(resolving_, id) != resolving_.end()) {
    return std::nullopt;
  }
  if (kind == Term::Kind::column) {
    return flows(terms_[id].var, var) ? resolve(terms_[id].var) : std::nullopt;
  }
  resolving_.push_back(id);
  std::vector<TermId> parts;
  for (std::size_t i = 0; i < terms_[id].parts.size(); ++i) {
    if (const auto part = resolve_term(terms_[id].parts[i], var)) {
      parts.push_back(*part);
    } else if (kind == Term::Kind::any_of) {
      parts.clear();
      break;
    }
  }
  resolving_.pop_back();
  if (parts.empty()) return std::nullopt;
  return combine(kind, std::move(parts));
}

Group Facts::add_group(std::size_t keyspace) {
  groups_.push_back({next_group(), keyspace});
  return next_group() - 1;
}

Group Facts::root(Group group) const {
  while (groups_[group].parent != group) group = groups_[group].parent;
  return group;
}

std::optional<Group> Facts::group_of(Var var) const {
  const std::optional<Group>& group = variables_[var].group;
  return group ? std::optional(root(*group)) : std::nullopt;
}

bool Facts::share_key(Var a, Var b) const {
  const Variable &one = variables_[a], &other = variables_[b];
  return one.lineage && other.lineage && one.family && one.family == other.family &&
         implies_same_key(one.lineage->origin, other.lineage->origin);
}

void Facts::merge(Group own, Group other, Group first, Group last) {
  if (own >= first && own < last && keyspace(own) == keyspace(other)) groups_[own].parent = other;
}

void Facts::attach(Var var, Var equal, Group first, Group last) {
  const std::optional<Group> own = group_of(var);
  const std::optional<Group> other = group_of(equal);
  if (own && other) merge(*own, *other, first, last);
  if (share_key(var, equal))
    merge(root(variables_[var].lineage->group), root(variables_[equal].lineage->group), first,
          last);
}

// A subquery's output is left alone: a LIMIT, say, may stand between it and its rows.
void Facts::follow_foreign_key(Var var, Var equal) {
  if (!variables_[var].table || !share_key(var, equal)) return;
  const Var key = variables_[var].lineage->key;
  const Var other = variables_[equal].lineage->key;
  if (key == other) return;
  const TermId term = column(other);
  variables_[key].terms.push_back(term);
}

}  // namespace shoal::planner
