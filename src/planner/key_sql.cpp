#include "planner/key_sql.h"

#include <fmt/core.h>

namespace shoal::planner {
namespace {

Wrapping call_wrapping(std::string_view function, const types::KeyType& key) {
  return {fmt::format("{}((", function), fmt::format("){}{})", key_cast(key), storing_cast(key))};
}

std::string array_of_salts(const placement::Salts& salts, std::uint64_t placement::Salt::* field) {
  std::string list;
  for (const placement::Salt& salt : salts)
    list += fmt::format("{}{}", list.empty() ? "" : ",", static_cast<std::int64_t>(salt.*field));
  return "'{" + list + "}'";
}

Wrapping salted_wrapping(const catalog::Relation& table, std::size_t place) {
  const auto [before, after] = hash_wrapping(table.key_types[place]);
  if (place == 0) return {"shoal.salted_hash(" + before, after + ", "};
  return {before,
          fmt::format("{}, {}, {}, {})", after, array_of_salts(table.salts, &placement::Salt::hash),
                      array_of_salts(table.salts, &placement::Salt::first_point),
                      array_of_salts(table.salts, &placement::Salt::ways))};
}

}  // namespace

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

Wrapping hash_wrapping(const types::KeyType& key) {
  return call_wrapping("shoal.key_hash", key);
}

Wrapping locator_wrapping(const catalog::Relation& table, const placement::Keyspace& keyspace,
                          std::size_t place) {
  if (!table.salts.empty()) return salted_wrapping(table, place);
  const types::KeyType& key = table.key_types[place];
  if (!keyspace.is_range()) return hash_wrapping(key);
  return call_wrapping(
      place == 0 ? "shoal.key_locator" : " OPERATOR(pg_catalog.||) shoal.key_locator", key);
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
