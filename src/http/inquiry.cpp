#include "http/inquiry.h"

#include <fmt/core.h>

namespace shoal::http {
namespace {

constexpr const char* kMapSql =
#include "http/sql/map.sql.inc"
    ;

Json listing(metastore::Connection& router, std::string_view views, std::string_view query) {
  try {
    const Rows rows =
        router.run(fmt::format("SELECT coalesce(json_agg(r), '[]') FROM ({}) AS r", query));
    return {{"rows", Json::parse(rows.at(0).at(0).value())}};
  } catch (Error& error) {
    if (error.sqlstate() != "42501") throw;
    error.set(
        'H', fmt::format("An administrator can allow it: GRANT SELECT ON {} TO this role.", views));
    return {{"error", json_of(error)}};
  }
}

}  // namespace

Json read_overview(metastore::Connection& router) {
  return {
      {"shards", listing(router, "shoal.shards", R"(
         SELECT name, region, is_home, weight, is_draining, load, bytes, growth,
                cause, remedy, remedy_sql
         FROM shoal.shards ORDER BY id)")},
      {"hot_keys", listing(router, "shoal.hot_keys", "SELECT * FROM shoal.hot_keys LIMIT 20")},
      {"statements", listing(router, "shoal.statements",
                             "SELECT * FROM shoal.statements ORDER BY load DESC LIMIT 20")},
      {"jobs", listing(router, "shoal.jobs", R"(
         SELECT id::text, kind, phase, is_paused, total_bytes, copied_bytes, lag_bytes, waves,
                switched_waves, extract(epoch FROM time_left) AS seconds_left, reverts::text, error
         FROM shoal.jobs WHERE kind <> 'saga' OR phase <> 'done'
         ORDER BY phase IN ('done', 'failed', 'reverted'), kind = 'saga', created_at DESC
         LIMIT 30)")},
  };
}

Json read_map(metastore::Connection& router) {
  return listing(router, "shoal.keyspaces, shoal.placements, shoal.assignments, shoal.tables",
                 kMapSql);
}

void control_job(metastore::Connection& router, std::string_view action, const std::string& job) {
  if (action != "pause" && action != "resume" && action != "revert")
    throw Error("22023", "the action must be pause, resume or revert");
  router.execute(fmt::format("SELECT shoal.{}($1::bigint)", action), {job});
}

// After a list of options the grammar allows no other option, and the extended protocol allows no
// second statement. Planning may still call a function that claims to be immutable, so the
// transaction is read-only too.
Json find_route(metastore::Connection& router, const std::string& statement) {
  router.run("BEGIN READ ONLY");
  try {
    const Row plan = router.execute("EXPLAIN (FORMAT JSON) " + statement, {}).first_row;
    const Json plans = Json::parse(plan.at(0).value());
    return plans.empty() || !plans[0].is_object() ? Json() : plans[0].value("Route", Json());
  } catch (Error& error) {
    if (error.sqlstate() == "42601" || error.sqlstate() == "08P01") {
      error.set('H',
                "Give one SELECT, INSERT, UPDATE, DELETE or MERGE, with values in place of "
                "parameters, and without EXPLAIN.");
    }
    throw;
  }
}

}  // namespace shoal::http
