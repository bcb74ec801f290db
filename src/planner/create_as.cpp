// Statements that fill a relation from a query: CREATE TABLE AS, SELECT INTO and materialized
// views.

#include <algorithm>

#include "base/text.h"
#include "planner/definition.h"
#include "planner/refusal.h"

namespace shoal::planner {
namespace {

using sql::Token;

// SELECT INTO has no WITH NO DATA, so it becomes CREATE TABLE AS.
CreateAs split_select_into(const sql::CreateAs& create, const Request& request) {
  const auto name_begin = static_cast<std::size_t>(create.name.location);
  std::size_t into = 0;
  sql::Lexer lexer = request.lexer();
  Token token = lexer.next();
  for (; token.begin < name_begin; token = lexer.next()) {
    if (token.is("into")) into = token.begin;
  }
  while (lexer.next().is('.')) token = lexer.next();
  const std::string persistence = create.unlogged ? "UNLOGGED " : create.temporary ? "TEMP " : "";
  return {"CREATE " + persistence + "TABLE " + request.text_of({name_begin, token.end()}) + " AS ",
          request.text_of({0, into}) + request.text_of({token.end(), request.end()})};
}

// Where the query ends: before WITH [NO] DATA, if that is there.
std::size_t end_of_query(const sql::CreateAs& create, const Request& request) {
  const std::size_t end = request.end();
  sql::Lexer lexer = request.lexer();
  std::size_t before_with = end;
  Token previous;
  Token token = lexer.next();
  for (; token.end() < end; previous = std::exchange(token, lexer.next())) {
    if (token.is("with")) before_with = previous.end();
  }
  return create.no_data || (previous.is("with") && token.is("data")) ? before_with : end;
}

CreateAs split(const sql::CreateAs& create, const Request& request) {
  if (create.select_into) return split_select_into(create, request);
  sql::Lexer lexer = request.lexer();
  Token token = lexer.next();
  for (Token previous; token.kind != sql::TokenKind::end && (!token.is("as") || previous.is('.'));
       previous = std::exchange(token, lexer.next())) {
    if (token.is('(')) sql::read_list(lexer);
  }
  return {request.text_of({0, token.end()}),
          request.text_of({token.end(), end_of_query(create, request)})};
}

// The user's query, if `stored` is of the form that shoal.gathering_query makes.
std::optional<std::string_view> definition_in(std::string_view stored) {
  sql::Lexer lexer(stored);
  if (!lexer.next().is("with") || !lexer.next().is("shoal_definition") || !lexer.next().is("as")) {
    return std::nullopt;
  }
  const std::size_t begin = lexer.next().end();
  return stored.substr(begin, sql::read_list(lexer).begin - begin);
}

bool has_writing_cte(const sql::Query& query) {
  return std::ranges::any_of(query.with, [](const sql::Cte& cte) { return cte.query->writes(); });
}

// Whether home cannot simply run the statement, and the other shards run it WITH NO DATA.
bool needs_router(const sql::CreateAs& create, const CreateAs& parts, const Footprint& footprint,
                  const Names& names) {
  const bool uses_sharded = footprint.effects.uses_sharded;
  // A dump has the stored query. With one shard, a view is made ready for the next.
  if (create.materialized) return uses_sharded && !definition_in(parts.query);
  return names.has_several_shards() &&
         ((uses_sharded && parts.with_data) || (footprint.uses_temporary && !parts.temporary));
}

std::string quoted_name(std::string_view schema, std::string_view name, const Names& names) {
  const std::string qualifier = schema.empty() ? "" : quote_name(names.client_text(schema)) + ".";
  return qualifier + quote_name(names.client_text(name));
}

void refuse_geo_rows(std::string_view query, const catalog::Catalog& catalog) {
  if (!catalog::effects_of_code(query, catalog).uses_geo) return;
  throw unsupported("cannot store on the home shard what is read from a geo keyspace",
                    "Use a view, or fill a table of that keyspace with INSERT ... SELECT.");
}

}  // namespace

Plan plan_create_as(const sql::CreateAs& create, const Request& request) {
  const Names& names = request.names;
  const std::string schema = names.creation_schema(create.name);
  protect_own_schema(schema);
  CreateAs parts = split(create, request);
  parts.temporary = schema == "pg_temp";
  parts.materialized = create.materialized;
  parts.with_data = !create.no_data;

  Footprint footprint;
  if (create.query) {
    footprint = analyze(*create.query, request.text, names).footprint;
  } else if (!parts.temporary || has_sharded_tables(names.catalog())) {
    footprint.refuse(
        unsupported("cannot create a table from a prepared statement", "Give the query itself."));
  }
  if (parts.with_data) refuse_geo_rows(parts.query, names.catalog());
  Plan plan = plan_of(footprint, request);
  if (!create.query || !needs_router(create, parts, footprint, names)) {
    if (parts.temporary) return temporary(std::move(plan));
    Broadcast action{.needs_fresh_catalog = true};
    if (parts.with_data) action.shard_sql = parts.head + parts.query + " WITH NO DATA";
    return broadcast(std::move(action), std::move(plan));
  }

  if (has_writing_cte(*create.query) && !create.materialized) {
    throw unsupported(
        "cannot create a table from a query that writes and uses sharded or temporary tables",
        "Create the table first, then fill it with INSERT ... SELECT.");
  }
  parts.name = quoted_name(create.name.schema.empty() ? schema : names.spelling(schema),
                           names.spelling(create.name.name), names);
  plan = parts.temporary ? temporary(std::move(plan)) : on_home(std::move(plan));
  plan.action = std::move(parts);
  return plan;
}

Plan plan_refresh(const sql::Definition& refresh, const Request& request) {
  const Names& names = request.names;
  const sql::Name& name = refresh.relations[0];
  const catalog::Relation* view = names.find(name).relation;
  if (view == nullptr || view->kind != catalog::RelationKind::materialized_view ||
      refresh.no_data) {
    return on_home();
  }
  refuse_geo_rows(view->view_sql, names.catalog());
  const std::optional<std::string_view> definition = definition_in(view->view_sql);
  if (!definition) {
    Footprint footprint;
    footprint.add_code("the query of " + quoted(name.name), view->on_write, names);
    return on_home(plan_of(footprint, request));
  }
  if (!names.dialect().standard_strings && definition->find('\\') != std::string_view::npos) {
    throw unsupported("cannot run the query of " + quoted(name.name) + " across shards",
                      "Turn standard_conforming_strings on.");
  }
  Plan plan = on_home();
  plan.action = Refresh{view->oid, quoted_name(names.spelling(name.schema), view->name, names),
                        names.client_text(*definition)};
  return plan;
}

}  // namespace shoal::planner
