"""Cursors and suspended portals over several shards behave as those of one plain server."""

import asyncio
import random

import asyncpg
import psycopg
import pytest

from harness import wire
from harness.wire import SYNC, bind, close, describe, execute, extended, parse, query

ROWS = 300
# Rows that are all alike compare equal in whatever order the shards are read.
CHAINED = "SELECT same FROM t"
MERGED = "SELECT id, label FROM t ORDER BY id DESC"
GATHERED = "SELECT id, label, rank() OVER (ORDER BY id % 7) FROM t ORDER BY id"
each_query = pytest.mark.parametrize(
    "sql", [CHAINED, MERGED, GATHERED], ids=["chained", "merged", "gathered"]
)


@pytest.fixture
def t(twins):
    twins.ok("CREATE TABLE t (id int PRIMARY KEY, label varchar(9), same int)")
    twins.distribute("t", "id")
    twins.ok(f"INSERT INTO t SELECT i, 'n' || i, 1 FROM generate_series(1, {ROWS}) i")
    return twins


def same(twins, *statements):
    for sql in statements:
        twins.same(query(sql), ordered=True)


def fails(twins, sql, code):
    """A RowDescription may come before the cluster's error."""
    plain, cluster = (side.client.exchange(query(sql)) for side in (twins.plain, twins.cluster))
    assert wire.error(plain)["C"] == wire.error(cluster)["C"] == code
    assert wire.error(plain)["M"] == wire.error(cluster)["M"]


def refused(client, sql):
    error = wire.error(client.exchange(query(sql)))
    assert error["C"] == "0A000" and error["H"]


@pytest.mark.parametrize("options", ["CURSOR", "BINARY SCROLL CURSOR", "SCROLL CURSOR WITH HOLD"])
@each_query
def test_random_movements(t, sql, options):
    choose = random.Random(1).choice
    t.ok(("" if "HOLD" in options else "BEGIN; ") + f"DECLARE c {options} FOR {sql}")
    for _ in range(150):
        count = choose([0, 1, 2, -1, -3, 70, -70, ROWS, -ROWS, ROWS + 1, -ROWS - 1])
        counted = choose(["FORWARD", "BACKWARD", "ABSOLUTE", "RELATIVE"]) + f" {count}"
        plain = choose(["NEXT", "PRIOR", "FIRST", "LAST", "ALL", "BACKWARD ALL"])
        same(t, f"{choose(['FETCH', 'MOVE'])} {choose([counted, counted, plain])} FROM c")
    same(t, "CLOSE c", "FETCH c", "ROLLBACK", "SELECT name FROM pg_cursors")


@each_query
def test_extended_protocol(t, sql):
    t.ok("BEGIN")
    sql = sql.replace("FROM t", "FROM t WHERE id > $1")
    t.same(extended(f"DECLARE c CURSOR FOR {sql}", [10]), describe("P", "c"), SYNC)
    t.same(parse("FETCH 100 FROM c", "s"), describe("S", "s"), SYNC)
    t.same(bind([], "s", results=[1]), describe("P"), execute(), SYNC, ordered=True)
    t.same(extended("MOVE 5 IN c"), SYNC)
    t.same(bind([], "s", results=[1]), execute(limit=60) * 2, SYNC, ordered=True)
    t.same(extended("FETCH ALL c", results=[1]), close("P", "c"), SYNC, ordered=True)
    same(t, "DECLARE c CURSOR FOR SELECT 1", "ROLLBACK")


@each_query
def test_lifetime(t, sql):
    declare = f"DECLARE c NO SCROLL CURSOR FOR {sql}"
    same(t, declare, "BEGIN", "SAVEPOINT a", declare, "FETCH c", "ROLLBACK TO a", "FETCH c")
    same(t, "ROLLBACK TO a", declare, "SAVEPOINT b", "DELETE FROM t", "FETCH 2 c", declare)
    same(t, "ROLLBACK TO b", "FETCH 2 c", "SELECT is_scrollable FROM pg_cursors WHERE name = 'c'")
    fails(t, "FETCH PRIOR c", "55000")
    t.ok("ROLLBACK TO b")
    fails(t, "FETCH c", "55000")
    same(t, "ROLLBACK TO b", "CLOSE ALL", declare, "COMMIT", "FETCH c")
    held = f"DECLARE c CURSOR WITH HOLD FOR {sql}"
    same(t, "BEGIN", held, "ROLLBACK", "FETCH c", "BEGIN", held, "UPDATE t SET same = 2", "COMMIT")
    same(t, "FETCH 2 c", held, "CLOSE c", held, held, "BEGIN", "FETCH c", "ROLLBACK", "FETCH c")
    same(t, "DISCARD ALL", "FETCH c", "DECLARE c CURSOR WITH HOLD FOR SELECT missing FROM t")


