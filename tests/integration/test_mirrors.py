"""The copy, the stream and the verification that carry a job's rows."""

import contextlib
from types import SimpleNamespace

import psycopg
import pytest

from harness.cluster import Router
from harness.jobs import await_job, clean_up, finish
from harness.mirrors import contents, copied_but_not_following
from harness.observe import assert_placed, wait_for_event
from harness.postgres import PASSWORD
from harness.process import SHOAL, memory_kb, run, wait_for

AWKWARD_TABLES = r"""
CREATE ROLE app LOGIN;
GRANT CREATE ON SCHEMA public TO app;
SET ROLE app;
CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN tenant AS int;
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE FUNCTION is_no_superuser(int) RETURNS boolean LANGUAGE sql IMMUTABLE
  AS $$SELECT current_user = 'app'$$;
CREATE TABLE heap (k int, doc json, at point, x float8);
CREATE TABLE indexed_heap (k int, tag text, n numeric);
CREATE INDEX ON indexed_heap (tag);
CREATE TABLE toasted (k int, id int, n int, body text, PRIMARY KEY (k, id));
ALTER TABLE toasted ALTER body SET STORAGE EXTERNAL;
CREATE TABLE by_index (k int, id int NOT NULL, n int, body text);
ALTER TABLE by_index ALTER body SET STORAGE EXTERNAL;
CREATE UNIQUE INDEX by_index_id ON by_index (id);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_id;
CREATE TABLE computed (k int, gone int, id int GENERATED ALWAYS AS IDENTITY, n int,
                       twice positive GENERATED ALWAYS AS (2 * n) STORED, PRIMARY KEY (k, n));
ALTER TABLE computed DROP gone;
CREATE TABLE typed (k tenant, m mood, ms mood[], p pair, ps pair[], d positive, b bytea, c char(3),
                    bits bit(3), day date, span interval, "we{i}rd ""%s" text, PRIMARY KEY (k, m));
CREATE TABLE parted (k int, n int, note text, UNIQUE (k, n) DEFERRABLE) PARTITION BY RANGE (n);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (3);
CREATE TABLE parted_high (note text, n int, k int);
ALTER TABLE parted ATTACH PARTITION parted_high DEFAULT;
CREATE TABLE secured (k int PRIMARY KEY, n int);
ALTER TABLE secured ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY everything ON secured USING (current_user = 'app');
CREATE TABLE checked (k int, n int CHECK (is_no_superuser(n)), note text);
"""
AWKWARD_ROWS = r"""
INSERT INTO heap SELECT nullif(k, 20), '{"a":  1}', point(k, 0.1), 0.1::float8 + 0.2
  FROM generate_series(1, 20) k, generate_series(1, 4);
INSERT INTO indexed_heap SELECT k, tag, n
  FROM generate_series(1, 20) k, unnest('{a,NULL}'::text[]) tag, unnest('{1.0,1.00}'::numeric[]) n;
INSERT INTO toasted SELECT k, 100 * k + i, 0, repeat(md5(k::text), 100)
  FROM generate_series(1, 20) k, generate_series(1, 3) i;
INSERT INTO by_index SELECT * FROM toasted;
INSERT INTO computed (k, id, n) OVERRIDING SYSTEM VALUE
  SELECT k, k, k FROM generate_series(1, 20) k;
INSERT INTO typed SELECT k, 'sad', '[2:3]={sad,NULL}', '(,)', '{"(1,x)",NULL}', 1, '\x00ff5c', 'a',
  '101', '2024-03-04', '-1 day -2 hours', E'\\N\t"\n' FROM generate_series(1, 20) k;
INSERT INTO parted SELECT k, n, 'x' FROM generate_series(1, 20) k, generate_series(1, 4) n;
INSERT INTO secured SELECT k, 0 FROM generate_series(1, 20) k;
INSERT INTO checked SELECT k, 0, E'\\N\t"\n' FROM generate_series(1, 20) k
"""
# They can be run again and again. Keys change too, and so enter and leave the legs.
AWKWARD_WRITES = r"""
UPDATE heap SET x = x + 1 WHERE k % 2 = 0 OR k IS NULL;
INSERT INTO heap SELECT k, 'null', NULL, '-0' FROM generate_series(1, 20) k, generate_series(1, 2);
DELETE FROM heap WHERE k % 5 = 0 AND at IS NULL;
UPDATE heap SET k = k + 1 WHERE k % 3 = 0;
UPDATE indexed_heap SET tag = CASE WHEN tag IS NULL THEN 'b' END WHERE scale(n) = 2;
UPDATE toasted SET n = n + 1;
UPDATE toasted SET k = k + 1 WHERE id % 100 = 1;
UPDATE toasted SET body = body || 'x' WHERE id % 100 = 2 AND k < 10;
UPDATE toasted SET id = id + 10000 WHERE id % 100 = 3;
UPDATE by_index SET k = k + 1, n = n + 1 WHERE id % 100 = 1;
DELETE FROM by_index WHERE id % 100 = 2 AND k % 2 = 0;
UPDATE computed SET n = n + 100;
UPDATE typed SET d = d + 1, p = (d, 'a "b"')::pair, ms = '{}', day = day + 1;
UPDATE typed SET m = 'fine' WHERE k % 2 = 0;
UPDATE parted SET n = 5 - n;
UPDATE secured SET n = n + 1;
UPDATE checked SET n = n + 1;
INSERT INTO checked SELECT k, -1 FROM generate_series(1, 20) k
"""
IDENTITIES = """
SELECT relname, relreplident,
       (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND indisreplident)
FROM pg_class c WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY 1
"""
HOSTILE_SETTINGS = [
    "DateStyle = 'SQL, DMY'",
    "IntervalStyle = sql_standard",
    "extra_float_digits = -5",
    "array_nulls = off",
    "statement_timeout = 1",
    "idle_in_transaction_session_timeout = 1",
    "default_transaction_read_only = on",
]


