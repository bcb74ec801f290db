"""While one shard is dead or frozen, the others serve as before."""

import contextlib

import psycopg
import pytest

from harness import wire
from harness.process import wait_for

SCHEMA = """
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE people (id int PRIMARY KEY, mood mood, land text, n int DEFAULT 0);
CREATE TABLE lands (code text PRIMARY KEY, name text);
SELECT shoal.distribute('people', 'id'), shoal.replicate('lands');
INSERT INTO lands VALUES ('is', 'Iceland');
INSERT INTO people SELECT n, 'calm', 'is' FROM generate_series(1, 100) n
"""


@contextlib.contextmanager
def outage(router, server, is_frozen):
    server.freeze() if is_frozen else server.crash()
    try:
        noticed = f"could not watch a server of shard {server.name}"
        wait_for(lambda: noticed in router.log.read_text(), "the router to notice")
        yield
    finally:
        server.thaw() if is_frozen else server.start()


def use_the_living(db, a, b):
    def rows(sql, *parameters, **options):
        return db.execute(sql, parameters or None, **options).fetchall()

    assert rows("SELECT 1 + 1, now() IS NULL") == [(2, False)]
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    assert rows("SHOW TimeZone") == [("Asia/Tokyo",)]
    assert rows("SELECT name FROM lands WHERE code = 'is'") == [("Iceland",)]
    assert rows("SELECT count(*) FROM lands") == [(1,)]
    assert rows("SELECT mood FROM people WHERE id = %s", a, prepare=True) == [("calm",)]
    assert rows("DELETE FROM people WHERE id = %s RETURNING n", b) == [(0,)]
    db.execute("INSERT INTO people VALUES (abs(%s), 'cross', 'is')", [b])
    for level in "READ COMMITTED", "REPEATABLE READ":
        db.execute(f"BEGIN ISOLATION LEVEL {level}")
        db.execute("UPDATE people SET n = n + 1 WHERE id = %s", [a])
        db.execute("UPDATE people SET n = n + 2 WHERE id = %s", [b])
        db.execute("COMMIT")
    both = f"FROM people WHERE id IN ({a}, {b})"
    assert rows(f"SELECT sum(n), max(mood) {both}") == [(6, "cross")]
    assert rows(f"SELECT n {both} ORDER BY n DESC") == [(4,), (2,)]
    assert rows(f"SELECT array_agg(mood ORDER BY n)::text {both}") == [("{calm,cross}",)]
    pairs = "people p, people q, lands WHERE p.id = %s AND q.id = %s AND code = q.land"
    assert rows(f"SELECT p.n - q.n, q.mood, name FROM {pairs}", a, b) == [(-2, "cross", "Iceland")]
    assert rows(f"WITH w AS (UPDATE people SET n = 0 WHERE id IN ({a}, {b}) RETURNING 1) TABLE w")


@pytest.mark.parametrize("is_frozen", [False, True], ids=["dead", "frozen"])
@pytest.mark.parametrize("down", [0, 2], ids=["home", "other"])
def test_the_living_serve_while_statements_are_held(cluster, db, down, is_frozen):
    db.execute(SCHEMA)
    keys = cluster.keys("people")
    # Whatever waits for the shard, or for room behind those who do, times the test out.
    router = cluster.start_router(threads=2, pool_size=2, failover_timeout=600, pool_timeout=600)
    waiting = [wire.Client(router) for _ in range(24)]
    late_reader = router.connect()
    with outage(router, cluster.shards[down], is_frozen):
        for client in waiting:
            client.send(wire.query(f"UPDATE people SET n = n + 1 WHERE id = {keys[down]}"))
        late_reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE lands")
        use_the_living(router.connect(application_name="newcomer"), keys[1], keys[3])

    assert not any(wire.error(client.read_until()) for client in waiting)
    with pytest.raises(psycopg.errors.SerializationFailure):
        late_reader.execute(f"SELECT n FROM people WHERE id = {keys[down]}")
    assert router.value("SELECT sum(n) FROM people") == len(waiting)


def test_the_wait_for_a_frozen_shard_ends(cluster, accounts):
    router = cluster.start_router(threads=1, failover_timeout=1)
    client = router.connect()
    client.execute(f"BEGIN; UPDATE accounts SET balance = 0 WHERE id = {accounts[2]}")
    with outage(router, cluster.shards[2], is_frozen=True):
        with pytest.raises(psycopg.OperationalError) as sent:
            client.execute("COMMIT")
        with pytest.raises(psycopg.OperationalError, match="no primary") as held:
            client.execute(f"SELECT FROM accounts WHERE id = {accounts[2]}")
    assert (sent.value.sqlstate[:2], held.value.sqlstate) == ("08", "08001")
