"""shoal.hot_keys, shoal.shards and shoal.statements, and rebalancing by what they measure."""

import json
import re

import psycopg
import pytest

from harness import wire
from harness.jobs import finish
from harness.process import REPOSITORY, SHOAL, run, wait_for

pytestmark = pytest.mark.timeout(180)

TRAFFIC, LOOKS, REBALANCES = re.findall(
    r"```sql\n(.*?)```", (REPOSITORY / "docs/heat.md").read_text(), re.DOTALL
)
PLAN_BY_LOAD, REBALANCE_BY_SIZE = REBALANCES.splitlines()
CAUSES = """SELECT "table"::text, key, cause, remedy_sql FROM shoal.hot_keys
            WHERE cause IS NOT NULL"""


def psql(endpoint, script):
    return run(["psql", "-XAt", "-v", "ON_ERROR_STOP=1"], endpoint.env, script).stdout


def await_rows(endpoint, sql, wanted):
    try:
        wait_for(lambda: endpoint.sql(sql) == wanted, sql)
    finally:
        assert endpoint.sql(sql) == wanted


def forget_load(cluster):
    """Stops the extra routers, and lets a minute pass for their reports."""
    cluster.stop_extra_routers()
    cluster.home.sql("UPDATE shoal.heat_report SET made_at = made_at - interval '1 min'")


def test_every_way_of_naming_a_key_is_counted_once(cluster, db):
    """A new router counts its first 1,000 statements one by one."""
    odd, long = "it's \\ é", "é" * 5000
    db.execute("""
        CREATE TABLE named (k text, id bigserial, v int, PRIMARY KEY (k, id), UNIQUE (id));
        CREATE TABLE tokens (k uuid, v int) PARTITION BY LIST (v);
        CREATE TABLE tokens_1 PARTITION OF tokens FOR VALUES IN (1);
        CREATE FUNCTION touch(key text) RETURNS void LANGUAGE sql
          AS 'UPDATE named SET v = 1 WHERE k = key';
        SELECT shoal.distribute('named', 'k'), shoal.distribute('tokens', 'k');
        SELECT shoal.route_function('touch(text)', 'key');
        CREATE ROLE watcher LOGIN PASSWORD 'w';
        GRANT SELECT ON shoal.hot_keys, shoal.statements, shoal.shards, tokens TO watcher""")
    first, second = cluster.start_router(), cluster.start_router()
    token = "00000000-0000-0000-0000-00000000002a"
    one, other = first.connect(), second.connect(client_encoding="LATIN1")
    for connection in one, other:
        connection.execute("INSERT INTO named (k) VALUES (%s), (%s)", [odd, odd])
        connection.execute("INSERT INTO named (k) VALUES (lower(%s))", [odd])
        connection.execute("SELECT * FROM named WHERE k = %b", [odd])
        connection.execute("UPDATE named SET v = 2 WHERE k = ANY (%s)", [[odd]])
        connection.execute("SELECT * FROM named WHERE k = 'it''s \\ é'")
        connection.execute("SELECT touch(%s)", [odd])
        connection.execute("SELECT * FROM named WHERE k = %s", [long])
        connection.execute("SELECT * FROM named WHERE k IS NULL")
        connection.execute(f"INSERT INTO tokens_1 VALUES ('{token}', 1)")
        connection.execute("SELECT max(v) FROM named WHERE v IN (1, 2) AND k <> 'secret' -- too")
    one.execute("SELECT * FROM named WHERE k = '日本'")
    one.execute("PREPARE q (uuid) AS SELECT * FROM tokens WHERE k = $1")
    one.execute(f"EXECUTE q ('{token}')")
    with one.cursor().copy(f"COPY (SELECT * FROM tokens WHERE k = '{token}') TO STDOUT") as copy:
        assert len(list(copy)) == 2
    client = wire.Client(first)
    client.ok(f"BEGIN; DECLARE c CURSOR FOR SELECT * FROM tokens WHERE k = '{token}'; FETCH c")
    read = wire.parse("SELECT * FROM tokens WHERE k = $1") + wire.bind([token], portal="p")
    client.exchange(read, wire.message("S"))
    client.exchange(wire.execute("p", 1), wire.execute("p", 1), wire.message("S"))
    client.ok("COMMIT")
    watcher = cluster.router.connect(user="watcher", password="w")
    second.connect(user="watcher", password="w").execute("SELECT * FROM tokens WHERE v = 7")

    keys = """SELECT "table"::text, key, load, writes FROM shoal.hot_keys
              WHERE "table" IN ('named', 'tokens') AND key <> '日本' ORDER BY load DESC"""
    counted = [("named", odd, 12, 6), ("tokens", token, 6, 2), ("named", "é" * 127 + "...", 2, 0)]
    await_rows(cluster.router, keys, counted)
    own = ("SELECT * FROM tokens WHERE v = ?", "watcher", 1, 4, 4)
    await_rows(
        cluster.router,
        "SELECT * FROM shoal.statements WHERE statement ~ '(named|tokens) WHERE v'",
        [("SELECT max(v) FROM named WHERE v IN (?, ...) AND k <> ?", "postgres", 2, 4, 8), own],
    )
    assert watcher.execute("SELECT key FROM shoal.hot_keys").fetchall() == [(token,)]
    assert watcher.execute("SELECT * FROM shoal.statements").fetchall() == [own]
    db.execute("ALTER TABLE tokens ENABLE ROW LEVEL SECURITY")
    db.execute("REVOKE ALL ON shoal.statements FROM watcher")
    assert watcher.execute("SELECT key FROM shoal.hot_keys").fetchall() == []
    behind_the_view = "SELECT * FROM shoal.statement_heat((TABLE shoal.own_warrant))"
    assert watcher.execute(behind_the_view).fetchall() == []
    shown = other.execute("SELECT key FROM shoal.hot_keys WHERE \"table\" = 'named'::regclass")
    assert ("\\346\\227\\245\\346\\234\\254",) in shown.fetchall()

    # The dead router's part stays, and its successor starts from nothing.
    first.kill()
    cluster.start_router().sql("SELECT * FROM named WHERE k = %s", [odd])
    await_rows(cluster.router, keys, [("named", odd, 13, 6), *counted[1:]])


