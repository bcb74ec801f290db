#include "advisor/survey.h"

#include <fmt/format.h>

#include <map>
#include <thread>

#include "advisor/borrowed_sql.h"
#include "advisor/wording.h"
#include "base/text.h"

namespace shoal::advisor {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Column, name, type, base_type, is_generated, is_deterministic,
                                   is_scalar, is_numbered, is_stamped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Table, oid, schema, name, sql, label, partitions, is_partitioned,
                                   is_clustered, forces_row_security, obstacle, unread, columns,
                                   bytes, pages, rows, inserted, updated, deleted, scans,
                                   scanned_rows, unused_index_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Database, name, version, search_path, is_standby, is_shard,
                                   counted_seconds, tables)

namespace {

constexpr std::string_view kDatabaseQuery =
#include "advisor/sql/database.sql.inc"
    ;
constexpr const char* kPlacedTables =
    "SELECT coalesce(json_agg(relation::oid::int8), '[]') FROM shoal.placed_table";

std::vector<std::size_t> positions_of(const nlohmann::json& names, const Table& table) {
  std::vector<std::size_t> positions;
  for (const nlohmann::json& name : names) {
    const auto found = std::ranges::find(table.columns, name.get<std::string>(), &Column::name);
    positions.push_back(static_cast<std::size_t>(found - table.columns.begin()));
  }
  return positions;
}

Index read_index(const nlohmann::json& row, const Table& table) {
  const auto first = positions_of(row.at("first"), table);
  return {.name = row.at("name"),
          .columns = positions_of(row.at("columns"), table),
          .first = first.empty() ? std::nullopt : std::optional(first.front()),
          .is_unique = row.at("is_unique"),
          .is_primary = row.at("is_primary"),
          .is_simple = row.at("is_simple"),
          .obstacle = row.at("obstacle")};
}

nlohmann::json describe_database(Session& session) {
  const std::string query = spell_out(kDatabaseQuery);
  try {
    return session.json(query, {"true"});
  } catch (const Error& error) {
    if (error.sqlstate() != "55P03") throw;
    return session.json(query, {"false"});
  }
}

}  // namespace

Database survey(Session& session) {
  const nlohmann::json document = describe_database(session);
  auto database = document.get<Database>();
  std::map<Oid, std::size_t> by_oid;
  for (std::size_t position = 0; Table & table : database.tables) {
    for (const auto& row : document.at("tables").at(position).at("indexes"))
      table.indexes.push_back(read_index(row, table));
    database.bytes += table.bytes;
    by_oid[table.oid] = position++;
  }
  for (const auto& row : document.at("foreign_keys")) {
    const auto child = by_oid.find(row.at("child").get<Oid>());
    const auto parent = by_oid.find(row.at("parent").get<Oid>());
    if (child == by_oid.end() || parent == by_oid.end()) continue;
    database.foreign_keys.push_back(
        {row.at("name"), child->second, parent->second,
         positions_of(row.at("columns"), database.tables[child->second]),
         positions_of(row.at("parent_columns"), database.tables[parent->second]),
         row.at("is_valid")});
    // Its values are the parent's, even if it was declared serial.
    for (const std::size_t column : database.foreign_keys.back().columns)
      database.tables[child->second].columns[column].is_numbered = false;
  }
  // Only one shard's part of such a table is here, which says nothing of its keys.
  for (const Oid placed : database.is_shard ? session.json(kPlacedTables) : nlohmann::json()) {
    if (by_oid.contains(placed)) database.tables[by_oid[placed]].obstacle = "it is placed already";
  }
  return database;
}

std::size_t find_table(const Database& database, const std::string& name) {
  const auto spellings = [](const Table& table) {
    const std::string quoted = quote_name(table.name);
    return std::array<std::vector<std::string>, 2>{
        {{table.label, table.sql, table.schema + '.' + table.name, table.schema + '.' + quoted,
          quote_name(table.schema) + '.' + quoted, table.schema == "public" ? quoted : table.sql},
         {table.name, quoted}}};
  };
  for (const std::string& wanted : {name, lowercase(name)}) {
    for (const std::size_t rank : {0U, 1U}) {
      std::vector<std::size_t> found;
      for (std::size_t position = 0; position < database.tables.size(); ++position) {
        if (std::ranges::count(spellings(database.tables[position])[rank], wanted) > 0)
          found.push_back(position);
      }
      if (found.size() == 1) return found.front();
      if (found.empty()) continue;
      throw Error("42P09", printable(fmt::format("there are several tables called {}", name)))
          .hint(printable(fmt::format("Add the schema, as in {}.", database.tables[found[0]].sql)));
    }
  }
  throw Error("42P01", printable(fmt::format("database {} has no table {}", database.name, name)))
      .hint("Name a table, and not a view or a partition. Without --table, all are listed.");
}

void watch_writes(Session& session, std::chrono::seconds time, Database& database) {
  const auto count = [&] {
    std::map<Oid, Table> tables;
    for (Table& table : survey(session).tables) tables[table.oid] = std::move(table);
    return std::pair(tables, metastore::Clock::now());
  };
  auto [first, start] = count();
  std::this_thread::sleep_for(time);
  auto [last, end] = count();
  for (Table& table : database.tables) {
    for (const auto counter : {&Table::inserted, &Table::updated, &Table::deleted})
      table.*counter = std::max(0.0, last[table.oid].*counter - first[table.oid].*counter);
  }
  database.counted_seconds = std::chrono::duration<double>(end - start).count();
}

}  // namespace shoal::advisor