def write(connections, script):
    for statement in script.split(";\n"):
        for connection in connections:
            connection.execute(statement)


def wait(cluster, job):
    cluster.router.sql("SELECT shoal.wait(%s)", [job])


def assert_reverts_without_copying(cluster, job):
    revert = finish(cluster.router, f"revert({job})")
    assert cluster.home.value("SELECT copied_bytes FROM shoal.job WHERE id = %s", [revert]) == 0


def test_awkward_tables_move_and_come_back(new_cluster, plain):
    cluster = new_cluster(1)
    db = cluster.router.connect()
    apps = [cluster.router.connect(), plain.connect()]
    for app in apps:
        app.execute(AWKWARD_TABLES)
    tables = list(contents(plain, plain))
    db.execute("SELECT shoal.distribute(t, 'k') FROM unnest(%s::regclass[]) t", [tables])
    write(apps, AWKWARD_ROWS)
    identities = cluster.home.sql(IDENTITIES)
    cluster.add_shard(cluster.start_server())

    with copied_but_not_following(cluster, "shoal.rebalance()", *cluster.shards) as job:
        write(apps, AWKWARD_WRITES)
    wait(cluster, job)
    assert contents(cluster.router, plain) == contents(plain, plain)
    displaced = {row[0] for row in set(cluster.home.sql(IDENTITIES)) - set(identities)}
    assert {"heap", "by_index"} <= displaced and not {"toasted", "computed"} & displaced

    write(apps, AWKWARD_WRITES)
    cluster.add_shard(cluster.start_server())
    assert_reverts_without_copying(cluster, job)
    assert contents(cluster.router, plain) == contents(plain, plain)

    clean_up(cluster)
    assert contents(cluster.home, plain) == contents(plain, plain)
    for shard in cluster.shards:
        wait_for(lambda s=shard: s.sql(IDENTITIES) == identities, "the old replica identities")