def test_each_cause_is_named_with_a_remedy_that_runs(new_cluster):
    cluster = new_cluster(2)
    admin = cluster.router
    admin.sql("""
        SELECT shoal.alter_shard('s0', region => 'us'), shoal.alter_shard('s1', region => 'eu');
        SELECT shoal.create_keyspace('times', 'timestamptz', strategy => 'range');
        SELECT shoal.create_keyspace('people', 'text', strategy => 'geo');
        SELECT shoal.assign('people', 'anna', 'eu');
        CREATE TABLE "Odd's" (at timestamptz DEFAULT now(), "The id" int,
                              PRIMARY KEY (at, "The id"));
        CREATE TABLE people (name text);
        CREATE TABLE files (tenant int, body text);
        SELECT shoal.distribute('"Odd''s"', 'at', 'times'), shoal.distribute('files', 'tenant'),
               shoal.distribute('people', 'name', 'people');
        CREATE ROLE watcher LOGIN PASSWORD 'w'; GRANT SELECT ON shoal.shards TO watcher""")
    flagged = "SELECT name, cause FROM shoal.shards WHERE is_hot"

    psql(cluster.start_router(), TRAFFIC)
    salt = "SELECT shoal.salt('public.likes', '7', 2);"
    await_rows(admin, "SELECT count(*) FROM shoal.statements", [(1,)])
    assert f"7|150|{salt}\nSELECT count(*) FROM likes WHERE fan = ?|1|2.0" in psql(admin, LOOKS)
    assert admin.sql(flagged) == [(cluster.shard_for("likes", 7).name, "hot key")]
    remedies = "SELECT remedy, remedy_sql FROM shoal.shards WHERE is_hot"
    assert admin.sql(remedies) == [("Salt it.", salt)]
    watcher = admin.connect(user="watcher", password="w")
    assert watcher.execute(remedies).fetchall() == [("Salt it.", None)]
    admin.sql("SELECT shoal.wait(%s)", [admin.value(salt)])
    ways = "SELECT shard, cause FROM shoal.hot_keys WHERE key = '7' ORDER BY shard"
    assert admin.sql(ways) == [("s0", None), ("s1", None)]

    forget_load(cluster)
    client = cluster.start_router().connect()
    for number in range(150):
        client.execute("""INSERT INTO "Odd's" ("The id") VALUES (%s)""", [number])
    hashing = """SELECT shoal.distribute('public."Odd''s"', 'The id', keyspace => 'integer');"""
    await_rows(admin, CAUSES, [('"Odd\'s"', None, "rising range key", hashing)])
    assert admin.sql(flagged) == [("s0", "rising range key")]
    with admin.connect() as connection, connection.transaction(force_rollback=True):
        assert connection.execute(hashing).fetchall()[0][0] is not None

    forget_load(cluster)
    client = cluster.start_router().connect()
    for name in ["anna"] * 150 + ["unassigned"]:
        client.execute("SELECT * FROM people WHERE name = %s", [name])
    await_rows(admin, CAUSES, [("people", "anna", "hot key", None)])
    assert b"anna".hex() not in str(cluster.home.sql("SELECT totals FROM shoal.heat_report"))

    forget_load(cluster)
    admin.sql("""
        CREATE FUNCTION files_of(t int) RETURNS bigint
          RETURN (SELECT count(*) FROM files WHERE tenant = t);
        SELECT shoal.route_function('files_of(int)', 't')""")
    psql(cluster.start_router(), "SELECT files_of(3);" * 150)
    causes = "SELECT key, cause FROM shoal.hot_keys WHERE cause IS NOT NULL"
    await_rows(admin, causes, [("3", "giant tenant")])

    forget_load(cluster)
    giant = cluster.keys("files")[1]
    admin.sql(f"""
        INSERT INTO files SELECT {giant}, repeat('x', 1000) FROM generate_series(1, 6000);
        INSERT INTO files SELECT n, repeat('x', 1000) FROM generate_series(1000, 5000) n""")
    pinning = f"SELECT shoal.move_key('public.files', '{giant}', 's1');"
    pinning += " SELECT shoal.rebalance(by => 'size');"
    await_rows(admin, CAUSES, [("files", str(giant), "giant tenant", pinning)])
    await_rows(
        admin, "SELECT name, cause FROM shoal.shards WHERE is_growing", [("s1", "giant tenant")]
    )
    psql(admin, pinning + "SELECT shoal.wait(max(id)) FROM shoal.jobs")
    owners = "SELECT DISTINCT shoal.shard_for('files', n::text) FROM generate_series(1000, 5000) n"
    assert admin.sql(owners) == [("s0",)] and cluster.shard_for("files", giant).name == "s1"
    assert psql(admin, REBALANCE_BY_SIZE) == "\n"

    cluster.shards[1].crash()
    assert admin.sql("SELECT name FROM shoal.shards WHERE bytes > 0") == [("s0",), ("s1",)]


