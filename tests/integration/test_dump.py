"""pg_dump through a router, and its dumps restored on one server and on a cluster."""

import threading

import psycopg
import pytest

from harness.jobs import clean_up
from harness.observe import stored_rows
from harness.postgres import PROGRAMS
from harness.process import run

SCHEMA = """
CREATE ROLE clerk LOGIN PASSWORD 'secret';
CREATE SCHEMA "Sales" AUTHORIZATION clerk;
CREATE TYPE mood AS ENUM ('calm', 'angry');
CREATE TABLE countries (code text PRIMARY KEY, name text NOT NULL);
CREATE TABLE settings (id serial PRIMARY KEY, value text);
CREATE TABLE users (id bigserial PRIMARY KEY, email text UNIQUE, city text, mood mood,
                    country text REFERENCES countries);
CREATE TABLE "Sales".orders (id bigint GENERATED ALWAYS AS IDENTITY,
                             user_id bigint REFERENCES users,
                             total numeric, doubled numeric GENERATED ALWAYS AS (total * 2) STORED,
                             PRIMARY KEY (id));
ALTER TABLE "Sales".orders OWNER TO clerk;
CREATE TABLE reviews (user_id bigint REFERENCES users, order_id bigint,
                      setting int REFERENCES settings,
                      FOREIGN KEY (order_id) REFERENCES "Sales".orders (id) DEFERRABLE);
CREATE TABLE events (user_id bigint, day int) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF events DEFAULT;
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NEW.city := upper(NEW.city); RETURN NEW; END $$;
CREATE TRIGGER shout BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION shout();
CREATE FUNCTION spent(who bigint) RETURNS numeric LANGUAGE sql STABLE
AS 'SELECT sum(total) FROM "Sales".orders WHERE user_id = who';
CREATE VIEW calm AS SELECT id FROM users WHERE mood = 'calm';
GRANT SELECT ON ALL TABLES IN SCHEMA public TO clerk;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO clerk;
"""
PLACEMENTS = """
BEGIN;
SELECT shoal.replicate('countries'), shoal.distribute('users', 'id'),
       shoal.distribute('"Sales".orders', 'user_id'), shoal.distribute('events', 'user_id');
SELECT shoal.distribute('reviews', 'user_id'),
       shoal.scope_foreign_key('reviews', 'reviews_order_id_fkey', 'cluster');
SELECT shoal.create_index('users', 'city'), shoal.route_function('spent(bigint)', 'who');
COMMIT;
"""
ROWS = """
INSERT INTO countries VALUES ('fr', 'France');
INSERT INTO settings (value) VALUES ('a'), ('b');
INSERT INTO users (email, city, mood, country) VALUES {users};
INSERT INTO "Sales".orders (user_id, total) VALUES {pairs};
INSERT INTO reviews VALUES (1, 2, 1), (2, 3, 2), (3, 4, 1);
INSERT INTO events VALUES {pairs};
CREATE MATERIALIZED VIEW moods AS SELECT mood, count(*), E'a\\n           b' AS "odd one"
FROM users, (SELECT) AS once GROUP BY mood;  -- With two tables, all versions print it alike.
GRANT SELECT ON moods TO clerk;
""".format(
    users=", ".join(f"('{i}@x', 'town {i % 3}', 'calm', 'fr')" for i in range(20)),
    pairs=", ".join(f"({i}, {i})" for i in range(1, 21)),
)
INTROSPECTION = r"""
\t off
\d users
\d countries
\d "Sales".orders
\d+ moods
\d early
\d reviews
\d settings
SELECT tgname FROM pg_trigger WHERE NOT tgisinternal AND tgrelid = 'users'::regclass;
SELECT t.tgname, t.tableoid::regclass FROM pg_catalog.pg_trigger AS t WHERE NOT tgisinternal
GROUP BY t.oid;
SELECT count(*) FROM (TABLE pg_trigger) t WHERE NOT tgisinternal;
SELECT trigger_name FROM information_schema.triggers;
SELECT conname FROM pg_constraint WHERE conrelid = 'reviews'::regclass ORDER BY 1;
WITH pg_trigger AS (SELECT 1 AS oid) SELECT * FROM pg_trigger;
"""