def test_the_owner_wins_when_unique_values_collide(new_cluster, plain):
    cluster = new_cluster(3)
    s0, s1, s2 = cluster.shards
    both = [db := cluster.router.connect(), plain.connect()]
    write(
        both,
        """CREATE TABLE users (k int, id int, email text UNIQUE, bio text, PRIMARY KEY (k, id));
        ALTER TABLE users ALTER bio SET STORAGE EXTERNAL;
        CREATE TABLE filler (k int, id int, PRIMARY KEY (k, id))""",
    )
    db.execute("SELECT shoal.distribute('users', 'k'), shoal.distribute('filler', 'k')")
    write(both, "INSERT INTO users SELECT k, 0, k, repeat('x', 3000) FROM generate_series(1, 60) k")
    moving = [k for (k,) in s1.sql("SELECT k FROM users")]
    _, _, staying = cluster.keys("users")

    with copied_but_not_following(cluster, "shoal.drain_shard('s1')", s1, s2) as job:
        # The filler ends a batch, which then has rows whose addresses have passed to s2's own.
        write(
            both,
            f"""INSERT INTO users SELECT k, 1, 'new' || k, bio FROM users
              WHERE k = ANY ('{set(moving)}');
            INSERT INTO filler SELECT {moving[0]}, generate_series(1, 10000);
            UPDATE users SET email = 'was ' || email WHERE k = ANY ('{set(moving)}');
            INSERT INTO users SELECT {staying}, k, substr(email, 5) FROM users
              WHERE email LIKE 'was %' AND id = 0 AND k > 1;
            INSERT INTO users SELECT {staying}, -k, substr(email, 5) FROM users
              WHERE email LIKE 'was %' AND id = 1""",
        )
    wait(cluster, job)
    assert contents(cluster.router, plain) == contents(plain, plain)

    # Two shards keep s1 current. An address passes between them while one of them lags.
    early, late = (next(k for k in moving if cluster.shard_for("users", k) is s) for s in (s0, s2))
    write(both, f"INSERT INTO filler VALUES ({late}, 0)")
    wait_for(lambda: s1.sql("SELECT 1 FROM filler WHERE id = 0"), "the stream from s2")
    with s1.connect() as holder, holder.transaction():
        holder.execute("SELECT FROM shoal.mirror_position WHERE from_shard = 2 FOR UPDATE")
        write(
            both,
            f"""UPDATE users SET email = 'free' WHERE email = 'was new{late}';
            INSERT INTO users VALUES ({early}, 2, 'was new{late}')""",
        )
        wait_for(lambda: s1.sql(f"SELECT 1 FROM users WHERE k = {early} AND id = 2"), "the new row")
    assert_reverts_without_copying(cluster, job)
    assert contents(cluster.router, plain) == contents(plain, plain)


@pytest.fixture
def pair(new_cluster):
    """Two shards, with all the rows of `items` on the first."""
    cluster = new_cluster(1)
    cluster.router.sql("CREATE TABLE items (k int PRIMARY KEY, price numeric, note text)")
    cluster.router.sql("SELECT shoal.distribute('items', 'k')")
    cluster.router.sql("INSERT INTO items SELECT generate_series(1, 100), 1.0, 'x'")
    cluster.add_shard(cluster.start_server())
    return cluster


def test_a_corrupted_copy_stops_the_switch(pair):
    db = pair.router.connect()
    before = contents(pair.router, pair.home)
    with copied_but_not_following(pair, "shoal.rebalance()", *pair.shards) as job:
        changed, lost = [k for (k,) in pair.shards[1].sql("SELECT k FROM items LIMIT 2")]
        pair.shards[1].sql(
            f"""SET shoal.mover = on; SET shoal.moving = on;
            UPDATE items SET price = 1.00 WHERE k = {changed};
            DELETE FROM items WHERE k = {lost}"""
        )
    with pytest.raises(psycopg.errors.DataCorrupted) as failure:
        wait(pair, job)
    for word in "public.items", f"({changed})", f"({lost})":
        assert word in str(failure.value)
    assert db.execute("SELECT shoal.shard_for('items', %s)", [str(lost)]).fetchone() == ("s0",)
    assert contents(pair.router, pair.home) == before
    wait_for(lambda: not any(s.sql("TABLE shoal.spare") for s in pair.shards), "the clean-up")
    clean_up(pair)
    assert not pair.shards[1].sql("TABLE items")


def test_a_stale_row_waits_for_a_commit_that_is_still_prepared_on_its_owner(new_cluster):
    cluster = new_cluster(3)
    s0, s1, s2 = cluster.shards
    db = cluster.router.connect()
    db.execute("CREATE TABLE users (k int PRIMARY KEY, email text UNIQUE)")
    db.execute("SELECT shoal.distribute('users', 'k')")
    db.execute("INSERT INTO users SELECT k, k FROM generate_series(1, 40) k")
    moving = [k for (k,) in s1.sql("SELECT k FROM users")]
    finish(cluster.router, "drain_shard('s1')")
    early, late = (next(k for k in moving if cluster.shard_for("users", k) is s) for s in (s0, s2))

    def give(shard, key, email, ending="COMMIT"):
        shard.sql(
            f"""BEGIN; SET LOCAL session_replication_role = replica; SET LOCAL shoal.moving = on;
            UPDATE users SET email = '{email}' WHERE k = {key}; {ending}"""
        )

    def await_email(key, email):
        wait_for(lambda: (key, email) in s1.sql("TABLE users"), email)

    give(s2, late, "first")
    await_email(late, "first")
    # One transaction hands the address on, and s2 has yet to hear that it has committed.
    with s1.connect() as holder, holder.transaction():
        holder.execute("SELECT FROM shoal.mirror_position WHERE from_shard = 2 FOR UPDATE")
        give(s2, late, "wanted")
        give(s2, late, "last", "PREPARE TRANSACTION 'handover'")
        give(s0, early, "wanted")
        await_email(early, "wanted")
    wait_for_event([s2], "transactionid")
    s2.sql("COMMIT PREPARED 'handover'")
    await_email(late, "last")
    assert s1.sql("SELECT k FROM users WHERE email = 'wanted'") == [(early,)]


