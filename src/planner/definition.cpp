#include <algorithm>

#include "auth/scram.h"
#include "base/text.h"
#include "planner/refusal.h"
#include "planner/statements.h"

namespace shoal::planner {
namespace {

using catalog::Distribution;
using Kind = sql::Definition::Kind;
using sql::Token;
using sql::TokenKind;

Plan on_home(Plan plan = {}) {
  plan.action = Routed{{home_route()}};
  plan.effects.writes = plan.effects.unshareable = plan.effects.needs_home = true;
  return plan;
}

Plan temporary(Plan plan = {}) {
  plan.effects.holds_state = true;
  return on_home(std::move(plan));
}

Plan broadcast(Broadcast action, Plan plan = {}) {
  plan.effects.writes = plan.effects.unshareable = true;
  plan.effects.changes_schema = action.changes_catalog;
  plan.action = std::move(action);
  return plan;
}

void protect_own_schema(std::string_view schema) {
  if (schema != "shoal") return;
  throw unsupported("cannot change the objects of schema shoal",
                    "Manage the cluster with its functions, and use another schema for your own.");
}

// Which of a definition's targets are temporary.
struct Targets {
  bool temporary = false;
  bool permanent = false;
};

Targets classify(const sql::Definition& definition, const Names& names) {
  const bool alters = definition.kind == Kind::other || definition.kind == Kind::truncate;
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

bool is_key(const catalog::Relation& table, const std::string& column, const Names& names) {
  return names.spelling(column) == table.columns[table.key[0]].name;
}

void check_sharded_table(const sql::Definition& definition, const catalog::Relation& table,
                         const catalog::Effects& fills, const Names& names) {
  const std::string& key = table.columns[table.key[0]].name;
  const auto names_key = [&](const std::string& name) { return is_key(table, name, names); };
  if (definition.concurrent_unique &&
      std::ranges::none_of(*definition.concurrent_unique, names_key)) {
    throw unsupported("cannot enforce a unique index on " + quoted(table.name) + " across shards",
                      "Include the shard key " + quoted(key) + " in the index.");
  }
  if (fills.needs_home) {
    throw unsupported("cannot fill the rows of sharded table " + quoted(table.name) +
                          " with values that only the home shard can compute",
                      "Add the column without a default, then set its default.");
  }
}

bool pairs_shard_keys(const sql::ForeignKey& key, const catalog::Relation& child,
                      const catalog::Relation& parent, const Names& names) {
  std::size_t at = 0;
  while (at < key.columns.size() && !is_key(child, key.columns[at], names)) ++at;
  if (at == key.columns.size() || child.keyspace != parent.keyspace) return false;
  if (at < key.parent_columns.size()) return is_key(parent, key.parent_columns[at], names);
  return std::ranges::any_of(parent.indexes, [&](const catalog::Index& index) {
    return index.unique && index.columns.size() == key.columns.size() &&
           index.columns[at] == parent.key[0];
  });
}

// Foreign keys are judged at commit, when all tables are placed. Validation cannot wait so long.
std::optional<Error> find_unenforceable_key(const sql::Definition& definition, Resolved child,
                                            const Names& names) {
  if (child.relation == nullptr || !names.has_several_shards()) return std::nullopt;
  for (const sql::ForeignKey& key : definition.foreign_keys) {
    const Resolved parent = names.find(key.parent);
    if (parent.relation == nullptr || parent.is(Distribution::reference) ||
        (parent.is(Distribution::home) && child.is(Distribution::home)) ||
        (parent.is(Distribution::sharded) && child.is(Distribution::sharded) &&
         pairs_shard_keys(key, *child.relation, *parent.relation, names))) {
      continue;
    }
    return unsupported("cannot enforce a foreign key from " + quoted(child.relation->name) +
                           " to " + quoted(parent.relation->name) + " across shards",
                       "Replicate the referenced table first, or distribute both tables in one "
                       "keyspace, by columns that the foreign key pairs.");
  }
  return std::nullopt;
}

// A guard's condition names the key, and so would stop its type from changing. Installing the map
// brings the guard back, and checks the new type and the rows.
std::string drop_key_guards(const sql::Definition& definition, const catalog::Relation& table,
                            const Names& names) {
  const bool retypes_key = std::ranges::any_of(
      definition.retyped_columns, [&](const auto& column) { return is_key(table, column, names); });
  if (!retypes_key) return "";
  const std::string name = quote_name(table.schema) + "." + quote_name(table.name);
  return names.client_text("SELECT shoal.drop_key_guards(" + quote_literal(name) + ")");
}

Broadcast plan_change(const sql::Definition& definition, const Request& request) {
  const Names& names = request.names;
  const Resolved table =
      definition.relations.empty() ? Resolved{} : names.find(definition.relations[0]);
  Broadcast action{
      .changes_catalog = definition.kind != Kind::lock && definition.kind != Kind::maintenance,
      .transactional = definition.transactional,
      .needs_fresh_catalog = !definition.foreign_keys.empty() ||
                             !definition.retyped_columns.empty() ||
                             calls_functions(definition.fills),
      .unenforceable_key = find_unenforceable_key(definition, table, names)};
  const Plan fills = plan_of(analyze(definition.fills, request.text, names).footprint, request);
  if (table.is(Distribution::sharded)) {
    if (names.has_several_shards())
      check_sharded_table(definition, *table.relation, fills.effects, names);
    action.preparation_sql = drop_key_guards(definition, *table.relation, names);
  }
  // The other shards' idle copies may stand outside the new bounds.
  if (definition.bounds_sequence)
    action.shard_sql = std::string(request.text.substr(0, request.end())) + " RESTART";
  return action;
}

// The router does not know what a temporary view or function holds when it is used.
void check_temporary_code(const sql::Definition& definition, const Footprint& view,
                          const Names& names) {
  bool uses_sharded = view.effects.uses_sharded;
  if (const sql::Option* body = sql::find_option(definition.options, "as")) {
    for (const std::string& code : body->list) {
      const catalog::Effects effects =
          catalog::effects_of_code(names.catalog_text(code), names.catalog());
      uses_sharded |= effects.uses_sharded || effects.writes_reference;
    }
  }
  if (uses_sharded && names.has_several_shards()) {
    throw unsupported("cannot create a temporary view or function that uses distributed tables",
                      "Create it in an ordinary schema.");
  }
}

bool is_md5_hash(std::string_view password) {
  return password.size() == 35 && password.starts_with("md5") &&
         password.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos;
}

// Each server would draw its own salt, and a client's proof is good for one salt only.
std::optional<std::string> with_hashed_password(const sql::Definition& role,
                                                const Request& request) {
  const sql::Option* option = sql::find_option(role.options, "password");
  const std::string password = option == nullptr ? "" : option->value.value_or("");
  if (password.empty() || password.starts_with("SCRAM-SHA-256$")) return std::nullopt;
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
  sql::Lexer lexer = request.lexer(static_cast<std::size_t>(option->location));
  Token literal = lexer.next();
  while (literal.kind == TokenKind::word) literal = lexer.next();
  const std::size_t end = lexer.next().is("uescape") ? lexer.next().end() : literal.end();
  return sql::Splice(request.text)
      .copy({0, literal.begin})
      .add(quote_literal(auth::make_verifier(*stored)))
      .copy_from(end)
      .take_text();
}

Plan plan_refresh(const sql::Name& name, const Request& request) {
  Footprint footprint;
  const Resolved view = request.names.find(name);
  if (view.relation != nullptr) {
    footprint.add_code("the query of " + quoted(name.name), view.relation->on_write, request.names);
  }
  return on_home(plan_of(footprint, request));
}

Plan plan_truncate(const sql::Definition& truncate, const Request& request) {
  Plan plan = broadcast({.changes_catalog = truncate.restarts_sequences});
  for (const sql::Name& name : truncate.relations) {
    plan.effects.writes_reference |= request.names.find(name).is(Distribution::reference);
  }
  return plan;
}

// SELECT INTO has no WITH NO DATA, so it becomes CREATE TABLE AS.
std::string select_into_without_data(const sql::CreateAs& create, const Request& request) {
  const auto name_begin = static_cast<std::size_t>(create.name.location);
  std::size_t into = 0;
  sql::Lexer lexer = request.lexer();
  Token token = lexer.next();
  for (; token.begin < name_begin; token = lexer.next()) {
    if (token.is("into")) into = token.begin;
  }
  while (lexer.next().is('.')) token = lexer.next();
  return sql::Splice(request.text)
      .add(create.unlogged ? "CREATE UNLOGGED TABLE " : "CREATE TABLE ")
      .copy({name_begin, token.end()})
      .add(" AS ")
      .copy({0, into})
      .copy({token.end(), request.end()})
      .take_text();
}

std::string without_data(const sql::CreateAs& create, const Request& request) {
  if (create.select_into) return select_into_without_data(create, request) + " WITH NO DATA";
  std::size_t end = request.end();
  sql::Lexer lexer = request.lexer();
  for (Token previous, token = lexer.next(); token.begin < end; token = lexer.next()) {
    if (token.end() == end && token.is("data") && previous.is("with")) end = previous.begin;
    previous = token;
  }
  return std::string(request.text.substr(0, end)) + " WITH NO DATA";
}

// What a DO block does besides DDL, as far as its words show.
struct BlockWords {
  Footprint footprint;
  bool writes_rows = false;
  bool sets_password = false;

  void scan(std::string_view body, const Names& names, bool executed = false) {
    sql::Lexer lexer(body, names.dialect().standard_strings);
    Token before;
    Token previous;
    for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
      const bool quoted =
          token.kind == TokenKind::string || token.kind == TokenKind::special_string;
      if (before.is("shoal") && previous.is('.'))
        note_administration(lowercase(token.text), footprint);
      sets_password |= quoted && previous.is("password");
      writes_rows |=
          starts_write(before, previous, token) || calls_writer(before, previous, token, names);
      if (quoted && previous.is("execute") && !executed) {
        const std::size_t open = token.text.find(token.text.back(), token.text[0] == '$' ? 1 : 0);
        scan(token.text.substr(open + 1), names, true);
      }
      before = std::exchange(previous, token);
    }
  }

  // In DDL, these verbs follow ON, FOR, OR, GRANT, a comma and so on.
  static bool starts_write(const Token& before, const Token& verb, const Token& next) {
    if ((verb.is("insert") || verb.is("merge")) && next.is("into")) return true;
    const bool at_start = before.kind == TokenKind::end || before.is(';') || before.is('(') ||
                          before.is(')') || before.is("begin") || before.is("then") ||
                          before.is("else") || before.is("loop");
    return at_start && (verb.is("update") || verb.is("delete"));
  }

  static bool calls_writer(const Token& before, const Token& name, const Token& next,
                           const Names& names) {
    if (!next.is('(') || name.kind != TokenKind::word) return false;
    if (before.is("function") || before.is("procedure")) return false;
    const catalog::Function* function = names.catalog().find_function(lowercase(name.text));
    return function != nullptr && !function->bodies.empty() && function->effects.writes &&
           !function->effects.changes_schema;
  }
};

}  // namespace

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
    check_temporary_code(definition, view, names);
    plan = temporary();
  } else if (definition.kind == Kind::refresh) {
    plan = plan_refresh(definition.relations[0], request);
  } else if (definition.kind == Kind::truncate) {
    plan = plan_truncate(definition, request);
  } else if (definition.kind == Kind::role) {
    const std::optional<std::string> text = with_hashed_password(definition, request);
    plan = broadcast({text, text});
  } else {
    plan = broadcast(plan_change(definition, request));
    plan.effects.holds_state = targets.temporary;
  }
  plan.takes_snapshot = definition.kind != Kind::lock;
  return plan;
}

