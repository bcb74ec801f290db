#include "advisor/plan_sql.h"

#include <fmt/format.h>

#include <algorithm>

#include "advisor/wording.h"

namespace shoal::advisor {

std::vector<std::string> prerequisites(const Database& database, const Layout& layout,
                                       const std::vector<Scope>& scopes) {
  std::vector<std::string> found;
  if (std::ranges::any_of(scopes, crosses_shards))
    found.emplace_back(
        "Foreign keys across shards need an administrator who is a superuser, or schema "
        "shoal_superuser.");
  for (std::size_t position = 0; position < layout.size(); ++position) {
    const Table& table = database.tables[position];
    for (std::size_t i = 0; table.forces_row_security && i < scopes.size(); ++i) {
      const ForeignKey& key = database.foreign_keys[i];
      if (scopes[i] == Scope::native || (key.child != position && key.parent != position)) continue;
      found.push_back(fmt::format(
          "Shoal cannot enforce {} while {} forces row security on its owner. Give the table an "
          "owner that the application does not log in as, and use NO FORCE ROW LEVEL SECURITY.",
          key.name, table.label));
      break;
    }
  }
  return found;
}

std::string plan_sql(const Database& database, const Layout& layout,
                     const std::vector<Scope>& scopes) {
  if (std::ranges::none_of(layout, &Place::is_sharded)) return "";
  const auto name = [&](std::size_t table) {
    return printable_literal(database.tables[table].sql);
  };
  std::string sql;
  for (const std::string& needed : prerequisites(database, layout, scopes))
    sql += fmt::format("-- {}\n", printable(needed));
  sql += "BEGIN;\n";
  for (std::size_t i = 0; i < scopes.size(); ++i) {
    if (scopes[i] != Scope::declared_cluster) continue;
    const ForeignKey& key = database.foreign_keys[i];
    std::vector<std::string> columns;
    columns.reserve(key.columns.size());
    for (const std::size_t column : key.columns)
      columns.push_back(printable_literal(database.tables[key.child].columns[column].name));
    sql += fmt::format("SELECT shoal.scope_foreign_key({}, ARRAY[{}], {}, 'cluster');\n",
                       name(key.child), fmt::join(columns, ", "), name(key.parent));
  }
  for (std::size_t table = 0; table < layout.size(); ++table) {
    if (layout[table].is_reference())
      sql += fmt::format("SELECT shoal.replicate({});\n", name(table));
  }
  for (std::size_t table = 0; table < layout.size(); ++table) {
    if (!layout[table].is_sharded()) continue;
    sql += fmt::format("SELECT shoal.distribute({}, {});\n", name(table),
                       printable_literal(database.tables[table].columns[layout[table].key].name));
  }
  return sql + "COMMIT;\n" +
         "SELECT shoal.wait(max(id)) FROM shoal.jobs WHERE kind IN ('distribute', 'replicate');\n";
}

}  // namespace shoal::advisor
