#include <gtest/gtest.h>

#include "base/error.h"
#include "catalog/catalog.h"

namespace shoal::catalog {
namespace {

// As shoal.catalog() writes it. Table 101 has lost its first column, and 102 is its partition.
constexpr std::string_view kDocument = R"json({
  "version": 7, "placement_version": 3, "roles_version": 2,
  "epoch": 1, "spares": null, "waves": null, "hiding": null,
  "database": "caf\303\251\\"", "encoding": "UTF8",
  "shards": [[0, "s0", "", false], [1, "s1", "", false]],
  "oids": [[1, true, 200, 900], [1, false, 101, 901]],
  "keyspaces": [["text",
                 [[0, "0028000000000000-fa00000000000000"],
                  [1, "-0028000000000000,fa00000000000000-"]], "hash"]],
  "schemas": [[2200, "public", null]],
  "types": [[200, "d", 201, -1], [201, "d", 1043, 9]],
  "relations": [[101, 2200, "t", "p", false, null], [102, 2200, "part", "r", false, null]],
  "columns": [[101, 2, "id", 23, -1, "integer", "nextval('s')", "", false, "integer"],
              [101, 3, "k", 200, -1, "public.code", null, "", false, "character varying"]],
  "indexes": [[101, [3, 2], true, true], [101, [2, 0], true, false], [101, [0], false, false]],
  "placed": [[101, "text", [3], null, null]],
  "code": [[102, "write", "public.audit()", 8], [201, "domain", "(VALUE > '')", 20]],
  "reaches": [[101, 102, 8, 8]],
  "functions": [["sum", "f", false, "s", ["SELECT 1"], false, ["public", "sql", false, 0, null, null]],
                ["sum", "f", false, "s", [], true, ["public", "c", false, 0, [["n", "i"]], null]]],
  "triggers": null,
  "policies": null, "unbound_roles": null, "role_members": null,
  "clock_roles": null,
  "has_deferrable_triggers": false, "has_range_limits": false,
  "watches": null, "plain_tables": null,
  "foreign_keys": null,
  "replicas": null,
  "global_indexes": null,
  "operators": null})json";

Snapshot sample() {
  return load(kDocument, load_builtins(R"([["sum", "a", false, "i"], ["abs", "f", false, "i"]])"));
}

TEST(Load, ReadsNamesSlotsAndOids) {
  const Snapshot catalog = sample();
  EXPECT_EQ(catalog->database, "café\"");
  const placement::Keyspace& keyspace = catalog->keyspaces.at(0);
  EXPECT_EQ(keyspace.shards, (ShardSet{0, 1}));
  EXPECT_EQ(keyspace.owners[9], 1);
  EXPECT_EQ(keyspace.owners[10], 0);
  EXPECT_EQ(keyspace.owners[16383], 1);
  EXPECT_EQ(catalog->shards[1].types_from_home.at(200), 900U);
  EXPECT_EQ(catalog->shards[1].relations_to_home.at(901), 101U);
}

TEST(Load, DescribesATable) {
  const Snapshot catalog = sample();
  const Relation& table = catalog->schemas.at("public").relations.at("t");
  EXPECT_EQ(table.key, std::vector<std::size_t>{1});
  EXPECT_EQ(table.key_types[0].base_type, 1043U);
  EXPECT_EQ(table.key_types[0].max_length, 5);
  EXPECT_TRUE(table.columns[0].uses_sequence);
  ASSERT_EQ(table.indexes.size(), 2U);
  EXPECT_TRUE(table.indexes[0].unique);
  EXPECT_FALSE(table.indexes[1].unique);
  EXPECT_EQ(table.write_code, (std::vector<std::string>{"(VALUE > '')", "public.audit()"}));
  EXPECT_TRUE(table.code.runs("public.audit()", kDelete));
  EXPECT_FALSE(table.code.runs("public.audit()", kInsert | kUpdate));
}

TEST(Load, AUsersOverloadKeepsTheTraitsOfTheBuiltin) {
  const Snapshot catalog = sample();
  const Function& sum = *catalog->find_function("sum");
  EXPECT_TRUE(sum.aggregate);
  EXPECT_FALSE(sum.builtin);
  EXPECT_EQ(sum.volatility, 's');
  EXPECT_TRUE(sum.effects.writes);  // One overload is written in C.
  EXPECT_TRUE(catalog->find_function("abs")->builtin);
}

TEST(Load, RefusesDamagedText) {
  EXPECT_THROW(load(kDocument.substr(0, 99), nullptr), Error);
}

}  // namespace
}  // namespace shoal::catalog
