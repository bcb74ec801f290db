"""shoal.read_from = replica. A replica whose replay is paused shows what a late one would."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import jobs
from harness.bank import Bank
from harness.cluster import Cluster
from harness.observe import wait_for_event
from harness.postgres import FAST_SETTINGS
from harness.process import wait_for

SERVER = "current_setting('port')::int"
SCHEMA = """
CREATE TABLE items (k int, id serial PRIMARY KEY, n int NOT NULL, code text UNIQUE, tag text);
CREATE TABLE colours (name text PRIMARY KEY, n int);
CREATE TABLE notes (id int PRIMARY KEY, n int);
CREATE UNLOGGED TABLE scratch AS SELECT 1 AS n;
CREATE TABLE stock (k int PRIMARY KEY, n int NOT NULL);
SELECT shoal.distribute('items', 'k'), shoal.distribute('stock', 'k'), shoal.replicate('colours');
INSERT INTO stock SELECT k, 0 FROM generate_series(1, 20) k;
INSERT INTO items (k, n, code, tag) SELECT k, 0, 'c' || k, 't' || k FROM generate_series(1, 20) k;
INSERT INTO colours VALUES ('red', 0);
INSERT INTO notes VALUES (1, 0);
CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS 'UPDATE notes SET n = n + 1 RETURNING n';
CREATE FUNCTION fickle() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION steady() RETURNS int LANGUAGE sql STABLE AS 'SELECT n FROM notes';
CREATE FUNCTION locks() RETURNS bool LANGUAGE sql STABLE AS 'SELECT pg_try_advisory_xact_lock(1)';
CREATE VIEW last_id AS SELECT last_value FROM items_id_seq
"""


class Replicated:
    """Two shards, of which s0 has one replica and s1 has two."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.admin = cluster.router
        self.admin.sql(SCHEMA)
        self.keys = cluster.keys("stock")
        self.primary_of = {}
        for primary in cluster.shards[0], cluster.shards[1], cluster.shards[1]:
            replica = cluster.start_replica(primary)
            self.admin.sql("SELECT shoal.add_replica(%s, %s)", [primary.name, replica.url])
            self.primary_of[replica] = primary
        self.replicas = list(self.primary_of)
        self.ports = {replica.port for replica in self.replicas}
        # It takes no paused replica for a lagging one, so only the promises keep reads from them.
        self.router = cluster.start_router(max_replica_lag=60, threads=1)

    def catch_up(self):
        for replica, primary in self.primary_of.items():
            replica.catch_up_with(primary)

    def point(self, shard):
        return f"SELECT n, {SERVER} FROM stock WHERE k = {self.keys[shard]}"

    def is_served(self, client, query):
        """Whether a replica answers `query`, whose last column is SERVER."""
        return {row[-1] for row in client.execute(query).fetchall()} <= self.ports

    def settle(self, client):
        self.catch_up()
        everywhere = f"SELECT {SERVER} FROM stock"
        wait_for(lambda: self.is_served(client, everywhere), "reads to reach the replicas")
        return client

    def reader(self, router=None):
        return self.settle((router or self.router).connect(options="-c shoal.read_from=replica"))

    def reader_on(self, replica):
        def attempt():
            client = self.reader()
            return one(client, self.point(1))[1] == replica.port and client

        return wait_for(attempt, f"a session on {replica.name}")

    @contextlib.contextmanager
    def paused(self, *replicas):
        with contextlib.ExitStack() as stack:
            for replica in replicas or self.replicas:
                replica.pause_replay()
                stack.callback(replica.resume_replay)
            yield


def one(client, query, parameters=None):
    [row] = client.execute(query, parameters).fetchall()
    return row


@pytest.fixture(scope="module")
def replicated_cluster(workspace):
    settings = FAST_SETTINGS | {"max_standby_streaming_delay": "0", "hot_standby_feedback": "on"}
    with contextlib.closing(Cluster(workspace, settings, 2)) as cluster:
        yield Replicated(cluster)