def pg_dump(endpoint, *options, **environment):
    return run([PROGRAMS / "pg_dump", *options], endpoint.env | environment).stdout


def psql(endpoint, script, *options):
    command = [PROGRAMS / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *options]
    return run(command, endpoint.env, stdin=script).stdout


def pg_restore(endpoint, archive, *options):
    command = [PROGRAMS / "pg_restore", "--exit-on-error", "--dbname=postgres", *options, archive]
    run(command, endpoint.env)


def restore(router, archive, calls):
    pg_restore(router, archive, "--section=pre-data")
    psql(router, calls, "--single-transaction", "--file=-")
    pg_restore(router, archive, "--section=data", "--jobs=3")
    pg_restore(router, archive, "--section=post-data", "--jobs=3")


def contents(dump):
    """Rows come in any order, and psql's commands hold a random key."""
    return sorted(line for line in dump.splitlines() if "restrict " not in line)


def drop_objects(endpoint):
    endpoint.sql(
        'DROP SCHEMA IF EXISTS public, "Sales" CASCADE;'
        "CREATE SCHEMA public AUTHORIZATION pg_database_owner;"
        "GRANT USAGE ON SCHEMA public TO PUBLIC;"
        "COMMENT ON SCHEMA public IS 'standard public schema'"
    )


@pytest.fixture
def expected(cluster, plain):
    """Fills the cluster, and gives one server's dump of the same statements."""
    for endpoint in cluster.router, plain:
        drop_objects(endpoint)
    psql(cluster.router, SCHEMA + PLACEMENTS + ROWS)
    psql(plain, SCHEMA + ROWS)
    return contents(pg_dump(plain))


def test_dumps_and_catalogs_are_one_servers(cluster, plain, expected):
    assert psql(cluster.router, INTROSPECTION) == psql(plain, INTROSPECTION)
    dump = pg_dump(cluster.router)
    assert contents(dump) == expected
    assert "shoal" not in dump
    as_clerk = pg_dump(cluster.router, PGUSER="clerk", PGPASSWORD="secret", PGAPPNAME="backup")
    assert contents(as_clerk) == expected
    options = "--inserts", "--quote-all-identifiers", "--clean"
    assert contents(pg_dump(cluster.router, *options)) == contents(pg_dump(plain, *options))

    drop_objects(plain)
    psql(plain, dump)
    assert contents(pg_dump(plain)) == expected


def test_an_archive_restores_with_its_placements(cluster, expected, tmp_path):
    router, archive = cluster.router, tmp_path / "archive"
    pg_dump(router, "--format=custom", f"--file={archive}")
    calls = psql(router, "TABLE shoal.placement_calls")
    described = "TABLE shoal.tables ORDER BY 1, 2; SELECT count(*) FROM shoal.indexes;"
    described += "TABLE shoal.functions"
    placed = psql(router, described)

    drop_objects(router)
    restore(router, archive, calls)
    assert psql(router, described) == placed
    assert contents(pg_dump(router)) == expected
    assert all(shard.sql("SELECT id FROM users") for shard in cluster.shards)
    assert router.value("INSERT INTO users (email) VALUES ('new') RETURNING id") == 21


