#include "planner/foreign_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "planner/definition.h"
#include "planner/refusal.h"

namespace shoal::planner {
namespace {

bool pairs_shard_keys(const sql::ForeignKey& key, const catalog::Relation& child,
                      const catalog::Relation& parent, const Names& names) {
  if (child.colocation() != parent.colocation() || !child.salts.empty()) return false;
  const auto primary = std::ranges::find_if(parent.indexes, &catalog::Index::primary);
  const auto parent_place = [&](std::size_t at) -> std::optional<std::size_t> {
    if (at < key.parent_columns.size())
      return parent.key_place(names.spelling(key.parent_columns[at]));
    if (primary == parent.indexes.end() || primary->columns.size() != key.columns.size())
      return std::nullopt;
    return parent.key_place(primary->columns[at]);
  };
  std::size_t paired = 0;
  for (std::size_t at = 0; at < key.columns.size(); ++at) {
    const auto place = child.key_place(names.spelling(key.columns[at]));
    if (place && place == parent_place(at)) ++paired;
  }
  return paired == child.key.size();
}

bool may_leave_shard(const sql::ForeignKey& key, const catalog::Relation& child,
                     const Names& names) {
  using catalog::Distribution;
  const Resolved parent = names.find(key.parent);
  if (parent.relation == nullptr || parent.is(Distribution::reference)) return false;
  if (!parent.is(child.distribution)) return true;
  return parent.is(Distribution::sharded) && !pairs_shard_keys(key, child, *parent.relation, names);
}

// Where the last token of a step of ALTER TABLE ends. It stops short of `limit`.
std::size_t end_of_step(const Request& request, std::size_t begin, std::size_t limit) {
  sql::Lexer lexer = request.lexer(begin);
  std::size_t end = begin;
  for (sql::Token token = lexer.next();
       token.kind != sql::TokenKind::end && token.begin < limit && !token.is(',') && !token.is(';');
       token = lexer.next()) {
    end = token.is('(') ? sql::read_list(lexer).end : token.end();
  }
  return end;
}

// A column's own constraint cannot be NOT VALID, so it becomes the table's.
std::string as_table_constraint(const sql::ForeignKey& key, sql::Span span,
                                const Request& request) {
  sql::Lexer lexer = request.lexer(span.begin);
  sql::Token token = lexer.next();
  while (!token.is("references") && token.kind != sql::TokenKind::end) token = lexer.next();
  return fmt::format(", ADD {}FOREIGN KEY ({}) {} NOT VALID",
                     request.text_of({span.begin, token.begin}), quote_name(key.columns[0]),
                     request.text_of({token.begin, span.end}));
}

std::string without_validation(const std::vector<const sql::ForeignKey*>& keys,
                               const Request& request) {
  sql::Splice splice(request.text);
  std::size_t copied = 0;
  std::string moved;
  for (const sql::ForeignKey* key : keys) {
    const sql::Span span{key->begin, end_of_step(request, key->begin, key->limit)};
    if (key->of_column) {
      splice.copy({copied, span.begin});
      moved += as_table_constraint(*key, span, request);
    } else {
      splice.copy({copied, span.end}).add(" NOT VALID");
    }
    copied = span.end;
  }
  return splice.copy({copied, request.end()}).add(moved).take_text();
}

// Why PostgreSQL has to validate the keys itself, if it has.
std::optional<Error> find_obstacle(const sql::Definition& definition,
                                   const catalog::Relation& table) {
  const std::string cannot =
      "cannot validate a foreign key of " + quoted(table.name) + " across shards";
  if (table.partitioned) {
    return unsupported(cannot + ", as it is partitioned",
                       "Add the key to each partition first, and then to the partitioned table. "
                       "Drop it before a change of type.");
  }
  if (std::ranges::any_of(definition.foreign_keys, &sql::ForeignKey::is_uncertain)) {
    return unsupported(cannot + " in this statement",
                       "Add each key with an ALTER TABLE ... ADD FOREIGN KEY of its own.");
  }
  return std::nullopt;
}

// The shards resolve the name, which spares a run of such statements from loading the catalog.
std::string pause_sql(const sql::Name& table, const Names& names) {
  std::string name = quote_name(names.spelling(table.name));
  if (!table.schema.empty()) name = quote_name(names.spelling(table.schema)) + "." + name;
  return names.client_text("SELECT shoal.pause_keys(pg_catalog.to_regclass(" + quote_literal(name) +
                           "));");
}

// A partitioned table with a key across shards to `parent`, or null.
const catalog::Relation* find_partitioned_child(const catalog::Relation& parent,
                                                const catalog::Catalog& catalog) {
  const auto refers = [&](const catalog::ForeignKey& key) {
    return key.crosses_shards && key.parent == parent.oid;
  };
  for (const auto& schema : catalog.schemas) {
    for (const auto& [name, table] : schema.second.relations) {
      if (table.partitioned && std::ranges::any_of(table.foreign_keys, refers)) return &table;
    }
  }
  return nullptr;
}

bool has_crossing_key(const catalog::Relation& table) {
  return std::ranges::any_of(table.foreign_keys, &catalog::ForeignKey::crosses_shards);
}

}  // namespace

void plan_foreign_keys(const sql::Definition& definition, Resolved altered, const Request& request,
                       Broadcast& action) {
  const Names& names = request.names;
  if (definition.disables_all_triggers)
    action.preparation_sql += pause_sql(definition.relations[0], names);
  if (altered.relation == nullptr || !names.has_several_shards()) return;

  const catalog::Relation& table = *altered.relation;
  std::vector<const sql::ForeignKey*> leaving;
  for (const sql::ForeignKey& key : definition.foreign_keys) {
    if (may_leave_shard(key, table, names)) leaving.push_back(&key);
  }
  const bool revalidates = table.watch.any() && !definition.replaced_columns.empty();
  const bool validates = !table.foreign_keys.empty() && !definition.validated.empty();
  if (!leaving.empty() || has_crossing_key(table))
    action.unenforceable_key = find_obstacle(definition, table);
  if (action.unenforceable_key) leaving.clear();
  if (const auto* child = revalidates ? find_partitioned_child(table, names.catalog()) : nullptr)
    action.unenforceable_key = find_obstacle(definition, *child);
  if (leaving.empty() && !validates && !revalidates) return;

  if (!leaving.empty()) action.home_sql = action.shard_sql = without_validation(leaving, request);
  action.checks_rows = true;
  action.preparation_sql += call_on_table(
      "begin_validation", table, {definition.validated, definition.replaced_columns}, names);
}

std::string key_deferral_sql(const sql::Command& set, const Names& names) {
  std::vector<std::string> triggers;
  const auto add_from = [&](const std::string& schema_name, const std::string& name) {
    const auto schema = names.catalog().schemas.find(schema_name);
    if (schema == names.catalog().schemas.end()) return false;
    bool found = false;
    for (const auto& entry : schema->second.relations) {
      for (const catalog::ForeignKey& key : entry.second.foreign_keys) {
        if (key.name != name || key.deferrable_triggers.empty()) continue;
        triggers.push_back(key.deferrable_triggers);
        found = true;
      }
    }
    return found;
  };
  for (const sql::Name& constraint : set.constraints) {
    const std::string name = names.spelling(constraint.name);
    const std::vector<std::string> named{names.spelling(constraint.schema)};
    for (const std::string& schema : constraint.schema.empty() ? names.path() : named) {
      if (add_from(schema, name)) break;
    }
  }
  if (triggers.empty()) return "";
  return names.client_text(fmt::format("SET CONSTRAINTS {} {}", fmt::join(triggers, ", "),
                                       set.defers ? "DEFERRED" : "IMMEDIATE"));
}

}  // namespace shoal::planner