def test_tables_may_be_rewritten_while_they_are_copied_and_swept(pair):
    db = pair.router.connect()
    old = pair.home
    # A row to a page, so that there are several runs of pages, and few bytes.
    db.execute(
        """CREATE TABLE sparse (k int PRIMARY KEY, pad char(500)) WITH (fillfactor = 10);
        SELECT shoal.distribute('sparse', 'k')"""
    )
    db.execute("INSERT INTO sparse SELECT generate_series(1, 1500), ''")

    def rewrite(fillfactor):
        old.sql(f"SET shoal.broadcast = on; ALTER TABLE sparse SET (fillfactor = {fillfactor})")
        old.sql("VACUUM FULL sparse")

    job = pair.router.value("SELECT shoal.rebalance(max_rate => '500kB')")
    await_job(old, job, "copied_bytes > 20000")
    rewrite(100)
    wait(pair, job)
    assert db.execute("SELECT count(*) FROM sparse").fetchone() == (1500,)

    rewrite(10)
    db.execute("SELECT shoal.cleanup(%s)", [job])
    wait_for(lambda: old.value("SELECT count(*) FROM sparse") < 1500, "the clean-up")
    rewrite(100)
    clean_up(pair)
    assert sum(shard.value("SELECT count(*) FROM sparse") for shard in pair.shards) == 1500


def test_a_slot_that_holds_too_much_wal_is_dropped_and_the_job_copies_again(pair):
    db = pair.router.connect()
    db.execute("ALTER DATABASE postgres SET shoal.max_held_wal = '4MB'")
    with copied_but_not_following(pair, "shoal.rebalance()", *pair.shards) as job:
        db.execute("UPDATE items SET note = 'y'")
        pair.home.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 5000000))")
        wait_for(lambda: not pair.home.sql("TABLE pg_replication_slots"), "the slot to be dropped")
        pair.home.sql("ALTER DATABASE postgres RESET shoal.max_held_wal")
    wait(pair, job)
    assert db.execute("SELECT note, count(*) FROM items GROUP BY 1").fetchall() == [("y", 100)]
    assert pair.shards[1].sql("SELECT DISTINCT note FROM items") == [("y",)]


def test_a_huge_transaction_takes_little_memory_and_clients_cannot_mute_it(pair):
    job = finish(pair.router, "rebalance()")
    key = pair.keys("items")[1]
    peak = memory_kb(pair.router.process.pid, "VmHWM")
    # 200 MB in the stream, and little on disk.
    pair.shards[1].sql(
        f"""SELECT pg_logical_emit_message(true, 'shoal', 'mute');
        DO $$BEGIN FOR i IN 1..2000 LOOP
          UPDATE items SET note = repeat('z', 100000), price = i WHERE k = {key};
        END LOOP; END$$"""
    )
    assert_reverts_without_copying(pair, job)
    assert pair.home.value(f"SELECT price FROM items WHERE k = {key}") == 2000
    assert memory_kb(pair.router.process.pid, "VmHWM") - peak < 80_000


def test_changes_are_applied_once_through_crashes(new_cluster):
    cluster = new_cluster(2)
    db = cluster.router.connect()
    db.execute("CREATE TABLE log (k int, n int); SELECT shoal.distribute('log', 'k')")
    _, key = cluster.keys("log")
    finish(cluster.router, f"move_key('log', '{key}', 's0')")
    for round_, shard in enumerate(cluster.shards, 1):
        cluster.home.sql(f"INSERT INTO log SELECT {key}, 0 FROM generate_series(1, 15000)")
        wait_for(
            lambda r=round_: cluster.shards[1].value("SELECT count(*) FROM log") > (r - 1) * 15000,
            "a part of the transaction",
        )
        shard.crash()  # A slot then goes back to its last checkpoint.
        shard.start()
    cluster.home.sql(f"INSERT INTO log VALUES ({key}, 1)")
    wait_for(lambda: cluster.shards[1].sql("SELECT 1 FROM log WHERE n = 1"), "the last row")
    assert cluster.shards[1].value("SELECT count(*) FROM log") == 30001


