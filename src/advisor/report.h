#pragma once

#include "advisor/advice.h"
#include "advisor/layout.h"
#include "advisor/placements.h"
#include "advisor/routing.h"

// The parts of the JSON report, from which the other outputs are made.
namespace shoal::advisor {

Report report_sizing(const Load& load, const Capacity& capacity, const std::vector<Remedy>& fixes);
Report report_fan_out(std::size_t shards, double slow_share);
Report report_keys(const Table& table, const std::vector<KeyJudgement>& keys, const Owners& owners);
Report report_table(const Table& table, const Place& place, const std::string& reason);
Report report_constraints(const Database& database, const Layout& layout,
                          const std::vector<Scope>& scopes);
Report report_routes(const std::string& source, std::vector<Route> routes);
Report report_growths(const std::vector<Growth>& growths);

}  // namespace shoal::advisor
