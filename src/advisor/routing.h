#pragma once

#include <array>
#include <set>

#include "advisor/keys.h"
#include "advisor/workload.h"
#include "planner/planner.h"

// Tells from Shoal's own plans how many shards statements need.
namespace shoal::advisor {

enum class Outcome {
  one_shard,
  lookup,      // By a global index.
  few_shards,  // Those of the keys that it names, or that a constraint needs.
  fan_out,
  refused,
};
constexpr std::array kOutcomeNames{"one_shard", "lookup", "few_shards", "fan_out", "refused"};

struct Statement {
  Shape shape;
  std::set<std::size_t> tables;
  std::set<std::size_t> written;
  bool writes = false;
};

struct Route {
  const Statement* statement = nullptr;
  Outcome outcome = Outcome::one_shard;
  std::string reason;
};

// Plans `sql`. The answer does not depend on which shards its values happen to have.
Route route_statement(const std::string& sql, const planner::Context& context);

// By outcome, the share of the calls.
std::array<double, kOutcomeNames.size()> shares_of(const std::vector<Route>& routes);
Locality locality_of(const std::vector<Route>& routes);

}  // namespace shoal::advisor
