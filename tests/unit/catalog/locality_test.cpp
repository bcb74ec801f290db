#include <gtest/gtest.h>

#include <random>

#include "catalog/catalog.h"

namespace shoal::catalog {
namespace {

using Texts = std::initializer_list<const char*>;

// Items belong to orders, and both to tenants. The code under test is that of items.
class LocalityTest : public testing::Test {
 protected:
  LocalityTest() {
    Functions builtins;
    builtins["query_to_xml"].volatility = 'v';
    for (const char* name : {"count", "sum", "max", "array_agg"})
      builtins[name] = {.builtin = true, .aggregate = true};
    derive_builtin_effects(builtins);
    base.builtins = std::make_shared<const Functions>(std::move(builtins));
    base.keyspaces.resize(2);
    table("tenants", {{"id"}, {"n"}}, 0);
    table("orders", {{"id"}, {"tenant"}, {"n"}}, 1);
    table("items", {{"id"}, {"tenant"}, {"order_id"}, {"n"}}, 1).foreign_keys = {
        {.columns = {2}, .parent = 2, .parent_columns = {0}, .same_key = true},
        {.columns = {3}, .parent = 2, .parent_columns = {0}, .crosses_shards = true}};
    table("apart", {{"id"}, {"tenant"}}, 1).keyspace = 1;
    view("totals", {{"k"}, {"total"}}, "SELECT tenant, sum(n) FROM public.orders GROUP BY tenant");
    view("top", {{"tenant"}}, "SELECT tenant FROM public.orders LIMIT 3");
    function(base, "touch", "BEGIN UPDATE tenants SET n = 1 WHERE id = k; END", {{"v"}, {"k"}});
    function(base, "owner", "BEGIN RETURN (SELECT id FROM tenants WHERE id = $1); END", {{""}});
    function(base, "down", "BEGIN PERFORM touch(0, a); PERFORM down(b, b); END", {{"a"}, {"b"}});
    function(base, "spoil", "BEGIN a := 1; END", {{.name = "a", .output = true}});
  }

  Relation& table(const std::string& name, std::vector<Column> columns, std::size_t key) {
    return base.schemas["public"].relations[name] = {
               .schema = "public",
               .name = name,
               .distribution = Distribution::sharded,
               .columns = std::move(columns),
               .indexes = {{.columns = {0}, .unique = true, .primary = true}},
               .oid = ++last_oid,
               .key = {key},
               .key_types = {types::KeyType{}}};
  }

  void view(const std::string& name, std::vector<Column> columns, const std::string& query) {
    base.schemas["public"].relations[name] = {.name = name,
                                              .kind = RelationKind::view,
                                              .columns = std::move(columns),
                                              .view_sql = query,
                                              .oid = ++last_oid};
  }

  static void function(Catalog& to, const std::string& name, const std::string& body,
                       std::vector<Routine::Parameter> parameters = {}) {
    to.functions[name] = {.volatility = 'v', .bodies = {body}};
    to.functions[name].routines = {{.schema = "public",
                                    .language = Routine::Language::plpgsql,
                                    .code = {body},
                                    .parameters = std::move(parameters)}};
  }

  Relation with_trigger(const std::string& statements, bool for_each_row = true) const {
    Catalog catalog = base;
    function(catalog, "fire",
             "DECLARE v bigint; w bigint := NEW.tenant; r record; o orders; BEGIN " + statements +
                 "; RETURN NULL; END");
    Relation& items = catalog.schemas["public"].relations["items"];
    items.write_code = items.code.on_write = {"public.fire()"};
    items.code.causes["public.fire()"] = kInsert;
    catalog.transition_tables = {"added"};
    items.code.triggers = {
        {"public.fire()", "public", "fire", kInsert, for_each_row, {"added"}, items.oid}};
    derive_effects(catalog);
    return items;
  }