def test_an_administrator_who_is_no_superuser_in_a_database_that_is_not_utf8(workspace, new_server):
    servers = [new_server(name) for name in ("s0", "s1")]
    verifier = servers[0].value("SELECT rolpassword FROM pg_authid WHERE rolname = 'postgres'")
    for server in servers:
        with server.connect(dbname="template1") as setup:
            setup.execute("DROP DATABASE postgres")
            setup.execute(f"CREATE ROLE admin LOGIN CREATEROLE REPLICATION PASSWORD '{verifier}'")
            setup.execute(
                "CREATE DATABASE postgres OWNER admin "
                "TEMPLATE template0 ENCODING WIN1252 LOCALE 'C'"
            )
        server.sql(
            """GRANT SELECT ON pg_authid TO admin;
            GRANT pg_read_all_stats, pg_signal_backend TO admin;
            GRANT SET ON PARAMETER session_replication_role TO admin"""
        )
    home, other = (server.url.replace("//postgres@", "//admin@") for server in servers)
    run([SHOAL, "init", home], {"PGPASSWORD": PASSWORD})
    address = SimpleNamespace(url=home, password=PASSWORD)
    with contextlib.closing(Router(address, workspace.folder("router"), "")) as router:
        db = router.connect(user="admin", client_encoding="UTF8")
        db.execute(
            "CREATE TABLE café (k text, v text, day date, x float8, span interval, a text[])"
        )
        db.execute("SELECT shoal.distribute('café', 'k')")
        # No other encoding has a character for this byte.
        values = r"convert_from('\x81', 'WIN1252'), '2024-03-04', pi(), '-1 d -2 h', '{NULL}'"
        fill = ";\n".join(f"INSERT INTO café VALUES ('é{k}', {values})" for k in range(20))
        write([db], fill)
        db.execute("SELECT shoal.add_shard('s1', %s)", [other])
        read = """SELECT k, ascii(v), day, x, span, a, count(*) FROM café
                  GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1"""
        before = db.execute(read).fetchall()
        for server in servers:
            for setting in HOSTILE_SETTINGS:
                server.sql(f"ALTER ROLE admin SET {setting}")
        db = router.connect(client_encoding="UTF8")
        job = finish(router, "rebalance()")
        assert db.execute(read).fetchall() == before
        assert 0 < servers[1].value("SELECT count(*) FROM café") < 20
        write([db], fill)
        finish(router, f"revert({job})")
        assert db.execute(read).fetchall() == [(*row[:-1], 2) for row in before]
        db.execute("SET ROLE admin")
        db.execute("CREATE TABLE thé (id int PRIMARY KEY, k text, v text, day date, x float8)")
        db.execute("INSERT INTO thé SELECT row_number() OVER (), k, v, day, x FROM café")
        finish(router, "create_copy('copié', 'thé', 'k')")
        copied = "SELECT id, k, ascii(v), day, x FROM {} ORDER BY id"
        rows = [db.execute(copied.format(table)).fetchall() for table in ("copié", "thé")]
        assert rows[0] == rows[1] != []


def test_obstacles_are_found_before_a_job_starts(new_cluster):
    cluster = new_cluster(2, wal_level="replica", max_replication_slots=1, max_wal_senders=1)
    db = cluster.router.connect()
    db.execute(
        """CREATE UNLOGGED TABLE scratch (k int);
        CREATE TABLE audited (k int);
        CREATE TRIGGER audit BEFORE UPDATE ON audited FOR EACH ROW
          EXECUTE FUNCTION suppress_redundant_updates_trigger();
        ALTER TABLE audited ENABLE ALWAYS TRIGGER audit;
        CREATE TABLE lax (k int);
        SELECT shoal.distribute(t, 'k') FROM unnest('{scratch,audited,lax}'::regclass[]) t"""
    )
    _, key = cluster.keys("lax")
    db.execute(f"INSERT INTO lax VALUES ({key})")
    db.execute("ALTER TABLE lax ADD CONSTRAINT negative CHECK (k < 0) NOT VALID")
    with pytest.raises(psycopg.Error) as failure:
        finish(cluster.router, "drain_shard('s1')")
    assert "cannot move rows on shard" in failure.value.diag.message_primary
    assert failure.value.diag.message_hint
    assert_placed(cluster, "lax", "k")

    found = cluster.shards[1].sql(
        "SELECT hint FROM shoal.move_obstacles(ARRAY(SELECT name FROM shoal.keyspace))"
    )
    remedies = ["wal_level", "max_replication_slots", "max_wal_senders", "SET LOGGED"]
    remedies += ["ENABLE TRIGGER audit", "drop the constraint"]
    assert [sum(remedy in hint for (hint,) in found) for remedy in remedies] == [1] * len(found)