@pytest.fixture
def world(replicated_cluster):
    yield replicated_cluster
    for router in replicated_cluster.router, replicated_cluster.admin:
        router.close_clients()
        router.check()


def test_the_setting(world):
    db = world.router.connect()
    assert one(db, "SHOW shoal.read_from") == ("primary",)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="primary, replica"):
        db.execute("SET shoal.read_from = nearest")
    world.reader()
    assert not world.is_served(db, world.point(1))
    db.execute("SET shoal.read_from = replica")
    world.settle(db)
    db.execute("RESET shoal.read_from")
    assert not world.is_served(db, world.point(1))

    db.execute(
        "CREATE ROLE analyst LOGIN PASSWORD 'pw'; GRANT SELECT ON stock TO analyst;"
        "ALTER ROLE analyst SET shoal.read_from = replica"
    )
    analyst = world.settle(world.router.connect(user="analyst", password="pw"))
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        analyst.execute("SELECT * FROM notes")


def test_reads_are_spread_and_shared(world):
    for replica in world.replicas[1:]:
        busy = world.reader_on(replica)
    seen = set()
    wait_for(
        lambda: (
            seen.update(one(busy, world.point(1))[1] for _ in range(200))
            or seen >= {replica.port for replica in world.replicas[1:]}
        ),
        "a session that never pauses to take turns",
    )
    # Only shared reads have their literals lifted.
    lifted = "SELECT count(*) FROM pg_stat_activity WHERE query ~ '^SELECT n FROM stock.*[$]1'"
    plain = f"SELECT n FROM stock WHERE k = {world.keys[1]}"
    wait_for(
        lambda: one(busy, plain) and any(r.value(lifted) for r in world.replicas),
        "a shared read on a replica",
    )


def test_each_kind_of_read_stays_on_replicas(world):
    queries = [
        f"SELECT n FROM stock WHERE k = {world.keys[1]}",
        "SELECT n FROM stock WHERE k IN (1, 2, 3, 4, 5, 6) ORDER BY k",
        "SELECT count(*), sum(n) FROM stock",
        "SELECT k, n FROM stock ORDER BY n, k LIMIT 3",
        "SELECT n, count(*), avg(k) FROM stock GROUP BY n ORDER BY n",
        "SELECT sum(s.n + o.n) FROM stock s JOIN notes o ON o.id <= s.k",
        "SELECT sum(a.n) FROM stock a JOIN stock b ON a.k = b.k + 1",
        "SELECT n FROM items WHERE id = 7",
        "SELECT n FROM items WHERE code = 'c8'",
        "SELECT n FROM colours",
        "SELECT steady(), now() > '2000-01-01', random() < 2",
    ]
    db = world.reader()
    before = [world.admin.sql(query) for query in queries]
    with world.paused():
        for table in "stock", "items", "notes", "colours":
            world.admin.sql(f"UPDATE {table} SET n = n + 1")
        for query, old in zip(queries, before, strict=True):
            assert world.admin.sql(query) != old
            for prepare in False, False, True:
                assert db.execute(query, prepare=prepare).fetchall() == old, query
        with pytest.raises(psycopg.errors.DivisionByZero):
            db.execute("SELECT 1 / (n - n) FROM stock")
        assert db.execute(queries[0]).fetchall() == before[0]


