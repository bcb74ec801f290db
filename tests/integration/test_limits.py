"""Large and deep input works, and past the limits of docs/limits.md comes an error.

The sizes are such that work which grew with their square would outlast a test's time limit.
"""

import hashlib
import struct

import pytest

from harness import wire
from harness.wire import SYNC, bind, close, execute, extended, parse, query

MB = 1 << 20


@pytest.fixture
def client(cluster):
    client = wire.Client(cluster.router)
    client.socket.settimeout(110)
    client.ok("SET jit = off")
    client.ok("CREATE TABLE t (k int, id serial PRIMARY KEY, v int, s text)")
    client.ok("SELECT shoal.distribute('t', 'k')")
    client.ok("INSERT INTO t (k, v) SELECT i, i FROM generate_series(1, 20) i")
    return client


def each(pattern, count, separator=","):
    """`pattern` with # as each number from 1, and @ as the one before."""
    return separator.join(
        pattern.replace("#", str(i)).replace("@", str(i - 1)) for i in range(1, count + 1)
    )


def nested(pattern, core, depth):
    before, after = pattern.split("?")
    return before * depth + core + after * depth


def answer(client, *messages):
    """The command tag, or the SQLSTATE of the error."""
    replies = client.exchange(*messages)
    return wire.error(replies).get("C") or dict(replies)["C"][:-1].decode()


def test_lists_of_200_000_items(client):
    items = each("#", 200_000)
    for sql, tag in [
        (f"SELECT v FROM t WHERE k IN ({items}) ORDER BY v LIMIT 5", "SELECT 5"),
        (f"SELECT v FROM t WHERE k = 1 AND v IN ({items})", "SELECT 1"),
        (f"UPDATE t SET s = now() WHERE id IN ({items})", "UPDATE 20"),
    ]:
        assert answer(client, query(sql)) == tag
    assert client.ok("SELECT count(DISTINCT s) FROM t") == [(b"1",)]
    for column in ("k", "id", "v"):
        request = extended(f"SELECT v FROM t WHERE {column} = ANY($1)", ["{" + items + "}"])
        assert answer(client, request, SYNC) == "SELECT 20"
    assert answer(client, query("INSERT INTO t (k) VALUES " + each("(#)", 200_000))).endswith(
        " 200000"
    )
    assert client.ok("SELECT count(*), sum(k) FROM t WHERE v IS NULL") == [
        (b"200000", b"20000100000")
    ]


def test_a_value_of_100_mb(client):
    value = b"0123456789" * (10 * MB)
    digest = hashlib.md5(value).hexdigest().encode()
    client.ok("ALTER TABLE t ALTER s SET COMPRESSION lz4")
    copy = query("COPY t (k, s) FROM STDIN") + wire.message("d", b"1\t" + value) + wire.COPY_DONE
    assert answer(client, copy) == "COPY 1"
    by_literal = query(b"SELECT md5(s) FROM t WHERE k = 1 AND s = '" + value + b"'")
    by_parameter = extended("SELECT md5(s) FROM t WHERE k = 1 AND s = $1", [value]) + SYNC
    gathered = query("SELECT md5(max(s) OVER ()) FROM t WHERE s IS NOT NULL")
    for request in (by_literal, by_parameter, gathered):
        assert wire.rows(client.exchange(request)) == [(digest,)]
    merged = wire.rows(client.exchange(query("SELECT s FROM t ORDER BY id DESC LIMIT 2")))
    is_whole = merged == [(value,), (None,)]  # pytest would print both.
    assert is_whole