def test_held_cursor_that_fails_on_one_shard_is_dropped_on_all(t):
    client = t.cluster.client
    replies = client.exchange(query("DECLARE c CURSOR WITH HOLD FOR SELECT 1 / (id - 7) FROM t"))
    assert wire.error(replies)["C"] == "22012"
    assert (
        client.ok("SELECT id FROM t WHERE EXISTS (SELECT FROM pg_cursors WHERE is_holdable)") == []
    )


def test_where_current_of(t):
    client = t.cluster.client
    client.ok("BEGIN; DECLARE c CURSOR FOR SELECT id FROM t FOR UPDATE")
    while row := client.ok("FETCH c"):
        assert client.ok("UPDATE t SET same = id WHERE CURRENT OF c RETURNING same") == row
    assert client.ok("SELECT count(*) FROM t WHERE same = id") == [(b"%d" % ROWS,)]
    error = wire.error(client.exchange(query("DELETE FROM t WHERE CURRENT OF c")))
    assert error["M"] == 'cursor "c" is not positioned on a row'
    client.ok(f"ROLLBACK; BEGIN; DECLARE c CURSOR FOR {MERGED} FOR UPDATE; FETCH c")
    refused(client, "DELETE FROM t WHERE CURRENT OF c")


def test_refusals(t):
    client = t.cluster.client
    client.ok("BEGIN; DECLARE c CURSOR FOR SELECT id, repeat('x', 9000) FROM t ORDER BY id")
    client.ok("MOVE 250 IN c; SAVEPOINT s")
    assert client.ok("FETCH RELATIVE -100 FROM c")[0][0] == b"150"
    refused(client, "FETCH FIRST FROM c")
    client.ok(f"ROLLBACK; BEGIN; DECLARE c CURSOR FOR {CHAINED}")
    refused(client, "SELECT cursor_to_xml('c', 1000, true, true, '')")
    client.ok(f"ROLLBACK; BEGIN; DECLARE c CURSOR FOR {MERGED}; FETCH c")
    assert wire.error(client.exchange(extended("FETCH c", results=[1]), SYNC))["C"] == "0A000"


@each_query
def test_interleaved_portals(t, sql):
    t.ok("BEGIN")
    t.same(parse(sql, "s"), bind([], "s", "a"), bind([], "s", "b", results=[1]), SYNC)
    t.same(execute("a", 1), describe("P", "b"), SYNC, ordered=True)
    t.ok("DELETE FROM t WHERE id > 100")
    t.same(bind([], "s", "c"), execute("b", 70), execute("c", 100), SYNC, ordered=True)
    same(t, "MOVE 3 IN a", "FETCH 2 FROM a", MERGED)
    t.same(execute("c", 1), execute("c", 1), close("P", "b"), execute("a"), SYNC, ordered=True)
    same(t, "SAVEPOINT s")
    t.same(bind([], "s", "b"), execute("b", 1), SYNC)
    same(t, "ROLLBACK TO s")
    t.same(execute("b", 1), SYNC)
    same(t, "ROLLBACK TO s")
    t.same(bind([], "s", "b"), execute("b", 1), SYNC)
    same(t, "CLOSE b")
    t.same(execute("b", 1), SYNC)
    same(t, "ROLLBACK")
    t.same(bind([], "s"), execute(limit=99) * 3, SYNC, ordered=True)


@pytest.mark.parametrize("page", ["LIMIT 0", "LIMIT 4", "LIMIT 5 OFFSET 290", "OFFSET 299"])
def test_suspended_page(t, page):
    t.same(parse(f"{MERGED} {page}"), bind(), execute(limit=2) * 4, SYNC, ordered=True)


def test_portal_that_failed_does_not_go_on(t):
    t.ok("BEGIN")
    t.same(parse("SELECT 1 / (id - 299) FROM t ORDER BY id"), bind(portal="p"), SYNC)
    t.ok("SAVEPOINT s")
    for side in t.plain, t.cluster:
        assert wire.error(side.client.exchange(execute("p"), SYNC))["C"] == "22012"
    t.ok("ROLLBACK TO s")
    t.same(execute("p", 1), SYNC)


@each_query
def test_drivers(t, cluster, plain, sql):
    async def through_asyncpg():
        db = await asyncpg.connect(cluster.router.url, password=cluster.router.password)
        async with db.transaction():
            cursor = await db.cursor(sql)
            assert await cursor.forward(10) == 10
            rows = await cursor.fetch(5) + [row async for row in db.cursor(sql, prefetch=7)]
        await db.close()
        return [tuple(row) for row in rows]

    expected = plain.sql(sql)
    assert asyncio.run(through_asyncpg()) == expected[10:15] + expected
    db = cluster.router.connect()
    for binary in False, True:
        with db.transaction(), db.cursor("c", binary=binary) as cursor:
            assert list(cursor.execute(sql)) == expected
    with psycopg.ServerCursor(db, "held", withhold=True) as cursor:
        assert list(cursor.execute(sql)) == expected
