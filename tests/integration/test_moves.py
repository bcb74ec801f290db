"""Rows that change shards while others use them, and look-ups that follow them."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.errors import SerializationFailure

from harness.observe import assert_placed, stored_rows, wait_for_event


@pytest.fixture
def keys(cluster, db):
    """Makes `users`, with ids 1 to 4 on shards s0 to s3. Gives one tenant of each shard."""
    db.execute(
        "CREATE TABLE users"
        " (id serial PRIMARY KEY, tenant int, email text UNIQUE, city text, n int DEFAULT 0)"
    )
    db.execute("SELECT shoal.distribute('users', 'tenant')")
    db.execute("SELECT shoal.create_index('users', 'city')")
    tenants = cluster.keys("users")
    for id, tenant in enumerate(tenants, 1):
        db.execute("INSERT INTO users VALUES (%s, %s, %s, %s)", [id, tenant, f"u{id}", f"c{id}"])
    return tenants


@pytest.mark.parametrize("destination", [0, 3])
@pytest.mark.parametrize("condition", ["id = 3", "email = 'u3'", "id + 0 = 3", "id > 1"])
def test_a_waiting_writer_follows_the_row(cluster, db, keys, condition, destination):
    writer = cluster.router.connect()
    with ThreadPoolExecutor() as threads:
        with db.transaction():
            db.execute("UPDATE users SET tenant = %s WHERE id = 3", [keys[destination]])
            written = threads.submit(
                writer.execute, f"UPDATE users SET n = n + 1 WHERE {condition}"
            )
            wait_for_event(cluster.shards, "Lock")
        assert written.result().rowcount == (3 if condition == "id > 1" else 1)
    assert db.execute(f"SELECT DISTINCT n FROM users WHERE {condition}").fetchall() == [(1,)]


def test_a_waiting_writer_that_cannot_start_over_fails(cluster, db, keys):
    writer = cluster.router.connect()
    writer.execute("BEGIN")
    with ThreadPoolExecutor() as threads:
        with db.transaction():
            db.execute("UPDATE users SET tenant = %s WHERE id = 3", [keys[0]])
            written = threads.submit(writer.execute, "UPDATE users SET n = 1")
            wait_for_event(cluster.shards, "Lock")
        with pytest.raises(SerializationFailure):
            written.result()


def test_a_locking_cursor_misses_no_row_that_moves(cluster, db, keys):
    reader = cluster.router.connect()
    reader.execute("BEGIN")
    reader.execute("DECLARE c CURSOR FOR SELECT id FROM users FOR UPDATE")
    assert reader.execute("FETCH 1 FROM c").fetchall() == [(1,)]
    db.execute("UPDATE users SET tenant = %s WHERE id = 4", [keys[0]])
    with pytest.raises(SerializationFailure):
        reader.execute("FETCH ALL FROM c")


def test_a_locking_cursor_may_move_its_own_rows(cluster, db, keys):
    db.execute("UPDATE users SET tenant = %s WHERE id = 1", [keys[1]])
    with db.transaction():
        db.execute("DECLARE c CURSOR FOR SELECT id FROM users FOR UPDATE")
        while db.execute("FETCH 1 FROM c").rowcount:
            db.execute("UPDATE users SET tenant = %s, n = n + 1 WHERE CURRENT OF c", [keys[3]])
    assert db.execute("SELECT tenant, n FROM users").fetchall() == [(keys[3], 1)] * 4


def test_moving_rows_are_never_missed_lost_or_doubled(cluster, db, keys):
    routers = [cluster.router, cluster.start_router()]

    def move(router):
        connection = router.connect()
        for _ in range(25):
            query = "UPDATE users SET tenant = %s WHERE id = 1"
            assert connection.execute(query, [random.choice(keys)]).rowcount == 1

    def write(router, condition):
        connection = router.connect()
        for _ in range(25):
            assert connection.execute(f"UPDATE users SET n = n + 1 WHERE {condition}").rowcount == 1

    def read(connection, moving):
        while not moving.done():
            for condition in ["id = 1", "email = 'u1'", "city = 'c1'"]:
                found = connection.execute(f"SELECT id FROM users WHERE {condition}")
                assert found.rowcount == 1, condition

    with ThreadPoolExecutor(6) as threads:
        work = [threads.submit(move, router) for router in routers]
        work += map(threads.submit, [write] * 2, routers, ["id = 1", "id < 2"])
        work += [threads.submit(read, router.connect(), work[0]) for router in routers]
        for task in work:
            task.result()
    assert sum(stored_rows(cluster, "SELECT n FROM users WHERE id = 1"), []) == [(50,)]
    assert_placed(cluster, "users", "tenant")


def test_many_large_rows_move_at_once(cluster, db):
    db.execute("CREATE TABLE t (k int, n int, body text)")
    db.execute("SELECT shoal.distribute('t', 'k')")
    db.execute(
        "INSERT INTO t SELECT 1, n, repeat(md5(n::text), 300) FROM generate_series(1, 400) n"
    )
    assert db.execute("UPDATE t SET k = n").rowcount == 400
    query = "SELECT count(*) FROM t WHERE k = n AND body = repeat(md5(n::text), 300)"
    assert db.execute(query).fetchone() == (400,)
    assert_placed(cluster, "t", "k")


@pytest.mark.parametrize(
    ("statement", "learns"),
    [
        ("SELECT * FROM users WHERE id = 3", True),
        ("SELECT * FROM users WHERE id = 3 ORDER BY id LIMIT 1 FOR UPDATE", True),
        ("SELECT * FROM users a JOIN users b ON b.id = a.id WHERE a.id = 3 LIMIT 21", True),
        ("UPDATE users SET n = 1 WHERE id = 3", True),
        ("UPDATE users SET tenant = {tenant}, n = 1 WHERE id = 3", False),
        ("SELECT * FROM users WHERE email = 'u3'", False),
        ("DELETE FROM users WHERE email = 'u3'", False),
        ("SELECT count(*) FROM users WHERE city = 'c3'", False),
    ],
)
def test_a_look_up_reads_one_shard(cluster, db, keys, statement, learns):
    statement = statement.format(tenant=keys[2])
    if learns:
        db.execute(statement)
    for shard in cluster.shards[:2] + cluster.shards[3:]:
        shard.connect().execute("BEGIN; LOCK users")
    db.execute("SET lock_timeout = '2s'")
    assert db.execute(statement).rowcount == 1


def test_saving_the_same_key_takes_no_transaction_block(cluster, db, keys):
    db.execute("UPDATE users SET tenant = %s, n = 1 WHERE id = 3", [keys[2]])
    last = "SELECT query FROM pg_stat_activity WHERE query ~ '^UPDATE users SET tenant'"
    assert len(cluster.shards[2].sql(last)) == 1


def test_explain_shows_look_ups(db, keys):
    def route(condition):
        explained = db.execute(f"EXPLAIN (FORMAT JSON) SELECT * FROM users WHERE {condition}")
        found = explained.fetchone()[0][0]["Route"]
        return found["Method"], found["Shards"]

    assert route("id = 3") == ("look-up by a unique id", ["s0", "s1", "s2", "s3"])
    db.execute("SELECT FROM users WHERE id = 3")
    assert route("id = 3") == ("look-up by a unique id", ["s2"])
    assert route("email = 'u2'") == ("look-up in a global index", ["s1"])
    assert route("city = 'c4'") == ("look-up in a global index", ["s3"])
    db.execute("SET shoal.cross_shard = error")
    db.execute("EXPLAIN ANALYZE UPDATE users SET tenant = %s WHERE id = 2", [keys[0]])
    assert route("email = 'u2'")[1] == ["s0"]
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        db.execute("SELECT * FROM users WHERE n = 0")