Plan plan_create_as(const sql::CreateAs& create, const Request& request) {
  const Names& names = request.names;
  const std::string schema = names.creation_schema(create.name);
  protect_own_schema(schema);
  Footprint footprint;
  if (create.query) {
    footprint = analyze(*create.query, request.text, names).footprint;
  } else if (schema != "pg_temp" || has_sharded_tables(names.catalog())) {
    footprint.refuse(
        unsupported("cannot create a table from a prepared statement", "Give the query itself."));
  }
  if (footprint.effects.uses_sharded) {
    footprint.refusal =
        unsupported("cannot create a table or materialized view from sharded tables",
                    "Create a table first, then fill it with COPY or INSERT.");
  } else if (footprint.uses_temporary && schema != "pg_temp") {
    footprint.refuse(unsupported("cannot create a permanent table from a temporary one",
                                 "Create the table first, then fill it with INSERT ... SELECT."));
  }
  Plan plan = plan_of(footprint, request);
  if (schema == "pg_temp") return temporary(std::move(plan));
  Broadcast action{.needs_fresh_catalog = true};
  if (!create.no_data) action.shard_sql = without_data(create, request);
  return broadcast(std::move(action), std::move(plan));
}

Plan plan_do(const sql::Do& block, const Request& request) {
  const Names& names = request.names;
  const std::string body = names.catalog_text(block.body);
  catalog::Effects effects = catalog::effects_of_code(body, names.catalog());
  BlockWords words;
  words.scan(body, names);
  Footprint& footprint = words.footprint;
  const bool defines = std::exchange(effects.changes_schema, false);
  if (defines && (words.writes_rows || footprint.administers || effects.holds_state)) {
    footprint.refuse(
        unsupported("cannot run a DO block that both changes the schema and writes rows",
                    "Use one block for the DDL, and another for the rest."));
  }
  if (defines && catalog::reads_uneven_rows(body, names.catalog())) {
    footprint.refuse(
        unsupported("cannot run a DO block that both changes the schema and reads rows that only "
                    "some shards have",
                    "Run the query first, and then the DDL as a statement of its own."));
  }
  if (defines && words.sets_password) {
    footprint.refuse(unsupported("cannot set a password in a DO block",
                                 "Set it with ALTER ROLE, in a statement of its own."));
  }
  if (defines) effects.uses_sharded = effects.writes_reference = false;
  footprint.add_code("a DO block", effects, names);
  Plan plan = plan_of(footprint, request);
  plan.effects.unshareable = true;
  if (footprint.administers) {
    plan.action = Administer{footprint.adds_shard};
    return plan;
  }
  return defines ? broadcast({.needs_fresh_catalog = true}, std::move(plan))
                 : on_home(std::move(plan));
}

}  // namespace shoal::planner
