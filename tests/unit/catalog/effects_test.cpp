#include "catalog/effects.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "catalog/catalog.h"

namespace shoal::catalog {
namespace {

// The effects as words, without `unshareable`, which most others imply.
std::string describe(const Effects& effects) {
  const std::pair<bool, const char*> flags[] = {{effects.writes, "writes"},
                                                {effects.uses_sharded, "sharded"},
                                                {effects.writes_reference, "reference"},
                                                {effects.changes_schema, "schema"},
                                                {effects.dynamic_sql, "dynamic"},
                                                {effects.needs_home, "home"},
                                                {effects.holds_state, "state"},
                                                {effects.draws, "draws"},
                                                {effects.reads_sequence_state, "currval"},
                                                {effects.changes_settings, "set"},
                                                {effects.unnamed_settings, "unnamed"}};
  std::string text;
  for (const auto& [on, word] : flags) {
    if (on) text += std::string(" ") + word;
  }
  std::vector<std::string> settings = effects.settings;
  std::ranges::sort(settings);
  for (const std::string& name : settings) text += " " + name;
  return text.empty() ? text : text.substr(1);
}

using Cases = std::initializer_list<std::pair<const char*, const char*>>;

class EffectsTest : public testing::Test {
 protected:
  EffectsTest() {
    Functions builtins;
    for (const char* name :
         {"nextval", "currval", "set_config", "random", "pg_notify", "setseed", "pg_advisory_lock",
          "pg_advisory_xact_lock", "pg_try_advisory_lock_shared", "lo_get", "lo_unlink",
          "query_to_xml", "pg_cancel_backend", "pg_sleep"}) {
      builtins[name].volatility = 'v';
    }
    for (const char* name :
         {"now", "current_setting", "txid_current", "pg_backend_pid", "pg_typeof", "to_regclass",
          "has_table_privilege", "pg_get_viewdef", "format"}) {
      builtins[name].volatility = 's';
    }
    builtins["pg_size_pretty"].volatility = 'i';
    derive_builtin_effects(builtins);
    catalog.builtins = std::make_shared<const Functions>(std::move(builtins));
    table("orders", Distribution::sharded);
    table("Items", Distribution::sharded);
    catalog.keyspaces.resize(1);
    table("countries", Distribution::reference);
    table("audit", Distribution::home);
    table("orders", Distribution::home, "archive");
  }

  Relation& table(const std::string& name, Distribution distribution,
                  const std::string& schema = "public") {
    return catalog.schemas[schema].relations[name] = {.schema = schema,
                                                      .name = name,
                                                      .distribution = distribution,
                                                      .columns = {{"id"}, {"tenant"}},
                                                      .key = {1},
                                                      .key_types = {types::KeyType{}}};
  }

  Relation& relation(const std::string& name) { return catalog.schemas["public"].relations[name]; }

  void view(const std::string& name, std::string query, RelationKind kind = RelationKind::view) {
    relation(name) = {.schema = "public", .name = name, .kind = kind, .view_sql = std::move(query)};
  }

  void function(const std::string& name, std::string body, char volatility = 'v') {
    catalog.functions[name] = {.volatility = volatility, .bodies = {std::move(body)}};
  }

  const Effects& of(const std::string& name) { return catalog.find_function(name)->effects; }

  void expect_bodies(Cases cases, const std::string& before = "", const std::string& after = "") {
    derive_effects(catalog);
    for (const auto& [code, expected] : cases) {
      EXPECT_EQ(describe(effects_of_code(std::string(before).append(code) + after, catalog)),
                expected)
          << code;
    }
  }

  void expect_statements(Cases cases) { expect_bodies(cases, "BEGIN ", "; END"); }