KEYSPACES = """
BEGIN;
SELECT shoal.alter_shard('s1', weight => 2);
SELECT shoal.create_keyspace('listed', 'text', 'directory'),
       shoal.create_keyspace('geo', 'int', 'geo'),
       shoal.create_keyspace('ring', 'int', placement => 'ring'),
       shoal.create_keyspace('ranged', 'int, timestamptz', 'range');
SELECT shoal.assign('listed', n || $$ "it's", \\ $$, 's' || n % 2),
       shoal.assign('geo', n::text, ('{us, eu}'::text[])[1 + n % 2]) FROM generate_series(1, 20) n;
SELECT shoal.split('ranged', '1', 's1'), shoal.merge('ranged', '1', 's1');
SELECT shoal.split('ranged', '5', 's0'), shoal.split('ranged', '9, 2026-01-02 03:00+05', 's1');
SELECT shoal.auto_split('ranged', '1GB');
CREATE TABLE listed (k text PRIMARY KEY);
CREATE TABLE geo (k int PRIMARY KEY);
CREATE TABLE ring (k int, id serial PRIMARY KEY);
ALTER TABLE ring REPLICA IDENTITY USING INDEX ring_pkey;
CREATE TABLE ranged (k int, at timestamptz, PRIMARY KEY (k, at));
SELECT shoal.distribute(name::regclass, CASE name WHEN 'ranged' THEN 'k, at' ELSE 'k' END, name)
FROM unnest('{listed, geo, ring, ranged}'::text[]) AS name;
SELECT shoal.wait(shoal.move_key('ring', '1', CASE shoal.shard_for('ring', '1') WHEN 's0' THEN 's1'
                                              ELSE 's0' END));
SELECT shoal.move_key('ranged', '3', 's1'), shoal.move_key('geo', '1', 's1');
COMMIT;
INSERT INTO listed SELECT n || $$ "it's", \\ $$ FROM generate_series(1, 20) n;
INSERT INTO geo SELECT generate_series(1, 20);
INSERT INTO ring SELECT generate_series(1, 20);
INSERT INTO ranged SELECT n, '2026-01-02 00:00+00' FROM generate_series(-2, 20) n;
"""


@pytest.mark.timeout(180)
def test_every_kind_of_keyspace_restores_on_a_new_cluster(new_cluster, tmp_path):
    def layout(cluster):
        views = ["keyspaces", "placements", "assignments", "pins", "placement_calls"]
        tables = ["listed", "geo", "ring", "ranged"]
        return [sorted(cluster.router.sql(f"TABLE shoal.{view}"), key=repr) for view in views] + [
            stored_rows(cluster, f"TABLE {table}") for table in tables
        ]

    old, new, archive = new_cluster(2), new_cluster(2), tmp_path / "archive"
    for cluster in old, new:
        cluster.router.sql("SELECT shoal.alter_shard('s0', region => 'us')")
        cluster.router.sql("SELECT shoal.alter_shard('s1', region => 'eu')")
    psql(old.router, KEYSPACES)
    pg_dump(old.router, "--format=custom", f"--file={archive}")
    # The job that is keeping has a publication, and has changed that identity.
    dump = pg_dump(old.router)
    assert "shoal" not in dump and "IDENTITY FULL" not in dump and "USING INDEX ring_pkey" in dump
    style = "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata';"
    restore(new.router, archive, psql(old.router, style + "TABLE shoal.placement_calls"))
    clean_up(old)
    assert layout(new) == layout(old)
    assert len(new.router.sql("TABLE shoal.pins")) == 3


def test_a_materialized_view_keeps_its_column_names(cluster, plain, db, accounts):
    db.execute("CREATE MATERIALIZED VIEW total (n) AS SELECT count(*) FROM accounts")
    psql(plain, pg_dump(cluster.router))
    assert plain.sql("SELECT n FROM total") == [(100,)]


def test_large_objects_restore(cluster, db):
    db.execute("SELECT lo_from_bytea(4242, 'abc'); COMMENT ON LARGE OBJECT 4242 IS 'letters'")
    dump = pg_dump(cluster.router, "--exclude-schema=public")
    db.execute("SELECT lo_unlink(4242)")
    psql(cluster.router, dump)
    restored = "SELECT lo_get(4242), obj_description(4242, 'pg_largeobject'), lo_unlink(4242)"
    assert db.execute(restored).fetchone() == (b"abc", "letters", 1)