def test_what_stays_on_primaries(world):
    db = world.reader()
    key = world.keys[1]
    for query in [
        f"SELECT {SERVER} FROM stock WHERE k = {key} FOR UPDATE",
        f"SELECT {SERVER} FROM stock FOR KEY SHARE",
        f"WITH w AS (UPDATE stock SET n = n WHERE k = {key} RETURNING n) SELECT {SERVER} FROM w",
        f"SELECT fickle(), {SERVER} FROM stock WHERE k = {key}",
        f"SELECT bump(), {SERVER}",
        f"SELECT locks(), {SERVER}",
        f"SELECT nextval('items_id_seq'), {SERVER}",
        f"SELECT last_value, {SERVER} FROM last_id",
        f"SELECT pg_advisory_xact_lock(1), {SERVER}",
        f"SELECT pg_notify('a', 'b'), {SERVER}",
        f"SELECT txid_current(), {SERVER}",
        f"SELECT n, {SERVER} FROM scratch",
        f"SELECT count(*), {SERVER} FROM pg_stat_activity",
        f"SELECT name, {SERVER} FROM shoal.shards",
    ]:
        assert not world.is_served(world.settle(db), query), query
    for start, end in [
        ("BEGIN", "COMMIT"),
        ("BEGIN READ ONLY, ISOLATION LEVEL REPEATABLE READ", "COMMIT"),
        ("SET default_transaction_isolation = serializable", "RESET default_transaction_isolation"),
        ("CREATE TEMP TABLE mine ()", "DROP TABLE mine"),
        ("LISTEN news", "UNLISTEN news"),
        ("SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock(1)"),
    ]:
        world.settle(db).execute(start)
        assert not any(world.is_served(db, world.point(1)) for _ in range(8)), start
        db.execute(end)


def test_a_session_sees_its_own_writes(world):
    add = "UPDATE stock SET n = n + 1"
    add_one = f"{add} WHERE k = {world.keys[1]}"
    point, total = f"SELECT n FROM stock WHERE k = {world.keys[1]}", "SELECT sum(n) FROM stock"
    cases = [
        ([add_one], point),
        ([add], total),
        (["BEGIN", add, "COMMIT"], point),
        ([f"SET LOCAL synchronous_commit = off; {add_one}"], point),
        (["SET shoal.read_from = 'primary'", add_one, "SET shoal.read_from = replica"], point),
        (["SELECT bump()"], "SELECT n FROM notes"),
        (["DO $$ BEGIN PERFORM bump(); END $$"], "SELECT steady()"),
        (["UPDATE colours SET n = n + 1"], "SELECT sum(c.n) FROM stock, colours c"),
        (["INSERT INTO items VALUES (3, 500, 0, 'new')"], "SELECT k FROM items WHERE code = 'new'"),
        (["UPDATE items SET k = k + 1 WHERE id = 5"], "SELECT k FROM items WHERE id = 5"),
    ]
    bystander, writers = world.reader(), [world.reader() for _ in cases]
    before = {read: world.admin.sql(read) for _, read in cases}
    with world.paused():
        for db, (writes, read) in zip(writers, cases, strict=True):
            for write in writes:
                db.execute(write)
            written = world.admin.sql(read)
            assert written != before[read]
            assert [db.execute(read).fetchall() for _ in range(6)] == [written] * 6, writes
        newcomer = world.router.connect(options="-c shoal.read_from=replica")
        assert newcomer.execute(point).fetchall() == world.admin.sql(point)
        assert bystander.execute(point).fetchall() == before[point]


def test_shared_and_asynchronous_writes_under_running_replay(world):
    def count_up(key):
        db = world.router.connect(options="-c shoal.read_from=replica -c synchronous_commit=off")
        for _ in range(10):
            written = one(db, f"UPDATE stock SET n = n + 1 WHERE k = {key} RETURNING n")
            for _ in range(5):
                n, port = one(db, f"SELECT n, {SERVER} FROM stock WHERE k = {key}")
                assert (n,) == written
                served.add(port)

    served = set()
    with ThreadPoolExecutor(8) as threads:
        wait_for(lambda: list(threads.map(count_up, range(1, 9))) and served & world.ports, "use")


