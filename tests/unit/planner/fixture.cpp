#include "planner/fixture.h"

#include "base/oids.h"

namespace shoal::planner::test {
namespace {

using catalog::Column;
using catalog::Distribution;
using catalog::Relation;
using types::KeyFamily;

class Builder {
 public:
  explicit Builder(ShardId shards) {
    catalog.database = "shop";
    catalog.encoding = "UTF8";
    for (ShardId id = 0; id < shards; ++id) catalog.shards.push_back({id});
    // One for each family that can be hashed.
    catalog.keyspaces.assign(3,
                             {"", std::vector<ShardId>(placement::kSlots), catalog.all_shards()});
    for (int key = -100; key <= 100; ++key) place(std::to_string(key), oid::kInt8, (key + 100) % 4);
    for (int i = 0; i < 4; ++i) place(std::string(1, static_cast<char>('a' + i)), oid::kText, i);
    place("é", oid::kText, 1);
    place(kUuid, oid::kUuid, 2);
  }

  Relation& table(const std::string& name, std::vector<Column> columns,
                  const std::string& schema = "public") {
    Relation& table = catalog.schemas[schema].relations[name];
    table = {.schema = schema, .name = name, .columns = std::move(columns)};
    if (!table.columns.empty()) table.indexes = {{{0}}};
    for (Column& column : table.columns)
      column.base_type_sql = column.type == oid::kText ? "text" : "int";
    return table;
  }

  // By its first column.
  Relation& sharded(const std::string& name, std::vector<Column> columns,
                    const std::string& schema = "public") {
    Relation& result = table(name, std::move(columns), schema);
    result.distribution = Distribution::sharded;
    result.key = {0};
    result.key_types = {key_type(result.columns[0].type)};
    result.keyspace = static_cast<std::size_t>(result.key_types[0].family);
    return result;
  }

  void view(const std::string& name, std::vector<Column> columns, std::string sql) {
    Relation& view = table(name, std::move(columns));
    view.kind = catalog::RelationKind::view;
    view.view_sql = std::move(sql);
  }

  catalog::Catalog catalog;

 private:
  static types::KeyType key_type(Oid type) {
    if (type == oid::kUuid) return {KeyFamily::uuid, type};
    if (type == oid::kText) return {KeyFamily::text, type};
    if (type == oid::kVarchar) return {KeyFamily::text, type, 1};
    return {KeyFamily::integer, type};
  }

  void place(std::string_view key, Oid type, int shard) {
    const types::KeyType kind = key_type(type);
    const std::uint64_t hash = types::hash_key({key}, kind, types::KeyUse::compare, {}).value();
    catalog.keyspaces[static_cast<std::size_t>(kind.family)].owners[placement::slot_of(hash)] =
        static_cast<ShardId>(shard % static_cast<int>(catalog.shards.size()));
  }
};

void add_tables(Builder& shop) {
  const Column k{"k", oid::kInt8};
  const Column id{"id", oid::kInt4};
  const Column n{"n", oid::kInt4};
  const Column note{"note", oid::kText};
  const Column serial{"id", oid::kInt4, "integer", "nextval('public.seq'::regclass)", true};
  shop.sharded("orders", {k, id, n, note}).indexes.push_back({{1}});
  shop.sharded("items", {{"k", oid::kInt4}, id, n});
  shop.sharded("tags", {{"name", oid::kVarchar}, n});
  shop.sharded("devices", {{"u", oid::kUuid, "uuid", "gen_random_uuid()"}, n});
  shop.sharded("users", {serial, note}).indexes[0].primary = true;
  shop.sharded("events", {k, n, serial});
  shop.sharded("tickets", {k, {"id", oid::kInt8, "bigint", "", true, 'a'}, note});
  Relation& numbers = shop.table("numbers", {});
  numbers.kind = catalog::RelationKind::sequence;
  numbers.oid = 20000;
  shop.sharded("invoices",
               {k, {"id", oid::kInt8, "bigint", "nextval('public.numbers'::regclass)", true}})
      .global_indexes = {{7, catalog::GlobalIndex::Kind::id, 1}};
  shop.sharded("audited", {k, n}).write_code = {"public.log_at_home()"};
  shop.sharded("stamped", {k, n}).write_code = {"public.stamp()"};
  shop.sharded("Café", {k});
  shop.table("plans", {id, note}).distribution = Distribution::reference;
  shop.table("settings", {id, note});
  auto& summed = shop.table("summed", {id});
  summed.write_code = summed.code.on_write = {"public.order_count()"};
  shop.table("orders", {k}, "alice");
  shop.table("orders", {k}, "private");
  shop.catalog.schemas["private"].users = {"bob"};
  shop.table("pg_class", {}, "pg_catalog");
  shop.table("shards", {}, "shoal").kind = catalog::RelationKind::view;
  shop.view("big", {{"tenant"}, n}, "SELECT orders.k, orders.n FROM public.orders WHERE n > 9");
  shop.view("totals", {k, {"sum"}}, "SELECT k, sum(n) FROM public.orders GROUP BY k");
  shop.view("latest", {k}, "SELECT k FROM public.orders ORDER BY id LIMIT 3");
  shop.view("plan_ids", {id}, "SELECT id FROM public.plans");
}

void add_functions(catalog::Catalog& catalog) {
  catalog::Functions builtins;
  for (const char* name : {"lower", "abs"}) builtins[name] = {.builtin = true};
  for (const char* name : {"count", "sum", "max", "avg", "string_agg"})
    builtins[name] = {true, true};
  for (const char* name : {"unnest", "generate_series"})
    builtins[name] = {true, false, false, true};
  for (const char* name :
       {"random", "nextval", "currval", "gen_random_uuid", "set_config", "pg_advisory_lock"}) {
    builtins[name] = {.builtin = true, .volatility = 'v'};
  }
  builtins["row_number"] = {.builtin = true, .window = true};
  builtins["now"] = {.builtin = true, .volatility = 's'};
  catalog::derive_builtin_effects(builtins);
  catalog.builtins = std::make_shared<catalog::Functions>(std::move(builtins));

  for (const char* name : {"page_end", "as_summand", "require_unchanged"})
    catalog.functions[name] = {};
  catalog.functions["twice"].bodies = {"SELECT $1 * 2"};
  catalog.functions["order_count"].bodies = {"SELECT count(*) FROM public.orders"};
  catalog.functions["log_at_home"].bodies = {"BEGIN INSERT INTO settings VALUES (1); END"};
  catalog.functions["stamp"].bodies = {"BEGIN RETURN NEW; END"};
  catalog.functions["migrate"].bodies = {"BEGIN CREATE TABLE x (a int); END"};
  catalog.functions["run"].bodies = {"BEGIN EXECUTE $1; END"};
  catalog.operators["<%>"] = {"order_count"};
}

}  // namespace

Context shop(ShardId shards) {
  Builder builder(shards);
  add_tables(builder);
  add_functions(builder.catalog);
  catalog::derive_effects(builder.catalog);
  return {.catalog = std::make_shared<catalog::Catalog>(std::move(builder.catalog)),
          .role = "app",
          .search_path = "\"$user\", public",
          .temporary_relations = {"scratch"}};
}

}  // namespace shoal::planner::test
