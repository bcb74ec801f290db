#include "advisor/routing.h"

#include <fmt/format.h>

#include "gather/code.h"
#include "planner/insert_route.h"
#include "planner/lookup.h"
#include "planner/route.h"

namespace shoal::advisor {
namespace {

using planner::Constant;
using planner::Term;

enum class Keys { one, several, any };

Keys count_keys(const std::vector<Term>& terms, planner::TermId id) {
  const Term& term = terms[id];
  std::vector<Keys> parts;
  parts.reserve(term.parts.size());
  for (const planner::TermId part : term.parts) parts.push_back(count_keys(terms, part));
  switch (term.kind) {
    case Term::Kind::values:
      if (std::ranges::count(term.values, Constant::Source::opaque, &Constant::source) > 0)
        return Keys::any;
      return term.values.size() > 1 || std::ranges::any_of(term.values, &Constant::is_array)
                 ? Keys::several
                 : Keys::one;
    case Term::Kind::all_of:
      return parts.empty() ? Keys::any : std::ranges::min(parts);
    case Term::Kind::any_of:
      if (parts.size() != 1) parts.push_back(Keys::several);
      return std::ranges::max(parts);
    default:
      return Keys::any;
  }
}

// Parameters for the keys of different tables are taken to be equal, as they usually are.
Route route_by_keys(const planner::Reach& reach) {
  const planner::KeyRoute* route = planner::key_route_of(*reach.route);
  if (route == nullptr) return {};
  Route found;
  std::set<std::string> literals;
  std::set<std::size_t> keyspaces;
  const auto& terms = route->parts().terms;
  for (const planner::KeyedTable& table : route->parts().tables) {
    const catalog::Relation& relation = *table.relation;
    const Keys keys = table.keys[0] ? count_keys(terms, *table.keys[0]) : Keys::any;
    if (keys == Keys::any) {
      return {nullptr, Outcome::fan_out,
              fmt::format("It gives no {} for {}.", relation.columns[relation.key[0]].name,
                          relation.name)};
    }
    for (const Constant& value : terms[*table.keys[0]].values) {
      if (value.source == Constant::Source::literal) literals.insert(value.text);
    }
    keyspaces.insert(relation.keyspace);
    if (keys == Keys::several || literals.size() > 1 || keyspaces.size() > 1)
      found = {nullptr, Outcome::few_shards, "It names several keys."};
  }
  if (found.outcome == Outcome::one_shard && route->parts().includes_home)
    return {nullptr, Outcome::few_shards, "It needs the home shard too."};
  return found;
}

Route route_insert(const planner::Insert& insert) {
  const auto& keys = dynamic_cast<const planner::SplitInsert&>(*insert.route).parts().keys;
  const bool has_one_key = keys.size() == 1 || std::ranges::all_of(keys, [&](const auto& key) {
                             return key && key->source == keys[0]->source &&
                                    key->text == keys[0]->text &&
                                    key->parameter == keys[0]->parameter;
                           });
  return has_one_key ? Route{}
                     : Route{nullptr, Outcome::few_shards, "Its rows may have several keys."};
}

Route route_plan(const planner::Plan& plan, const std::string& sql,
                 const planner::Context& context) {
  if (const auto* insert = std::get_if<planner::Insert>(&plan.action)) return route_insert(*insert);
  if (const auto* copy = std::get_if<planner::CopyOut>(&plan.action)) return route_by_keys(*copy);
  if (const auto* cursor = std::get_if<planner::DeclareCursor>(&plan.action))
    return route_by_keys(*cursor);
  if (const auto* copy = std::get_if<planner::CopyIn>(&plan.action); copy && copy->keyspace)
    return {nullptr, Outcome::few_shards, "Its rows may have several keys."};
  const auto* routed = std::get_if<planner::Routed>(&plan.action);
  if (routed == nullptr) return {};
  Route found = route_by_keys(*routed);
  if (found.outcome == Outcome::one_shard) return found;
  if (const auto& lookup = routed->lookup) {
    return {
        nullptr, Outcome::lookup,
        fmt::format("It finds its row by {}.", lookup->table->columns[*lookup->index.column].name)};
  }
  if (!routed->obstacle.empty()) {
    gather::check_code(gather::plan(sql, context, gather::Effort::everything), plan.effects,
                       *context.catalog);
  }
  return found;
}

}  // namespace

Route route_statement(const std::string& sql, const planner::Context& context) {
  try {
    const planner::Plan plan = planner::plan_statement(sql, context);
    Route found = route_plan(plan, sql, context);
    if (plan.effects.writes_reference)
      return {nullptr, Outcome::fan_out, "It writes every copy of a reference table."};
    if (found.outcome == Outcome::one_shard && plan.effects.sends_errands)
      return {nullptr, Outcome::few_shards, "Another shard may have to check a constraint."};
    return found;
  } catch (const Error& error) {
    return {nullptr, Outcome::refused, fmt::format("Shoal {}. {}", error.what(), error.get('H'))};
  }
}

std::array<double, kOutcomeNames.size()> shares_of(const std::vector<Route>& routes) {
  std::array<double, kOutcomeNames.size()> shares{};
  double calls = 0;
  for (const Route& route : routes) {
    shares.at(static_cast<std::size_t>(route.outcome)) += route.statement->shape.calls;
    calls += route.statement->shape.calls;
  }
  for (double& share : shares) share /= std::max(calls, 1.0);
  return shares;
}

Locality locality_of(const std::vector<Route>& routes) {
  const auto [one_shard, lookup, few_shards, fan_out, refused] = shares_of(routes);
  Locality locality{0, one_shard, lookup + few_shards, refused};
  for (const Route& route : routes) locality.calls += route.statement->shape.calls;
  return locality;
}

}  // namespace shoal::advisor
