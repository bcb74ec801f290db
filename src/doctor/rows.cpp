#include <fmt/format.h>

#include <thread>

#include "base/text.h"
#include "doctor/patient.h"

namespace shoal::doctor {
namespace {

// Each table that may hold a row of another shard, with its key. A home table has none.
constexpr const char* kSuspects = R"(
    SELECT * FROM (
      SELECT relation, key_name FROM shoal.sharded_table
      UNION ALL
      SELECT relation, NULL FROM shoal.shell WHERE shoal.this_shard() <> 0) AS suspect
    WHERE relation IN (SELECT relation FROM shoal.user_relation WHERE kind = 'r')
      AND relation NOT IN (SELECT objid FROM pg_depend
                           WHERE classid = 'pg_class'::regclass AND deptype = 'e')
    ORDER BY relation::text)";

// While a job changes where a table lives, it has rows where they do not belong yet, or any more.
bool is_settled(metastore::Connection& home, const std::string& table) {
  return !home.holds(R"(
      SELECT true FROM shoal.open_relocation WHERE to_regclass($1) = ANY (shoal.tree_of(relation)))",
                     {table});
}

// Aggregates a table's rows into two texts, so that its owner's code gains no rights.
Row read_rows(metastore::Connection& server, const std::string& table, std::string_view aggregates,
              std::string_view condition) {
  const std::string query =
      fmt::format("SELECT {} FROM ONLY {} AS new WHERE {}", aggregates, table, condition);
  const std::string reading =
      server.value("SELECT shoal.reading($1, 'a text, b text', $2)", {table, query});
  return server.execute(reading, {}).first_row;
}

void note_strays(metastore::Connection& home, Patient& shard, const std::string& table,
                 const std::optional<std::string>& key) {
  const std::string condition =
      key ? shard.connection.value("SELECT shoal.stray_sql($1)", {table}) : "true";
  if (condition.empty()) return;
  const std::string example =
      key ? fmt::format("min(concat(new.{}))", quote_name(*key)) : "''::text";
  const Row found = read_rows(shard.connection, table, "count(*)::text, " + example, condition);
  if (found[0] == "0" || !is_settled(home, table)) return;
  const std::string problem =
      fmt::format("{} has {} misplaced row{}", table, *found[0], found[0] == "1" ? "" : "s");
  if (key) {
    shard.note(true, "rows",
               fmt::format("{}, such as with key {}", problem, quote_literal(*found[1])),
               "Copy them out and delete them on this shard, and insert them through a router. "
               "shoal.shard_for names each key's shard.");
  } else {
    shard.note(true, "rows", problem + ", as it lives on the home shard",
               "Connect to this shard, run SET shoal.broadcast = on, copy the rows out and delete "
               "them, and insert them through a router.");
  }
}

Row fingerprint(metastore::Connection& server, const std::string& table) {
  server.run(R"(SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET TimeZone = UTC;
                SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C')");
  return read_rows(server, table, "count(*)::text, sum(hashtextextended(concat(new.*), 0))::text",
                   "true");
}

// A difference counts only if it stands still, as a commit reaches one shard first.
void compare_copy(metastore::Connection& home, Patient& shard, const std::string& table) {
  constexpr int kTries = 3;
  std::pair<Row, Row> before;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const std::pair now{fingerprint(home, table), fingerprint(shard.connection, table)};
    if (now.first == now.second || !is_settled(home, table)) return;
    if (std::exchange(before, now) == now) {
      return shard.note(
          true, "rows",
          fmt::format("the copy of reference table {} differs from the home shard's", table),
          fmt::format(
              "Make it afresh: shoal table undistribute {0}, and then shoal table replicate {0}.",
              table));
    }
    std::this_thread::sleep_for(kSettlingTime);
  }
  shard.note(false, "rows", table + " changed too often to be compared",
             "Run this again when it is quiet.");
}

}  // namespace

void find_misplaced_rows(metastore::Connection& home, Patient& shard) {
  shard.connection.run("SET shoal.broadcast = on");
  for (const Row& table : shard.connection.query(kSuspects)) {
    if (!is_settled(home, *table[0])) continue;
    // The map and the rows must be of one moment, as a job may be switching keys.
    shard.connection.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    shard.attempt("rows", [&] { note_strays(home, shard, *table[0], table[1]); });
    shard.connection.run("ROLLBACK");
  }
}

void compare_reference_tables(metastore::Connection& home, Patient& shard) {
  for (const Row& table :
       home.query("SELECT relation::text FROM shoal.reference_table ORDER BY 1")) {
    if (is_settled(home, *table[0]))
      shard.attempt("rows", [&] { compare_copy(home, shard, *table[0]); });
  }
}

}  // namespace shoal::doctor