def test_changes_of_the_schema_and_of_rights(world):
    db, bystander = world.reader(), world.reader()
    with world.paused():
        db.execute("CREATE OR REPLACE FUNCTION steady() RETURNS int STABLE RETURN -1")
        assert [one(client, "SELECT steady()") for client in [db, bystander] * 5] == [(-1,)] * 10
    db.execute(
        "CREATE OR REPLACE FUNCTION steady() RETURNS int STABLE RETURN (SELECT n FROM notes)"
    )


def test_reads_do_not_go_back(world):
    late, current = world.replicas[1:]
    db = world.reader_on(current)
    with world.paused(late):
        world.admin.sql(f"INSERT INTO items VALUES ({world.keys[1]}, 600, 0, 'fresh')")
        (n,) = one(
            world.admin.connect(),
            f"UPDATE stock SET n = n + 1 WHERE k = {world.keys[1]} RETURNING n",
        )
        wait_for(lambda: one(db, world.point(1)) == (n, current.port), "the new value")
        assert {one(db, world.point(1))[0] for _ in range(600)} == {n}
        current.crash()
        try:
            assert {one(db, world.point(1))[0] for _ in range(10)} == {n}
        finally:
            current.start()


def test_a_late_index_hides_no_row(world):
    db = world.reader()
    codes = [f"late{n}" for n in range(8)]  # Some have their entries on s0.
    with world.paused(world.replicas[0]):
        for code in codes:
            world.admin.sql(
                "INSERT INTO items (k, n, code) VALUES (%s, 0, %s)", [world.keys[1], code]
            )
        by_key = f"SELECT count(*) FROM items WHERE k = {world.keys[1]} AND code LIKE 'late%'"
        wait_for(lambda: one(db, by_key) == (len(codes),), "the new rows")
        for code in codes:
            assert one(db, "SELECT k FROM items WHERE code = %s", [code]) == (world.keys[1],)


def test_no_commit_is_seen_in_part(world):
    pair = f"k IN ({world.keys[0]}, {world.keys[1]})"
    world.admin.sql(f"UPDATE stock SET n = 0 WHERE {pair}")
    queries = [
        f"SELECT n FROM stock WHERE {pair}",
        f"SELECT n FROM stock WHERE {pair} ORDER BY n",
        f"SELECT unnest(ARRAY[min(n), max(n)]) FROM stock WHERE {pair}",
    ]
    readers = [world.reader() for _ in queries]
    with world.paused(world.replicas[0]):
        world.admin.sql(f"UPDATE stock SET n = 1 WHERE {pair}")
        for replica in world.replicas[1:]:
            replica.catch_up_with(world.cluster.shards[1])
        for db, query in zip(readers, queries, strict=True):
            assert one(db, world.point(0)) == (0, world.replicas[0].port)
            assert db.execute(query).fetchall() == [(1,), (1,)]
            assert one(db, world.point(0))[0] == 1


def test_read_only_blocks(world):
    db = world.reader()
    clock = f"SELECT now(), current_setting('app.tenant'), {SERVER} FROM stock"
    db.execute("BEGIN READ ONLY; SET LOCAL app.tenant = 'a'; SAVEPOINT s")
    wait_for(lambda: world.is_served(db, world.point(1)), "a replica")
    rows = db.execute(clock).fetchall() + db.execute(clock).fetchall()
    assert {row[2] for row in rows} <= world.ports
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute("SELECT 1 / (n - n) FROM stock")
    with pytest.raises(psycopg.errors.InFailedSqlTransaction):
        db.execute(clock)
    db.execute("ROLLBACK TO s")
    db.execute("SELECT pg_advisory_xact_lock(5)")
    assert not world.admin.value("SELECT pg_try_advisory_xact_lock(5)")
    rows += db.execute(clock).fetchall()
    assert rows[-1][2] not in world.ports
    assert {row[:2] for row in rows} == {(rows[0][0], "a")}
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        db.execute("UPDATE stock SET n = 0")
    db.execute("ROLLBACK")
    assert one(world.settle(db), "SELECT nullif(current_setting('app.tenant', true), '')") == (
        None,
    )


