#include "catalog/load_code.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace shoal::catalog {
namespace {

void load_route(const nlohmann::json& route, const Catalog& catalog, Routine& routine) {
  const auto keyspace =
      std::ranges::find(catalog.keyspaces, route[1].get<std::string>(), &placement::Keyspace::name);
  routine.key_parameter = route[0];
  Relation table{.distribution = Distribution::sharded,
                 .columns = {{.name = routine.parameters.at(route[0]).name, .type = route[2]}},
                 .keyspace = static_cast<std::size_t>(keyspace - catalog.keyspaces.begin()),
                 .key = {0}};
  table.key_types = {types::key_type_of(route[2])};
  routine.key_table = std::make_shared<Relation>(std::move(table));
}

}  // namespace

Routine load_routine(const nlohmann::json& row, const nlohmann::json& code,
                     const Catalog& catalog) {
  Routine routine{.schema = row[0], .defaults = row[3]};
  if (row[1] == "sql") routine.language = Routine::Language::sql;
  if (row[1] == "plpgsql") routine.language = Routine::Language::plpgsql;
  for (const nlohmann::json& text : code) routine.code.push_back(text);
  const bool is_procedure = row[2];
  for (const nlohmann::json& parameter : row[4]) {
    const std::string mode = parameter[1];
    const bool input = mode != "o" && mode != "t";
    routine.variadic |= mode == "v";
    routine.parameters.push_back({.name = parameter[0],
                                  .passed = input || is_procedure,
                                  .input = input,
                                  .output = !input || mode == "b"});
  }
  if (!row[5].is_null()) load_route(row[5], catalog, routine);
  return routine;
}

Trigger load_trigger(const nlohmann::json& row) {
  const unsigned type = row[4];
  return {.call = row[1],
          .schema = row[2],
          .function = row[3],
          .events = type & kAnyWrite,
          .for_each_row = (type & 1U) != 0,
          .transition_tables = row[5],
          .declared_on = row[6]};
}

Policy load_policy(const nlohmann::json& row) {
  return {.sql = row[1], .events = row[2], .roles = row[3], .exempt_owner = row[4]};
}

}  // namespace shoal::catalog
