#include "advisor/simulator.h"

#include <algorithm>

#include "advisor/borrowed_sql.h"
#include "base/text.h"
#include "catalog/load_schema.h"
#include "planner/statements.h"

namespace shoal::advisor {
namespace {

constexpr std::size_t kMostShapes = 1000;

// The lists of the catalog that any database can give. Rights are left out: the statements have
// run.
constexpr std::array<std::string_view, 11> kSchemaLists{
    "schemas",  "types",   "relations", "columns",   "indexes",  "code",
    "triggers", "reaches", "policies",  "functions", "operators"};

constexpr std::array kHashKeyspaces{"integer", "text", "uuid"};

const sql::Query* query_of(const sql::Statement& statement) {
  return std::visit(
      []<typename Body>(const Body& body) -> const sql::Query* {
        if constexpr (std::is_same_v<Body, sql::Query>) {
          return &body;
        } else if constexpr (requires { static_cast<const sql::Query*>(&body.query); }) {
          return &body.query;
        } else {
          return nullptr;
        }
      },
      statement.body);
}

}  // namespace

Simulator::Simulator(Session& session, const Database& database, Owners owners,
                     const Workload& workload)
    : database_(database),
      owners_(std::move(owners)),
      schema_(session.json(catalog_query(kSchemaLists))),
      builtins_(
          catalog::load_builtins(session.text(spell_out("SELECT shoal.builtin_functions()")))) {
  for (auto& row : schema_.at("schemas")) row.at(2) = nullptr;
  for (const auto& row : schema_.at("columns"))
    column_numbers_[{row.at(0).get<Oid>(), row.at(2).get<std::string>()}] = row.at(1);
  for (std::size_t position = 0; const Table& table : database.tables) {
    for (const Oid partition : table.partitions) tables_by_oid_[partition] = position;
    tables_by_oid_[table.oid] = position++;
  }

  const planner::Context at_home =
      imagine(Layout(database.tables.size()), std::vector<Scope>(database.foreign_keys.size()));
  for (const Shape& shape : workload.shapes()) {
    try {
      auto statement = examine(shape, at_home);
      if (statement && statements_.size() == kMostShapes) {
        rare_calls_ += shape.calls;
      } else if (statement) {
        statements_.push_back(std::move(*statement));
      }
    } catch (const Error& error) {
      if (unparsed_calls_ == 0) parse_error_ = error.what();
      unparsed_calls_ += shape.calls;
    }
  }
}

std::optional<Statement> Simulator::examine(Shape shape, const planner::Context& context) const {
  if (sql::Lexer(shape.sql).next().is("prepare")) {
    const planner::Plan plan = planner::plan_statement(shape.sql, context);
    const auto* prepare = std::get_if<planner::Prepare>(&plan.action);
    if (prepare != nullptr) shape.sql.erase(0, prepare->body_offset);
  }
  const planner::Request request(shape.sql, context);
  const auto parsed = sql::parse(shape.sql, request.names.dialect());
  const sql::Query* query = parsed ? query_of(*parsed) : nullptr;
  if (query == nullptr || parsed->explain != sql::Statement::Explain::no) return std::nullopt;

  const planner::Analysis analysis = planner::analyze(*query, shape.sql, request.names);
  const auto* copy = std::get_if<sql::Copy>(&parsed->body);
  const bool loads = copy != nullptr && copy->is_from;
  Statement statement{.shape = shape, .writes = analysis.footprint.effects.writes || loads};
  for (const planner::TableUse& use : analysis.tables) {
    const auto table = tables_by_oid_.find(use.relation != nullptr ? use.relation->oid : 0);
    if (table == tables_by_oid_.end()) continue;
    statement.tables.insert(table->second);
    if (use.inserted || use.locked || loads) statement.written.insert(table->second);
  }
  if (statement.tables.empty() && !analysis.footprint.runs_user_code) return std::nullopt;
  return statement;
}

std::size_t Simulator::affordable_layouts() const {
  constexpr std::size_t kRows = 1'000'000, kRowsOfAStatement = 20;
  std::size_t rows = kRowsOfAStatement * statements_.size();
  for (const auto& list : schema_) rows += list.size();
  return std::clamp<std::size_t>(kRows / (rows + 1), 10, 200);
}

std::vector<Route> Simulator::route(const Layout& layout, const std::vector<Scope>& scopes,
                                    std::optional<std::size_t> table) const {
  const planner::Context context = imagine(layout, scopes);
  std::vector<Route> routes;
  for (const Statement& statement : statements_) {
    if (table && !statement.tables.contains(*table)) continue;
    routes.push_back(route_statement(statement.shape.sql, context));
    routes.back().statement = &statement;
  }
  return routes;
}

// Adds the lists that metastore/sql/catalog.sql takes from Shoal's own tables and triggers.
planner::Context Simulator::imagine(const Layout& layout, const std::vector<Scope>& scopes) const {
  using nlohmann::json;
  json document = schema_;
  const auto add = [&](const char* list, std::initializer_list<json> row) {
    document[list].push_back(json::array_t(row));
  };
  const auto numbers = [&](Oid oid, const Table& table, const std::vector<std::size_t>& columns) {
    json listed = json::array();
    for (const std::size_t column : columns)
      listed.push_back(column_numbers_.at({oid, table.columns[column].name}));
    return listed;
  };
  for (const auto& [oid, position] : tables_by_oid_) {
    const Table& table = database_.tables[position];
    const Place& place = layout[position];
    if (place.is_reference()) add("placed", {oid, nullptr});
    if (!place.is_sharded()) continue;
    const auto family = *types::family_of(table.columns[place.key].base_type);
    add("placed", {oid, kHashKeyspaces.at(static_cast<std::size_t>(family)),
                   numbers(oid, table, {place.key}), nullptr, nullptr});
    for (const Index* index : global_indexes(table, place)) {
      const bool is_id = is_generated_id(table, *index);
      const json columns = numbers(oid, table, index->columns);
      add("watches", {oid, true, !is_id, columns});
      if (table.is_partitioned) continue;
      add("global_indexes", {oid, document["global_indexes"].size(), is_id ? "id" : "unique",
                             index->is_simple ? columns[0] : json()});
    }
  }
  for (std::size_t i = 0; i < scopes.size(); ++i) {
    if (scopes[i] == Scope::native) continue;
    const ForeignKey& key = database_.foreign_keys[i];
    const Table &child = database_.tables[key.child], &parent = database_.tables[key.parent];
    const json columns = numbers(child.oid, child, key.columns);
    const json parent_columns = numbers(parent.oid, parent, key.parent_columns);
    const bool crosses = scopes[i] != Scope::tenant;
    add("foreign_keys", {child.oid, key.name, columns, parent.oid, parent_columns, crosses,
                         !crosses && key.is_valid, nullptr, key.name});
    if (!crosses) continue;
    add("watches", {child.oid, true, false, columns});
    add("watches", {parent.oid, false, true, parent_columns});
  }

  catalog::Catalog cluster{.database = database_.name, .encoding = "UTF8", .builtins = builtins_};
  for (ShardId id = 0, last = std::ranges::max(owners_); id <= last; ++id)
    cluster.shards.push_back({.id = id});
  for (const char* name : kHashKeyspaces)
    cluster.keyspaces.push_back({name, owners_, cluster.all_shards()});
  // Plans across shards call these.
  for (const char* name : {"page_end", "as_summand", "require_unchanged"})
    cluster.functions[name] = {};

  planner::Context context{catalog::load_schema(std::move(document), std::move(cluster))};
  // A role or a session may have had a longer path.
  context.search_path = database_.search_path;
  for (std::set<std::string> seen; const Table& table : database_.tables) {
    if (seen.insert(table.schema).second) context.search_path += ", " + quote_name(table.schema);
  }
  return context;
}

}  // namespace shoal::advisor