def test_explain(world):
    db = world.reader()
    assert ("  Replicas: s0, s1",) in db.execute("EXPLAIN SELECT avg(n) FROM stock").fetchall()
    [plan] = one(db, f"EXPLAIN (ANALYZE, FORMAT JSON) {world.point(1)}")[0]
    assert plan["Route"]["Replicas"] == ["s1"]
    [plan] = one(db, f"EXPLAIN (FORMAT JSON) {world.point(1)} FOR UPDATE")[0]
    assert "Replicas" not in plan["Route"]


def test_a_lagging_replica_is_passed_over(world):
    db = world.reader(world.admin)
    with world.paused():
        (n,) = one(world.admin.connect(), "UPDATE notes SET n = n + 1 RETURNING n")
        wait_for(lambda: one(db, "SELECT n FROM notes") == (n,), "the primary's value")
    world.settle(db)


@pytest.mark.parametrize("fault", ["conflict", "freeze", "crash"])
def test_a_read_outlives_its_replica(world, fault):
    replica, db = world.replicas[0], world.reader()
    # Its first rows leave the replica before it falls asleep there.
    sleep = "pg_sleep(CASE WHEN i = 30 AND pg_is_in_recovery() THEN 100 END)"
    query = f"SELECT i, repeat('x', 1000), {sleep} FROM notes, generate_series(1, 30) i"
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(lambda: db.execute(query).fetchall())
        wait_for_event([replica], "PgSleep")
        if fault == "conflict":
            world.cluster.home.sql(
                "BEGIN; LOCK notes; SELECT txid_current(); UPDATE notes SET n = n; END"
            )
        else:
            getattr(replica, fault)()
        try:
            assert [row[0] for row in answer.result()] == list(range(1, 31))
            for shard in 0, 1, 0, 0, 0:
                one(db, world.point(shard))
        finally:
            replica.start() if fault == "crash" else replica.thaw()
    if fault == "freeze":
        replica.sql(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        )
    world.settle(db)


def test_a_cancel_reaches_a_replica(world):
    db = world.reader()
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(db.execute, "SELECT pg_sleep(100)")
        wait_for_event(world.replicas, "PgSleep")
        db.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            answer.result()


def test_moves(world):
    db, key = world.reader(), world.keys[1]
    row, total = f"SELECT n FROM stock WHERE k = {key}", "SELECT count(*), sum(n) FROM stock"
    for paused, target in ([world.replicas[0]], "s0"), (world.replicas[1:], "s1"):
        expected = world.admin.sql(row), world.admin.sql(total)
        with world.paused(*paused):
            jobs.finish(world.admin, f"move_key('stock', '{key}', '{target}')")
            assert (db.execute(row).fetchall(), db.execute(total).fetchall()) == expected
        # The old side now holds spare rows, which replicas must pass over.
        world.settle(db)
        assert (db.execute(row).fetchall(), db.execute(total).fetchall()) == expected
    jobs.clean_up(world.cluster)


def test_a_bank_during_a_move(world):
    world.admin.sql("ALTER ROLE postgres SET shoal.read_from = replica")
    scans = "SELECT coalesce(sum(seq_scan), 0) FROM pg_stat_user_tables WHERE relname = 'accounts'"
    with contextlib.closing(Bank(world.cluster, [world.router, world.admin])) as bank:
        wait_for(lambda: sum(replica.value(scans) for replica in world.replicas) > 10, "sums")
        job = world.admin.value("SELECT shoal.drain_shard('s1')")
        for replica in itertools.cycle(world.replicas):
            with world.paused(replica):
                bank.await_rounds()
            if world.cluster.home.value("SELECT shoal.has_ended(%s)", [job]):
                break
        jobs.clean_up(world.cluster)
        bank.await_rounds()
        bank.check(world.admin)
    assert not bank.errors
