#include <fmt/format.h>

#include "doctor/patient.h"

namespace shoal::doctor {
namespace {

constexpr const char* kSettings =
#include "doctor/sql/settings.sql.inc"
    ;
constexpr const char* kFiles =
#include "doctor/sql/files.sql.inc"
    ;
constexpr const char* kDurability =
#include "doctor/sql/durability.sql.inc"
    ;
constexpr const char* kReplication =
#include "doctor/sql/replication.sql.inc"
    ;
constexpr double kMostClockSkewSeconds = 1;

}  // namespace

void check_settings(Patient& server, bool has_siblings) {
  server.ask("settings", kSettings);
  std::string synchronous_commit;
  server.attempt("settings", [&] {
    // Managed services let nobody read the files.
    if (!server.connection.holds(
            "SELECT has_table_privilege('pg_file_settings', 'SELECT') AND "
            "has_function_privilege('pg_show_all_file_settings()', 'EXECUTE')"))
      return;
    synchronous_commit = server.connection.value(
        "SELECT setting FROM pg_file_settings WHERE lower(name) = 'synchronous_commit' "
        "ORDER BY seqno DESC");
    server.ask("settings", kFiles);
  });
  server.ask("settings", kDurability, {synchronous_commit});
  server.ask("replication", kReplication, {has_siblings ? "t" : "f"});
}

void compare_clocks(metastore::Connection& home, Patient& shard) {
  const auto time_on = [](metastore::Connection& server) {
    return std::stod(server.value("SELECT extract(epoch FROM clock_timestamp())"));
  };
  const double before = time_on(home);
  const double here = time_on(shard.connection);
  const double skew = std::max(before - here, here - time_on(home));
  if (skew <= kMostClockSkewSeconds) return;
  shard.note(false, "clock", fmt::format("its clock is {:.1f} s from the home shard's", skew),
             "Keep the servers' clocks in step, as now() may come from any of them.");
}

}  // namespace shoal::doctor