  Catalog base;
  Oid last_oid = 0;
};

TEST_F(LocalityTest, AcceptsRowsFoundThroughTheTriggersRow) {
  for (const char* code :
       Texts{"UPDATE tenants SET n = 1 WHERE id = NEW.tenant",
             "UPDATE items SET n = 1 WHERE id = OLD.id",
             ("UPDATE orders o SET n = (SELECT sum(n) FROM items WHERE order_id = o.id) "
              "WHERE id = NEW.order_id"),
             "DELETE FROM orders o WHERE (o.id, o.tenant) = (1, w)",
             "PERFORM FROM orders WHERE tenant IN (NEW.tenant, OLD.tenant)",
             "PERFORM FROM orders WHERE tenant = ANY (ARRAY[w, OLD.tenant]) AND n > 0",
             "PERFORM FROM orders WHERE tenant = w OR tenant = coalesce(NEW.tenant, OLD.tenant)",
             "v := CASE WHEN a THEN OLD.tenant ELSE NEW.tenant END; PERFORM touch(1, v)",
             "IF a THEN r := OLD; ELSE r = NEW; END IF; PERFORM touch(k => r.tenant, v => 1)",
             "SELECT * INTO STRICT o FROM orders WHERE tenant = w; PERFORM touch(1, o.tenant)",
             "SELECT n, tenant FROM items WHERE id = NEW.id INTO r.x, v; PERFORM touch(1, v)",
             ("FOR r IN SELECT id FROM orders WHERE tenant = w LOOP "
              "DELETE FROM orders WHERE id = r.id; END LOOP"),
             "PERFORM touch(1, owner(NEW.tenant::bigint)), down(w, w)",
             "PERFORM FROM tenants t LEFT JOIN orders o ON o.tenant = t.id WHERE t.id = w",
             "PERFORM FROM orders JOIN items USING (tenant) WHERE items.id = NEW.id",
             ("UPDATE tenants t SET n = (SELECT count(*) FROM orders WHERE tenant = t.id) WHERE id "
              "= w"),
             "IF EXISTS (SELECT FROM totals WHERE k = w) THEN RAISE 'no %', owner(w); END IF",
             "IF NEW.tenant IN (SELECT id FROM tenants WHERE n > 0) THEN NULL; END IF",
             "WITH a AS (SELECT * FROM orders) SELECT max(n) INTO v FROM a WHERE tenant = w",
             ("WITH RECURSIVE a AS (SELECT tenant FROM orders WHERE tenant = w UNION "
              "SELECT t.id FROM tenants t, a WHERE t.id = a.tenant) SELECT 1 INTO v FROM a"),
             "UPDATE tenants SET n = 1 FROM added WHERE tenants.id = added.tenant",
             "FOREACH v IN ARRAY NEW.tags LOOP PERFORM touch(v, NEW.tenant); END LOOP",
             "INSERT INTO orders SELECT NEW.*",
             "INSERT INTO orders VALUES (1, w); EXCEPTION WHEN others THEN NULL",
             "MERGE INTO tenants USING (SELECT w AS k) s ON id = k WHEN MATCHED THEN DELETE",
             "EXECUTE 'DELETE FROM orders WHERE tenant = $1' USING NEW.tenant",
             "EXECUTE format('SELECT %I FROM orders WHERE tenant = %L', c, w) INTO v",
             "EXECUTE 'INSERT INTO ' || quote_ident(c) || ' SELECT ($1).*' USING NEW",
             "EXECUTE format('NOTIFY %I, %L', a, b)"}) {
    const Relation items = with_trigger(code);
    EXPECT_FALSE(items.on_write.uses_sharded) << code << "\n"
                                              << items.code.of_writes(kInsert).stray;
  }
}

TEST_F(LocalityTest, RefusesRowsFoundAnyOtherWay) {
  for (const char* code :
       Texts{"PERFORM count(*) FROM orders",
             "DELETE FROM tenants WHERE id = NEW.id",
             "DELETE FROM tenants WHERE id = NEW.tenant + 1",
             "DELETE FROM tenants WHERE id = NEW.tenant OR n = 0",
             "DELETE FROM tenants WHERE NOT id = NEW.tenant",
             "DELETE FROM tenants WHERE id IN (NEW.tenant, 1)",
             "DELETE FROM tenants WHERE id = coalesce(NEW.tenant, 1)",
             "DELETE FROM tenants WHERE id = CASE WHEN a THEN 1 ELSE w END",
             "DELETE FROM apart WHERE tenant = NEW.tenant",
             "DELETE FROM orders WHERE id = NEW.n",
             "DELETE FROM orders WHERE tenant = tenant",
             "LOOP PERFORM touch(1, w); w := w + 1; END LOOP",
             "SELECT n INTO w FROM orders WHERE tenant = NEW.tenant; PERFORM touch(1, w)",
             "NEW.tenant := 1; PERFORM touch(1, NEW.tenant)",
             "FOR w IN 1..3 LOOP PERFORM touch(1, w); END LOOP",
             "FETCH c INTO w; PERFORM touch(1, w)",
             "CALL spoil(w); PERFORM touch(1, w)",
             "DECLARE x ALIAS FOR w; BEGIN x := 1; PERFORM touch(1, w); END",
             "<<b>> DECLARE x int := w; BEGIN b.x := 1; PERFORM touch(1, x); END",
             "SELECT tenant, id INTO o FROM orders WHERE tenant = w; PERFORM touch(1, o.tenant)",
             "PERFORM touch(w, 1)",
             "PERFORM down(w, 1)",
             "RAISE NOTICE '%', (SELECT count(*) FROM orders)",
             "PERFORM FROM orders o JOIN items i ON o.tenant = i.tenant",
             "PERFORM FROM orders o LEFT JOIN tenants t ON t.id = o.tenant AND o.tenant = w",
             "PERFORM FROM tenants t FULL JOIN added a ON t.id = a.tenant",
             "PERFORM FROM top WHERE tenant = w",
             "PERFORM FROM (SELECT tenant, count(*) OVER () FROM orders) s WHERE tenant = w",
             "PERFORM FROM orders WHERE tenant = w UNION SELECT FROM orders",
             "WITH g AS (DELETE FROM orders RETURNING *) SELECT 1 INTO v FROM g WHERE tenant = w",
             "INSERT INTO orders VALUES (1, 2); EXCEPTION WHEN others THEN NULL",
             "TRUNCATE orders",
             "FOREACH w IN ARRAY NEW.tags LOOP PERFORM touch(1, w); END LOOP",
             "WITH RECURSIVE a AS (TABLE b), b AS (TABLE orders) SELECT 1 INTO v FROM a",
             "PERFORM touch(1, f.w) FROM f()",
             "EXECUTE q",
             "EXECUTE 'DELETE FROM orders WHERE tenant = $1' USING NEW.n",
             "EXECUTE format('SELECT count(*) FROM %I', TG_TABLE_NAME) INTO v",
             "EXECUTE format('SELECT %s', q)",
             "PERFORM query_to_xml(q, true, true, '')"}) {
    const Relation items = with_trigger(code);
    EXPECT_TRUE(items.on_write.uses_sharded) << code;
    EXPECT_NE(items.code.of_writes(kInsert).stray, "") << code;
  }
}

TEST_F(LocalityTest, FindsRowsThatMayHaveMovedOnlyByTheirKey) {
  for (const char* code : Texts{
           "UPDATE orders SET tenant = NEW.n WHERE id = NEW.order_id",
           ("UPDATE orders SET tenant = NULL WHERE tenant = w; DELETE FROM orders WHERE id = "
            "NEW.order_id"),
           "UPDATE orders SET (n, tenant) = (SELECT w, 1) WHERE id = NEW.order_id",
           ("UPDATE orders SET tenant = 1 WHERE tenant = w RETURNING tenant INTO v; PERFORM "
            "touch(1, v)"),
           ("INSERT INTO orders VALUES (1, w) ON CONFLICT (id) DO UPDATE SET tenant = 1 RETURNING "
            "tenant INTO v; PERFORM touch(1, v)"),
           ("MERGE INTO orders USING (SELECT) s ON id = NEW.order_id WHEN MATCHED THEN UPDATE SET "
            "tenant = 1")}) {
    EXPECT_TRUE(with_trigger(code).on_write.uses_sharded) << code;
  }
  const Relation moving =
      with_trigger("UPDATE orders SET tenant = 1 WHERE id = NEW.order_id AND tenant = w");
  EXPECT_FALSE(moving.on_write.uses_sharded);
  EXPECT_EQ(moving.code.fires_once, kInsert);
  const Relation staying = with_trigger("UPDATE orders SET tenant = w WHERE id = NEW.order_id");
  EXPECT_FALSE(staying.on_write.uses_sharded);
  EXPECT_EQ(staying.code.fires_once, 0U);
}

TEST_F(LocalityTest, AsksForTheSchemaOfAnAmbiguousTable) {
  base.schemas["other"].relations["orders"] = {
      .schema = "other", .name = "orders", .columns = {{"x"}}, .oid = ++last_oid};
  EXPECT_TRUE(with_trigger("DELETE FROM orders WHERE tenant = w")
                  .code.of_writes(kInsert)
                  .stray.ends_with("write the schema before the name."));
  EXPECT_FALSE(with_trigger("DELETE FROM public.orders WHERE tenant = w").on_write.uses_sharded);
}

TEST_F(LocalityTest, KnowsStatementTriggersThatEachShardCanFire) {
  for (const char* code :
       Texts{"IF TG_OP = 'INSERT' THEN INSERT INTO orders SELECT id, tenant FROM added; END IF",
             ("UPDATE tenants SET n = n + s.c FROM (SELECT tenant, count(*) c FROM added GROUP BY "
              "1) s "
              "WHERE id = s.tenant"),
             "DELETE FROM orders WHERE tenant IN (SELECT tenant FROM added)"}) {
    const Relation items = with_trigger(code, false);
    EXPECT_EQ(items.code.fires_once, 0U) << code;
    EXPECT_EQ(items.code.of_writes(kInsert).stray, "") << code;
  }
  for (const char* code :
       Texts{"RAISE NOTICE 'once'", "NOTIFY changed", "IF FOUND THEN RETURN NULL; END IF",
             "INSERT INTO orders VALUES (1, 1)", "INSERT INTO orders SELECT count(*), 1 FROM added",
             "INSERT INTO orders SELECT id, tenant FROM added LIMIT 1",
             "IF (SELECT count(*) FROM added) > 9 THEN RETURN NULL; END IF",
             ("UPDATE tenants SET n = (SELECT count(*) FROM added) FROM added a "
              "WHERE id = a.tenant")}) {
    EXPECT_EQ(with_trigger(code, false).code.fires_once, kInsert) << code;
  }
}

TEST_F(LocalityTest, NoJumbleOfWordsHidesAStatement) {
  const std::vector<std::string> parts = {
      "(",  ")",   "[",    ",",      ".",    ":=",      "'%'",    "'%1$'", "v",      "into",
      "in", "for", "open", "return", "when", "execute", "format", "using", "select", "raise"};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string code;
    for (std::size_t count = random() % 8; count > 0; --count)
      code += parts[random() % parts.size()] + ' ';
    ASSERT_TRUE(with_trigger(code + "; DELETE FROM orders").on_write.uses_sharded) << code;
  }
}

}  // namespace
}  // namespace shoal::catalog