  Catalog catalog;
};

TEST_F(EffectsTest, ClassifiesBuiltins) {
  for (const auto& [name, expected] : Cases{{"nextval", "writes draws"},
                                            {"currval", "currval"},
                                            {"set_config", "set"},
                                            {"random", ""},
                                            {"pg_notify", "writes"},
                                            {"setseed", "home currval"},
                                            {"pg_advisory_lock", "home state"},
                                            {"pg_try_advisory_lock_shared", "home state"},
                                            {"pg_advisory_xact_lock", "home"},
                                            {"lo_get", "home"},
                                            {"lo_unlink", "writes home"},
                                            {"query_to_xml", "dynamic"},
                                            {"pg_cancel_backend", "home"},
                                            {"pg_sleep", ""},
                                            {"pg_typeof", ""},
                                            {"pg_size_pretty", ""},
                                            {"to_regclass", "home"},
                                            {"has_table_privilege", "home"},
                                            {"pg_get_viewdef", "home"}}) {
    EXPECT_EQ(describe(of(name)), expected) << name;
  }
  for (const char* name : {"random", "txid_current", "pg_backend_pid"}) {
    EXPECT_TRUE(of(name).unshareable) << name;
  }
  for (const char* name : {"now", "current_setting"}) EXPECT_EQ(of(name), Effects()) << name;
}

TEST_F(EffectsTest, FindsTablesWhereverTheyCanStand) {
  for (const char* query :
       {"SELECT * FROM public.orders",
        "select * from ONLY PUBLIC . Orders o",
        "TABLE \"Items\"",
        "SELECT 1 FROM countries c, \"Items\"",
        "SELECT 1 FROM countries JOIN \"Items\" USING (id)",
        "SELECT 1 FROM (countries c CROSS JOIN \"Items\")",
        "SELECT 1 FROM ((\"Items\" JOIN countries ON true))",
        "SELECT 1 FROM countries a JOIN countries b ON a.id = b.id, \"Items\"",
        "SELECT 1 FROM countries a JOIN countries b USING (id), \"Items\"",
        "SELECT 1 FROM (SELECT 1 WHERE true) s, \"Items\"",
        "SELECT 1 FROM unnest(ARRAY[1, 2]) WITH ORDINALITY AS u(a, b), \"Items\"",
        "SELECT 1 FROM ROWS FROM (f(), g()) x, \"Items\"",
        "SELECT extract(year FROM (SELECT max(at) FROM \"Items\"))",
        "SELECT 1 FROM countries c JOIN countries d ON c.order = d.limit, \"Items\"",
        "WITH \"Items\" AS (SELECT * FROM \"Items\") SELECT 1",
        "SELECT (WITH \"Items\" AS (SELECT 1) SELECT 1) FROM \"Items\"",
        "WITH orders AS (SELECT 1) SELECT * FROM public.orders",
        "SELECT '--', E'\\'', $x$ $$ $x$ FROM/* /* */ */\"Items\"",
        "BEGIN ATOMIC SELECT 1 FROM \"Items\"; END",
        "RETURN (SELECT 1 FROM \"Items\")",
        "DECLARE c CURSOR FOR SELECT * FROM \"Items\"; BEGIN END",
        "BEGIN IF EXISTS (SELECT FROM \"Items\") THEN NULL; END IF; END",
        "BEGIN FOR r IN SELECT * FROM \"Items\" LOOP NULL; END LOOP; END",
        "#variable_conflict use_column\n<<top>> BEGIN PERFORM 1 FROM \"Items\"; END"}) {
    expect_bodies({{query, "sharded"}});
  }
  expect_statements({{"PERFORM FROM orders", "sharded home"},
                     {"PERFORM FROM archive.orders", "home"},
                     {"PERFORM FROM items", "home"},
                     {"PERFORM 'audit'::regclass", "home"}});
}

TEST_F(EffectsTest, IgnoresNamesThatAreNotTables) {
  for (const char* code :
       {"SELECT orders, c.orders AS orders FROM countries c ORDER BY 1, orders",
        "SELECT 1 FROM countries orders GROUP BY id, orders",
        "SELECT 1 FROM countries AS orders",
        "SELECT 1 FROM countries a JOIN countries b USING (orders, id)",
        "SELECT 1 FROM countries a JOIN countries b ON a.id = ANY (ARRAY[1, orders])",
        "SELECT 1 FROM (VALUES (1), (orders)) v(a, orders)",
        "SELECT extract(day FROM orders), trim(both FROM orders), 1 IS DISTINCT FROM orders",
        "SELECT 'FROM orders', $$FROM orders$$ -- FROM orders\n/* FROM orders */",
        "WITH a AS (SELECT 1), orders(n) AS MATERIALIZED (SELECT 2) SELECT * FROM a, orders",
        "WITH RECURSIVE orders AS (SELECT 1 UNION SELECT 1 FROM orders) TABLE orders",
        "SELECT CASE WHEN a THEN comment ELSE drop END, execute, update FROM countries",
        "DECLARE orders int; r orders%ROWTYPE; BEGIN orders := 1; END",
        "DECLARE lock boolean; drop text; BEGIN lock = true; END",
        "BEGIN SELECT 1, 2 FROM countries INTO a, orders; RETURN orders; END",
        "BEGIN FETCH NEXT FROM orders INTO r; END",
        "BEGIN RAISE 'cannot create order from orders'; END",
        "BEGIN IF CASE WHEN a THEN listen ELSE lock END THEN RETURN; END IF; END",
        "SELECT 'english'::regconfig",
        "",
        "SELECT '",
        "SELECT /*",
        "SELECT $a$",
        "SELECT )) ("}) {
    expect_bodies({{code, ""}});
  }
}

TEST_F(EffectsTest, FindsWrites) {
  expect_statements(
      {{"UPDATE audit SET orders = 1, role = 2", "writes home"},
       {"INSERT INTO audit (orders) VALUES (1) ON CONFLICT (id) DO UPDATE SET a = 1, orders = 2",
        "writes home"},
       {"INSERT INTO audit SELECT * FROM countries RETURNING id, orders INTO a, orders",
        "writes home"},
       {"UPDATE ONLY countries AS c SET id = 1", "writes reference home"},
       {"DELETE FROM audit USING countries, \"Items\"", "writes sharded home"},
       {"WITH gone AS (DELETE FROM countries RETURNING *) SELECT 1 INTO n FROM gone",
        "writes reference home"},
       {"MERGE INTO audit USING \"Items\" ON true WHEN MATCHED THEN UPDATE SET a = 1",
        "writes sharded home"},
       {"MERGE INTO audit USING countries ON true WHEN MATCHED THEN UPDATE SET a = 1, orders = 2",
        "writes home"},
       {"INSERT INTO \"Items\" (id) VALUES (1)", "writes sharded"},
       {"TRUNCATE TABLE audit, countries", "writes reference home"},
       {"LOCK \"Items\" IN SHARE MODE", "writes sharded"},
       {"COPY \"Items\" (id) TO '/dev/null'", "sharded"},
       {"PERFORM FROM countries orders FOR NO KEY UPDATE OF orders", "writes"},
       {"NOTIFY orders", "writes"}});
}

TEST_F(EffectsTest, TellsTemporaryObjectsFromTheSchema) {
  expect_statements(
      {{"CREATE TABLE t (id int)", "writes schema"},
       {"IF true THEN NULL; ELSE ALTER TABLE audit ADD b int; END IF", "writes schema"},
       {"NULL; EXCEPTION WHEN others THEN DROP FUNCTION f", "writes schema"},
       {"WHILE true LOOP GRANT EXECUTE ON FUNCTION f TO r; END LOOP", "writes schema"},
       {"CASE x WHEN 1 THEN NULL; WHEN 2 THEN COMMENT ON TABLE audit IS ''; END CASE",
        "writes schema"},
       {"CASE WHEN x THEN CREATE INDEX ON audit (id); END CASE", "writes schema"},
       {"DROP TABLE IF EXISTS t; CREATE TEMP TABLE t (id int); CREATE INDEX i ON t (id)",
        "writes home state"},
       {"DROP TABLE t, audit", "writes schema home state"},
       {"CREATE TABLE pg_temp.t AS TABLE \"Items\"", "writes sharded home state"},
       {"LISTEN news", "home state"},
       {"PREPARE p AS SELECT 1", "home state"},
       {"EXECUTE 'DECLARE c CURSOR WITH HOLD FOR SELECT 1'", "home state"}});
  expect_bodies(
      {{"SELECT 1 INTO t", "writes schema"}, {"SELECT 1 INTO TEMP t", "writes home state"}});
}

TEST_F(EffectsTest, NamesSettings) {
  expect_statements(
      {{"SET LOCAL Work_Mem = '1MB'; SET app.\"User\" TO 1", "set app.user work_mem"},
       {"SET TIME ZONE 'UTC'; RESET ROLE; SET SCHEMA 'a'", "set role search_path timezone"},
       {"SET SESSION AUTHORIZATION a", "set session_authorization"},
       {"RESET ALL", "set unnamed"},
       {"SET CONSTRAINTS ALL DEFERRED", ""},
       {"PERFORM pg_catalog.set_config('App.id'::text, '1', true)", "set app.id"},
       {"PERFORM set_config('app.' || n, '1', false)", "set unnamed"},
       {"EXECUTE format('SET app.%I = 1', n)", "writes dynamic set unnamed"},
       {"EXECUTE 'SET app.x' || n || ' = 1'", "writes dynamic set unnamed"}});
}

TEST_F(EffectsTest, SearchesStringsWhereThereIsExecute) {
  expect_statements({{"EXECUTE 'SELECT 1 FROM \"Items\" WHERE id = $1' INTO n USING 1", "sharded"},
                     {"EXECUTE E'SELECT \\'\\'\\nFROM '\n'\"Items\"'", "sharded"},
                     {"EXECUTE 'SELECT set_config(''a.b'', '''', true)'", "set a.b"},
                     {"RETURN QUERY EXECUTE q", "writes dynamic"},
                     {"q := 'SELECT ' || c || ' FROM ' || '\"Items\"'; OPEN r FOR EXECUTE q",
                      "writes sharded dynamic"},
                     {"EXECUTE format('DROP TABLE %I', t)", "writes schema dynamic"},
                     {"EXECUTE q; RAISE 'create order failed'", "writes dynamic"},
                     {"FOR r IN EXECUTE 'TABLE ' || t LOOP NULL; END LOOP", "writes dynamic"},
                     {"DO $x$ BEGIN DELETE FROM \"Items\"; END $x$", "writes sharded"}});
}

TEST_F(EffectsTest, JudgesOtherLanguagesByAllTheirWords) {
  expect_bodies({{"return a + b", ""},
                 {"# it's a comment\nname = \"Items\"", "sharded"},
                 {"return plpy.execute('select 1')", "writes dynamic"},
                 {"my $r = spi_exec_query('select nextval(1)');", "writes dynamic draws"}});
}

TEST_F(EffectsTest, FollowsCallsOperatorsViewsAndTriggers) {
  function("ping", "SELECT pong()", 's');
  function("pong", "SELECT ping(), 1 <=> 2", 's');
  function("distance", "SELECT count(*) FROM recent", 's');
  catalog.operators["<=>"] = {"distance"};
  view("recent", "SELECT * FROM public.orders");
  view("stored", "SELECT * FROM public.orders", RelationKind::materialized_view);
  view("places", "SELECT (SELECT 1 FROM audit) FROM public.countries");
  function("stamp", "BEGIN PERFORM set_config('app.seen', '1', true); RETURN NEW; END");
  relation("audit").write_code = {"public.stamp()"};
  expect_bodies({{"SELECT ping()", "sharded"},
                 {"SELECT 1<=>-2", "sharded"},
                 {"SELECT ping", ""},
                 {"TABLE stored", "home"},
                 {"REFRESH MATERIALIZED VIEW stored", "writes sharded home"},
                 {"TABLE places", "home"},
                 {"DELETE FROM places", "writes reference home"},
                 {"DELETE FROM audit", "writes home set app.seen"}});
  EXPECT_FALSE(of("ping").unshareable);
  EXPECT_TRUE(of("stamp").unshareable);
}

TEST_F(EffectsTest, NamesWhatNeedsTheHomeShard) {
  for (const auto& [code, cause] :
       Cases{{"SELECT txid_current()", "its own txid_current()"},
             {"SELECT pg_advisory_xact_lock(1)", "locks of pg_advisory_xact_lock()"},
             {"SELECT now(), currval('s')", "Keep currval() out"},
             {"DELETE FROM countries", "reference table \"countries\""},
             {"INSERT INTO audit SELECT 1", "Shard \"audit\""}}) {
    EXPECT_NE(effects_of_code(code, catalog).home_hint.find(cause), std::string::npos) << code;
  }
}

TEST_F(EffectsTest, ReadsRulesAndExpressionsAsNoCommands) {
  relation("audit").code.policies = {{"lock IS NULL"}, {"listen > 0"}};
  relation("audit").write_code = {
      "CREATE RULE r AS ON UPDATE TO public.audit DO ( NOTIFY a; DELETE FROM public.countries; );"};
  derive_effects(catalog);
  EXPECT_EQ(relation("audit").on_read, Effects());
  EXPECT_EQ(describe(relation("audit").on_write), "writes reference home");
}

TEST_F(EffectsTest, JudgesFunctionsInCByVolatility) {
  catalog.functions["changing"].volatility = 'v';
  catalog.functions["steady"].volatility = 's';
  function("nextval", "SELECT 1");
  derive_effects(catalog);
  EXPECT_EQ(of("changing"), (Effects{.unshareable = true, .writes = true, .needs_primary = true}));
  EXPECT_EQ(of("steady"), Effects());
  EXPECT_EQ(describe(of("nextval")), "writes draws");
}

TEST_F(EffectsTest, SeesWhichRowsOnlySomeShardsHave) {
  EXPECT_TRUE(reads_uneven_rows("BEGIN PERFORM FROM audit; END", catalog));
  EXPECT_TRUE(reads_uneven_rows("BEGIN CREATE TABLE t AS TABLE orders; END", catalog));
  EXPECT_FALSE(reads_uneven_rows("BEGIN PERFORM FROM countries; LOCK orders; END", catalog));
}

TEST_F(EffectsTest, NoJumbleOfWordsHidesTheNextStatement) {
  const std::vector<std::string> parts = {
      "(",    ")",    "[",     ",",      ".",     "::",   "%",       "'a'",        "x",
      "with", "as",   "from",  "update", "set",   "case", "when",    "end",        "if",
      "for",  "drop", "table", "create", "index", "on",   "execute", "set_config", "||"};
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string body = "BEGIN ";
    for (std::size_t count = random() % 12; count > 0; --count)
      body += parts[random() % parts.size()] + ' ';
    ASSERT_TRUE(effects_of_code(body + "; DELETE FROM orders; END", catalog).uses_sharded) << body;
  }
}

TEST_F(EffectsTest, SettlesLongChains) {
  constexpr int kLength = 3000;
  for (int i = 0; i < kLength; ++i) {
    const std::string n = std::to_string(i);
    function("f" + n, std::string("SET app.s").append(n).append(" = 1; DELETE FROM t").append(n));
    table("t" + n, Distribution::home).write_code = {"f" + std::to_string(i + 1) + "()"};
  }
  function("f" + std::to_string(kLength), "SELECT f0() FROM public.orders");
  derive_effects(catalog);
  EXPECT_TRUE(of("f0").uses_sharded);
  EXPECT_TRUE(of("f0").unnamed_settings);
  EXPECT_EQ(of("f0").settings.size(), 16U);
}

}  // namespace
}  // namespace shoal::catalog