def test_id_functions_restore_with_and_without_a_cluster(cluster, db, new_server):
    db.execute(
        "CREATE TABLE posts (id bigint PRIMARY KEY DEFAULT shoal.snowflake('2015-01-01 00:00+00'),"
        " tag uuid DEFAULT shoal.uuidv7(), n int); SELECT shoal.distribute('posts', 'id')"
    )
    db.execute("INSERT INTO posts (n) VALUES (0)")
    dump = pg_dump(cluster.router, "--clean", "--if-exists")
    server = new_server()
    for endpoint in server, cluster.router:
        psql(endpoint, dump)
        endpoint.sql("INSERT INTO posts (n) SELECT generate_series(1, 2000)")
        assert endpoint.sql(
            "SELECT count(DISTINCT id), count(DISTINCT tag),"
            " min(id) = min(id) FILTER (WHERE n = 0),"
            " (max(id) >> 22) - (min(id) >> 22) < 60000 FROM posts"
        ) == [(2001, 2001, True, True)]
    assert (
        server.value(
            "SELECT count(*) FROM pg_proc WHERE pronamespace::regnamespace::text = 'shoal'"
        )
        == 2
    )


def test_a_dump_sees_whole_transfers(cluster, db, accounts):
    stop = threading.Event()

    def transfer():
        while not stop.is_set():
            with db.transaction():
                db.execute("UPDATE accounts SET balance = balance - 1 WHERE id = %s", accounts[1:2])
                db.execute("UPDATE accounts SET balance = balance + 1 WHERE id = %s", accounts[3:])

    writer = threading.Thread(target=transfer)
    writer.start()
    try:
        dumps = [pg_dump(cluster.router, "--data-only") for _ in range(3)]
    finally:
        stop.set()
        writer.join()
    for dump in dumps:
        rows = [line.split("\t") for line in dump.splitlines() if "\t" in line]
        assert (len(rows), sum(int(row[1]) for row in rows)) == (100, 10000)


def test_a_parallel_dump_has_the_exported_snapshot(cluster, db, accounts, tmp_path):
    db.execute("CREATE TABLE notes AS SELECT 'old' AS body")
    expected = contents(pg_dump(cluster.router))
    exporter = cluster.start_router().connect()
    exporter.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [snapshot] = exporter.execute("SELECT pg_export_snapshot()").fetchone()
    for name, options in ("own", []), ("given", [f"--snapshot={snapshot}"]):
        folder = tmp_path / name
        pg_dump(cluster.router, "--format=directory", "--jobs=2", f"--file={folder}", *options)
        assert contents(run([PROGRAMS / "pg_restore", "--file=-", folder]).stdout) == expected
        db.execute("UPDATE accounts SET balance = 0; UPDATE notes SET body = 'new'")


def test_only_one_snapshot_of_all_shards_can_be_imported(cluster, db, accounts):
    exporters = []

    def export(isolation):
        exporters.append(cluster.router.connect())
        exporters[-1].execute(f"BEGIN ISOLATION LEVEL {isolation}")
        return exporters[-1].execute("SELECT pg_export_snapshot()").fetchone()[0].split(",")

    before = export("REPEATABLE READ")
    db.execute("UPDATE accounts SET balance = 0")
    after = export("REPEATABLE READ")
    for start, ids, sqlstate in [
        ("", before[:2] + after[2:], "0A000"),
        ("", export("READ COMMITTED"), "0A000"),
        ("", ["nonsense"], "22023"),
        ("SELECT 1;", before, "25001"),
    ]:
        db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {start}")
        with pytest.raises(psycopg.Error) as raised:
            db.execute(f"SET TRANSACTION SNAPSHOT '{','.join(ids)}'")
        assert raised.value.sqlstate == sqlstate
        db.execute("ROLLBACK")