def test_rebalancing_by_load(new_cluster):
    cluster = new_cluster(3)
    admin = cluster.router
    admin.sql("CREATE TABLE t (k int PRIMARY KEY); SELECT shoal.distribute('t', 'k')")
    for call, code in [("by => 'load'", "55000"), ("by => 'luck'", "22023")]:
        with pytest.raises(psycopg.Error) as caught:
            admin.sql(f"SELECT shoal.rebalance({call})")
        assert caught.value.sqlstate == code
    assert admin.value("SELECT shoal.rebalance('20MB', '1 min')") is None

    owners = "SELECT k, shoal.shard_for('t', k::text) FROM generate_series(1, 1000) k"
    busy = [key for key, shard in admin.sql(owners) if shard == "s1"][:240]
    client = cluster.start_router().connect()
    for key in busy:
        client.execute("INSERT INTO t VALUES (%s)", [key])
    await_rows(
        admin,
        "SELECT name, load, cause, remedy_sql FROM shoal.shards WHERE is_hot",
        [("s1", 240, "many keys", "SELECT shoal.rebalance(by => 'load');")],
    )
    dry_run = run([SHOAL, "rebalance", "--by", "load", "--dry-run", "--json"], admin.env).stdout
    assert [(row["source"], row["target"]) for row in json.loads(dry_run)] == [
        ("s1", "s0"),
        ("s1", "s2"),
    ]
    finish(admin, "rebalance(by => 'load')")
    shards = [shard for key, shard in admin.sql(owners) if key in busy]
    assert all(72 <= shards.count(shard.name) <= 88 for shard in cluster.shards)
    assert admin.value("SELECT count(*) FROM t") == 240
    assert admin.sql(PLAN_BY_LOAD) == []


def test_a_key_is_not_shown_under_a_table_that_may_not_have_it(cluster, db):
    db.execute("""
        CREATE TABLE pages (k text);
        CREATE TABLE secrets (k text);
        CREATE FUNCTION knows(key text) RETURNS bigint
          RETURN (SELECT count(*) FROM secrets WHERE k = key);
        SELECT shoal.distribute('pages', 'k', 'words'), shoal.distribute('secrets', 'k', 'words');
        SELECT shoal.route_function('knows(text)', 'key', 'words');
        CREATE ROLE onlooker LOGIN PASSWORD 'o';
        GRANT SELECT ON shoal.hot_keys, pages TO onlooker""")
    client = cluster.start_router().connect()
    client.execute("SELECT knows('password')")
    client.execute("SELECT * FROM pages WHERE k = 'index'")
    keys = "SELECT key FROM shoal.hot_keys WHERE keyspace = 'words' ORDER BY key"
    await_rows(cluster.router, keys, [("index",), ("password",)])
    onlooker = cluster.router.connect(user="onlooker", password="o")
    assert onlooker.execute(keys).fetchall() == [("index",)]

    # A sample of sizes outlives its table's name.
    owner = cluster.shard_for("secrets", "large")
    owner.sql("INSERT INTO secrets SELECT 'large' FROM generate_series(1, 50000)")
    sample = json.dumps(owner.value("SELECT shoal.largest_keys()"))
    with cluster.home.connect() as home, home.transaction(force_rollback=True):
        home.execute("SELECT shoal.record_size(%s, 0, %s)", [cluster.shards.index(owner), sample])
        db.execute("ALTER TABLE secrets RENAME TO renamed")
        large = """SELECT "table"::text FROM shoal.hot_keys WHERE key = 'large'"""
        assert home.execute(large).fetchall() == [("renamed",)]
    db.execute("GRANT SELECT ON renamed TO onlooker")
    assert ("password",) in onlooker.execute(keys).fetchall()
