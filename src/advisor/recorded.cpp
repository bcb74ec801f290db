#include "advisor/recorded.h"

#include <fmt/format.h>

namespace shoal::advisor {

double read_recorded_statements(Session& session, Workload& workload) {
  const std::string schema = session.text(
      "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_stat_statements'");
  if (schema.empty()) throw Error("42704", "this database lacks pg_stat_statements");
  // Older versions of the extension have no column `toplevel`.
  const auto rows = session.json(fmt::format(
      "SELECT json_agg(json_build_array(queryid IS NULL, calls, query)) FROM {}.pg_stat_statements "
      "s "
      "WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND calls > 0 "
      "AND to_json(s) ->> 'toplevel' IS DISTINCT FROM 'false'",
      schema));
  double hidden = 0;
  for (const auto& row : rows) {
    if (row.at(0).get<bool>()) {
      hidden += row.at(1).get<double>();
    } else if (row.at(2).is_string()) {
      workload.add(row.at(2).get<std::string>(), row.at(1));
    }
  }
  return hidden;
}

}  // namespace shoal::advisor