def test_long_chains_and_deep_nests(client):
    ctes = "WITH c0 AS (SELECT v FROM t), "
    doubling = each("c# AS (SELECT x.v FROM c@ x JOIN c@ y USING (v))", 40)
    cases = each("WHEN k = # THEN 1", 60_000, " ")
    for sql, expected in [
        ("SELECT sum(v" + "+1" * 990 + ") FROM t", "SELECT 1"),
        ("SELECT v FROM t WHERE " + each("k = #", 5000, " OR "), "SELECT 20"),
        ("SELECT count(*) FROM t WHERE " + each("v <> #", 5000, " AND "), "SELECT 1"),
        (f"SELECT CASE {cases} END FROM t WHERE k = 1", "SELECT 1"),
        (each("SELECT v FROM t WHERE k = #", 1100, " UNION "), "SELECT 20"),
        (nested("SELECT * FROM (?) x LIMIT 5", "SELECT v FROM t", 100), "SELECT 5"),
        (ctes + doubling + " SELECT * FROM c40", "SELECT 20"),
        ("SELECT 1" + "::int" * 50_000, "54001"),
        ("SELECT " + nested("ARRAY[?]", "1", 2000), "54001"),
        (nested("SELECT (?)", "SELECT 1", 2000), "54001"),
        (nested("(?)", "SELECT 1", 50_000), "54001"),
        (each("SELECT 1", 20_000, " EXCEPT "), "54001"),
        ("SELECT FROM t t0 " + each("JOIN t t# USING (k)", 20_000, " "), "54001"),
        ("ALTER TABLE t ADD CHECK (v" + "+1" * 50_000 + " > 0)", "54001"),
        ("SELECT " + nested("/*?*/", "x", MB) + " 1", "54000"),
        ("SELECT 1 " + "+-" * MB + " 1", "54000"),
        ("SELECT '" + "+-" * MB + "' -- " + "-" * MB, "SELECT 1"),
        ("SELECT ARRAY[1" + ",1" * 5_000_000 + "]", "54000"),
    ]:
        assert answer(client, query(sql)) == expected, sql[:60]


@pytest.mark.parametrize(("kind", "length"), [("Q", 1 << 30), ("S", 10_001), ("?", 10_001)])
def test_a_message_too_long_is_refused_by_its_header(cluster, kind, length):
    client = wire.Client(cluster.router)
    error = wire.error(client.exchange(kind.encode() + struct.pack("!i", length)))
    assert (error["S"], error["C"]) == ("FATAL", "08P01")


def test_what_a_session_keeps_is_bounded(client):
    def keeps(request, most):
        """Sends request(0), request(1) and so on, which must fail once there are `most`."""
        for start in range(0, most, 5000):
            batch = map(request, range(start, min(start + 5000, most)))
            assert not wire.error(client.exchange(*batch, SYNC))
        error = wire.error(client.exchange(request(most), SYNC))
        assert (error.get("C"), "H" in error) == ("54000", True)

    keeps(lambda i: parse("", f"s{i}"), 100_000)
    client.ok("BEGIN")
    keeps(lambda i: bind(statement="s0", portal=f"p{i}"), 10_000)
    client.ok("ROLLBACK")
    client.ok("DEALLOCATE ALL")

    long = "BEGIN --" + "x" * (60 * MB)
    keeps(lambda i: parse(long, f"s{i}"), 4)
    assert not wire.error(client.exchange(close("S", "s0"), parse(long, "again"), SYNC))

    client.ok("BEGIN")
    assert answer(client, query(each("SET shop.s# = 1", 1500, ";"))) == "54000"
    client.ok("ROLLBACK")
    assert answer(client, query(f"SET shop.s = '{'x' * (16 * MB)}'")) == "54000"
    assert client.ok("SELECT count(*) FROM t") == [(b"20",)]


def test_a_shard_connection_keeps_few_long_statements(client):
    client.ok("BEGIN")
    for i in range(8):
        long = parse(f"SELECT {i} -- {'x' * MB}", f"s{i}")
        assert answer(client, long, bind(statement=f"s{i}"), execute(), SYNC) == "SELECT 1"
    [(kept,)] = client.ok("SELECT sum(length(statement)) FROM pg_prepared_statements")
    assert MB < int(kept) < 4 * MB


def test_a_long_string_of_statements_can_be_cancelled(cluster):
    client = wire.Client(cluster.router)
    client.send(query("DEALLOCATE ALL;" * 1_000_000))
    assert client.read()[0] == "C"
    client.cancel()
    assert wire.error(client.read_until())["C"] == "57014"
