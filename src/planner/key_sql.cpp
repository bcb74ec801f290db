#include "planner/key_sql.h"

#include <fmt/core.h>

namespace shoal::planner {

std::string_view key_cast(const types::KeyType& key) {
  switch (key.family) {
    case types::KeyFamily::integer:
      return "::pg_catalog.int8";
    case types::KeyFamily::uuid:
      return "::pg_catalog.uuid";
    case types::KeyFamily::date:
      return "::pg_catalog.date";
    case types::KeyFamily::timestamp:
      return "::pg_catalog.timestamp";
    case types::KeyFamily::timestamptz:
      return "::pg_catalog.timestamptz";
    default:
      return "::pg_catalog.text";
  }
}

std::string storing_cast(const types::KeyType& key) {
  if (key.precision >= 0) return fmt::format("{}({})", key_cast(key), key.precision);
  if (key.max_length < 0) return "";
  return fmt::format("::pg_catalog.varchar({})::pg_catalog.text", key.max_length);
}

Wrapping locator_wrapping(const catalog::Relation& table, const placement::Keyspace& keyspace,
                          std::size_t place) {
  const types::KeyType& key = table.key_types[place];
  return {fmt::format("{}shoal.{}((", place == 0 ? "" : " OPERATOR(pg_catalog.||) ",
                      keyspace.is_range() ? "key_locator" : "key_hash"),
          fmt::format("){}{})", key_cast(key), storing_cast(key))};
}

std::string locator_sql(const catalog::Relation& table, const placement::Keyspace& keyspace,
                        std::span<const std::string> values) {
  std::string sql;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Wrapping wrapping = locator_wrapping(table, keyspace, i);
    sql += wrapping.before + values[i] + wrapping.after;
  }
  return sql;
}

}  // namespace shoal::planner
