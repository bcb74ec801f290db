#include "advisor/report.h"

#include <fmt/format.h>

#include <cmath>

#include "advisor/ranking.h"

namespace shoal::advisor {
namespace {

double rounded(double share) {
  return std::round(share * 1e6) / 1e6;
}

Report whole_or_null(std::optional<double> number) {
  return number ? Report(std::llround(*number)) : Report();
}

Report report_key(const Column& column, const KeyJudgement& key, const Owners& owners) {
  Report reasons = Report::array(), tests = Report::array();
  for (const Finding& finding : key.findings) {
    reasons.push_back(finding.verdict ? finding.reason
                                      : fmt::format("The {} test was skipped: {}.", finding.test,
                                                    finding.reason));
    tests.push_back({{"test", finding.test},
                     {"result", finding.verdict ? name_of(*finding.verdict) : "skipped"},
                     {"reason", finding.reason}});
  }
  Report report{
      {"column", column.name},
      {"type", column.type},
      {"verdict", name_of(key.verdict)},
      {"busiest_shard_share", rounded(key.busiest_share)},
      {"distinct_values", nullptr},
      {"shard_shares", Report::array()},
      {"one_shard_share", key.locality ? Report(rounded(key.locality->one_shard)) : Report()},
      {"reasons", reasons},
      {"tests", tests}};
  if (column.spread) report["distinct_values"] = std::llround(column.spread->distinct);
  if (column.spread && column.is_hashable()) {
    for (const double share : shares_by_shard(*column.spread, owners))
      report["shard_shares"].push_back(rounded(share));
  }
  return report;
}

}  // namespace

Report report_sizing(const Load& load, const Capacity& capacity, const std::vector<Remedy>& fixes) {
  const Sizing sizing = size_cluster(load, capacity);
  Report report{{"verdict", sizing.verdict},
                {"summary", sizing.summary},
                {"shards_needed", sizing.needed},
                {"shards_for_storage", sizing.for_storage},
                {"shards_for_writes", load.writes ? Report(sizing.for_writes) : Report()},
                {"shards_in_a_year", load.growth ? Report(sizing.in_a_year) : Report()},
                {"size_bytes", whole_or_null(load.bytes)},
                {"writes_per_second", load.writes ? Report(rounded(*load.writes)) : Report()},
                {"growth_bytes_per_month", whole_or_null(load.growth)},
                {"shard_size_bytes", std::llround(capacity.bytes)},
                {"shard_writes_per_second", capacity.writes}};
  for (const Remedy& fix : fixes)
    report["cheaper_fixes"].push_back({{"fix", fix.name}, {"advice", fix.advice}});
  return report;
}

Report report_fan_out(std::size_t shards, double slow_share) {
  Report report{{"slow_share", slow_share}};
  for (const std::size_t count : {shards, 2 * shards, 4 * shards}) {
    report["chances"].push_back(
        {{"shards", count}, {"chance", rounded(chance_of_slow_shard(count, slow_share))}});
  }
  return report;
}

Report report_keys(const Table& table, const std::vector<KeyJudgement>& keys,
                   const Owners& owners) {
  Report report = Report::array();
  for (const KeyJudgement& key : keys)
    report.push_back(report_key(table.columns[key.column], key, owners));
  return report;
}

Report report_table(const Table& table, const Place& place, const std::string& reason) {
  return {{"table", table.label},
          {"size_bytes", std::llround(table.bytes)},
          {"rows", std::llround(table.rows)},
          {"action", place.is_sharded()     ? "distribute"
                     : place.is_reference() ? "replicate"
                                            : "leave"},
          {"key", place.is_sharded() ? Report(table.columns[place.key].name) : Report()},
          {"reason", reason}};
}

Report report_constraints(const Database& database, const Layout& layout,
                          const std::vector<Scope>& scopes) {
  Report report = Report::array();
  const auto add = [&](const Table& table, const std::string& name, const char* becomes) {
    report.push_back({{"table", table.label}, {"constraint", name}, {"becomes", becomes}});
  };
  for (std::size_t position = 0; position < layout.size(); ++position) {
    const Table& table = database.tables[position];
    for (const Index* index : global_indexes(table, layout[position]))
      add(table, index->name, is_generated_id(table, *index) ? "global_id" : "global_index");
  }
  for (std::size_t i = 0; i < scopes.size(); ++i) {
    if (scopes[i] == Scope::native) continue;
    const ForeignKey& key = database.foreign_keys[i];
    add(database.tables[key.child], key.name,
        scopes[i] == Scope::tenant ? "tenant_local" : "across_shards");
  }
  return report;
}

Report report_routes(const std::string& source, std::vector<Route> routes) {
  Report report{{"source", source}, {"calls", std::llround(locality_of(routes).calls)}};
  const auto shares = shares_of(routes);
  for (std::size_t i = 0; i < shares.size(); ++i)
    report["shares"][kOutcomeNames.at(i)] = rounded(shares.at(i));
  report["statements"] = Report::array();
  sort_by_rank(routes, [](const Route& route) { return -static_cast<int>(route.outcome); });
  for (const Route& route : routes) {
    report["statements"].push_back(
        {{"route", kOutcomeNames.at(static_cast<std::size_t>(route.outcome))},
         {"calls", std::llround(route.statement->shape.calls)},
         {"statement", route.statement->shape.shown},
         {"reason", route.reason}});
  }
  return report;
}

Report report_growths(const std::vector<Growth>& growths) {
  Report report = Report::array();
  for (const Growth& growth : growths) {
    report.push_back({{"placement", growth.placement},
                      {"shards", growth.shards},
                      {"keys_moved", rounded(growth.keys_moved)},
                      {"rows_moved", rounded(growth.rows_moved)},
                      {"busiest_shard_share", rounded(growth.busiest_share)}});
  }
  return report;
}

}  // namespace shoal::advisor
