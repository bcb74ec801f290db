#include "planner/definition.h"

#include <algorithm>
#include <set>

#include "auth/scram.h"
#include "base/text.h"
#include "planner/foreign_keys.h"
#include "planner/refusal.h"
#include "sql/tokens.h"

namespace shoal::planner {
namespace {

using catalog::Distribution;
using sql::Token;
using sql::TokenKind;

// Which of a definition's targets are temporary.
struct Targets {
  bool temporary = false;
  bool permanent = false;
};

Targets classify(const sql::Definition& definition, const Names& names) {
  const bool alters = definition.kind == sql::Definition::Kind::other ||
                      definition.kind == sql::Definition::Kind::truncate;
  Targets targets;
  const auto note = [&](std::string_view schema, bool known) {
    if (alters) protect_own_schema(schema);
    targets.temporary |= schema == "pg_temp";
    targets.permanent |= schema != "pg_temp" && known;
  };
  for (const sql::Name& name : definition.created) note(names.creation_schema(name), true);
  for (const sql::Name& name : definition.objects) note(name.schema, true);
  for (const sql::Name& name : definition.relations) {
    const Resolved found = names.find(name);
    const bool known = found.relation != nullptr;
    note(found.temporary ? "pg_temp" : known ? found.relation->schema : name.schema, known);
  }
  return targets;
}

bool calls_functions(const sql::Query& fills) {
  return std::ranges::any_of(
      fills.outputs, [](const sql::Target& fill) { return !to_constant(fill.value, true); });
}

void check_fills(const catalog::Relation& table, const catalog::Effects& fills) {
  if (fills.runs_at_home()) {
    throw unsupported("cannot fill the rows of sharded table " + quoted(table.name) +
                          " with values that only the home shard can compute",
                      "Add the column without a default, then set its default.");
  }
}

// The shards resolve the names, as the catalog may lack the transaction's own tables.
std::string relations_sql(const std::vector<sql::Name>& relations, const Names& names) {
  std::string items;
  for (const sql::Name& name : relations)
    items += (items.empty() ? "" : ", ") + relation_sql(name, names);
  return "ARRAY[" + items + "]::pg_catalog.regclass[]";
}

Broadcast plan_change(const sql::Definition& definition, const Request& request) {
  const Names& names = request.names;
  const Resolved table =
      definition.relations.empty() ? Resolved{} : names.find(definition.relations[0]);
  Broadcast action{.changes_catalog = definition.kind != sql::Definition::Kind::lock &&
                                      definition.kind != sql::Definition::Kind::maintenance,
                   .transactional = definition.transactional,
                   .needs_fresh_catalog =
                       !definition.foreign_keys.empty() || !definition.replaced_columns.empty() ||
                       !definition.validated.empty() || calls_functions(definition.fills)};
  if (definition.reshaped) action.reshaped_sql = relations_sql(*definition.reshaped, names);
  action.recomputes_rows =
      !definition.replaced_columns.empty() && !definition.fills.outputs.empty();
  const Plan fills = plan_of(analyze(definition.fills, request.text, names).footprint, request);
  if (fills.effects.calls_routed && names.has_several_shards()) {
    throw unsupported("cannot fill a column with a function that uses sharded tables",
                      "Add the column first, and then fill it with UPDATE.");
  }
  if (table.is(Distribution::sharded)) {
    if (names.has_several_shards()) check_fills(*table.relation, fills.effects);
    action.checks_rows = definition.adds_unique || !definition.replaced_columns.empty();
    if (action.checks_rows) action.checked_table = table.relation->oid;
  }
  // The conditions of Shoal's triggers name columns, and so would stop them from changing.
  // Installing the map brings the triggers back, and checks the new types and the rows.
  if (table.relation != nullptr && !definition.replaced_columns.empty() &&
      (table.is(Distribution::sharded) || table.relation->watch.any())) {
    action.preparation_sql =
        call_on_table("drop_column_guards", *table.relation, {definition.replaced_columns}, names);
  }
  if (action.changes_catalog && !action.transactional && !definition.relations.empty()) {
    action.preparation_sql = "SELECT shoal.check_concurrent_change(" +
                             relations_sql(definition.relations, names) +
                             (definition.adds_unique ? ", true)" : ", false)");
  }
  plan_foreign_keys(definition, table, request, action);
  // The other shards' idle copies may stand outside the new bounds.
  if (definition.bounds_sequence)
    action.shard_sql = std::string(request.text.substr(0, request.end())) + " RESTART";
  return action;
}

// The router does not know what code a temporary object holds when it is used.
void check_temporary_code(const sql::Definition& definition, const Footprint& view,
                          const Request& request) {
  const Names& names = request.names;
  bool uses_sharded = view.effects.uses_sharded;
  uses_sharded |= catalog::calls_sharded_function(request.text, names.catalog());
  if (const sql::Option* body = sql::find_option(definition.options, "as")) {
    for (const std::string& code : body->list) {
      const catalog::Effects effects =
          catalog::effects_of_code(names.catalog_text(code), names.catalog());
      uses_sharded |= effects.uses_sharded || effects.writes_reference;
    }
  }
  if (uses_sharded && names.has_several_shards()) {
    throw unsupported("cannot give a temporary object code that uses distributed tables",
                      "Create it in an ordinary schema.");
  }
}

bool is_md5_hash(std::string_view password) {
  return password.size() == 35 && password.starts_with("md5") &&
         password.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos;
}

// Each server would draw its own salt, and a client's proof is good for one salt only.
std::string verifier_for(const std::string& password, const Request& request) {
  if (password.empty() || password.starts_with("SCRAM-SHA-256$")) return password;
  if (is_md5_hash(password)) {
    throw unsupported("cannot use an MD5 password",
                      "Give the password itself, or a SCRAM verifier.");
  }
  const types::Encodings& encodings = request.names.encodings();
  const auto stored = types::to_server_encoding(password, encodings);
  if (!stored ||
      (!types::is_plain_ascii(password) && !has_exact_strings(request.text, request.names))) {
    throw unsupported("cannot hash a non-ASCII password in client encoding " + encodings.client,
                      "Set client_encoding to " + encodings.server + ", or give a SCRAM verifier.");
  }
  return auth::make_verifier(*stored);
}

std::string role_name_sql(const sql::Definition& role, const Request& request) {
  const Names& names = request.names;
  if (!role.objects.empty())
    return names.client_text(quote_literal(names.spelling(role.objects[0].name)));
  return sql::Tokens(request.lexer())[2].is("session_user") ? "SESSION_USER" : "CURRENT_USER";
}

Broadcast plan_role(const sql::Definition& role, const Request& request) {
  if (std::ranges::count(role.options, "password", &sql::Option::name) > 1)
    throw Error("42601", "conflicting or redundant options");
  const sql::Option* option = sql::find_option(role.options, "password");
  if (option == nullptr) return {};
  const std::string password = option->value.value_or("");
  const std::string verifier = verifier_for(password, request);
  Broadcast action{.password_sql = role_name_sql(role, request) + ", " + quote_literal(verifier)};
  if (verifier == password) return action;

  sql::Lexer lexer = request.lexer(static_cast<std::size_t>(option->location));
  Token literal = lexer.next();
  while (literal.kind == TokenKind::word) literal = lexer.next();
  const std::size_t end = lexer.next().is("uescape") ? lexer.next().end() : literal.end();
  action.home_sql = action.shard_sql = sql::Splice(request.text)
                                           .copy({0, literal.begin})
                                           .add(quote_literal(verifier))
                                           .copy_from(end)
                                           .take_text();
  return action;
}

// Every shard would fire it.
void require_no_truncate_trigger(const catalog::Relation& table) {
  if (table.distribution != Distribution::sharded && !table.on_write.uses_sharded) return;
  for (const catalog::Trigger& trigger : table.code.triggers) {
    if ((trigger.events & catalog::kTruncate) == 0) continue;
    throw unsupported("cannot fire a TRUNCATE trigger of " + quoted(table.name) + " across shards",
                      "Disable the trigger, or use DELETE.");
  }
}

Plan plan_truncate(const sql::Definition& truncate, const Request& request) {
  Plan plan = broadcast({.changes_catalog = truncate.restarts_sequences});
  std::string tables;
  const auto judge = [&](const catalog::Relation& table) {
    tables += (tables.empty() ? "" : ",") + std::to_string(table.oid);
    plan.effects.writes_reference |= table.distribution == Distribution::reference;
    if (request.names.has_several_shards()) require_no_truncate_trigger(table);
  };
  std::set<Oid> reached;
  for (const sql::Name& name : truncate.relations) {
    const catalog::Relation* table = request.names.find(name).relation;
    if (table == nullptr) continue;
    judge(*table);
    for (const catalog::Reach& reach : table->code.reaches) {
      if (reach.cause == catalog::kTruncate) reached.insert(reach.table);
    }
  }
  for (const auto& [schema_name, schema] : request.names.catalog().schemas) {
    for (const auto& [name, table] : schema.relations) {
      if (reached.contains(table.oid)) judge(table);
    }
  }
  // Home's OIDs will do, as no spare row can make it fail.
  std::get<Broadcast>(plan.action).reshaped_sql = "'{" + tables + "}'";
  return plan;
}

}  // namespace

Plan on_home(Plan plan) {
  plan.action = Routed{{home_route()}};
  plan.effects.writes = plan.effects.unshareable = plan.effects.needs_home = true;
  return plan;
}

Plan temporary(Plan plan) {
  plan.effects.holds_state = true;
  return on_home(std::move(plan));
}

Plan broadcast(Broadcast action, Plan plan) {
  plan.effects.writes = plan.effects.unshareable = true;
  plan.effects.changes_schema = action.changes_catalog;
  plan.action = std::move(action);
  return plan;
}

std::string relation_sql(const sql::Name& relation, const Names& names) {
  std::string name = quote_name(names.spelling(relation.name));
  if (!relation.schema.empty()) name = quote_name(names.spelling(relation.schema)) + "." + name;
  return names.client_text("pg_catalog.to_regclass(" + quote_literal(name) + ")");
}

std::string call_on_table(std::string_view function, const catalog::Relation& table,
                          std::initializer_list<std::vector<std::string>> lists,
                          const Names& names) {
  std::string sql = "SELECT shoal." + std::string(function) + "(" +
                    quote_literal(quote_name(table.schema) + "." + quote_name(table.name));
  for (const auto& list : lists) {
    std::string items;
    for (const std::string& name : list)
      items += (items.empty() ? "" : ", ") + quote_literal(names.spelling(name));
    sql += ", ARRAY[" + items + "]::pg_catalog.name[]";
  }
  return names.client_text(sql + ");");
}

void protect_own_schema(std::string_view schema) {
  if (schema != "shoal") return;
  throw unsupported("cannot change the objects of schema shoal",
                    "Manage the cluster with its functions, and use another schema for your own.");
}

Plan plan_definition(const sql::Definition& definition, const Request& request) {
  const Names& names = request.names;
  Targets targets = classify(definition, names);
  Footprint view;
  if (definition.view) view = analyze(*definition.view, request.text, names).footprint;
  if (view.uses_temporary) targets = {.temporary = true};
  if (targets.temporary && targets.permanent && names.has_several_shards()) {
    throw unsupported("cannot name temporary and permanent objects in one statement",
                      "Use a statement for each.");
  }

  Plan plan;
  if (targets.temporary && !targets.permanent) {
    check_temporary_code(definition, view, request);
    plan = temporary();
  } else if (definition.kind == sql::Definition::Kind::refresh) {
    plan = plan_refresh(definition, request);
  } else if (definition.kind == sql::Definition::Kind::truncate) {
    plan = plan_truncate(definition, request);
  } else if (definition.kind == sql::Definition::Kind::role) {
    plan = broadcast(plan_role(definition, request));
  } else {
    plan = broadcast(plan_change(definition, request));
    plan.effects.holds_state = targets.temporary;
  }
  plan.takes_snapshot = definition.kind != sql::Definition::Kind::lock;
  return plan;
}

}  // namespace shoal::planner
