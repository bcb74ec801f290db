"""Raw message sequences get the same replies from the cluster as from one plain server."""

import struct

import pytest

from harness import wire
from harness.postgres import MAJOR
from harness.wire import FLUSH, SYNC, bind, close, describe, execute, extended, parse, query

INT2, INT4, INT8, NUMERIC, TEXT = 21, 23, 20, 1700, 25
FIND = "SELECT name FROM customers WHERE id = $1"
ADD = "INSERT INTO customers VALUES ($1, 'new')"
EVERYONE = "SELECT id FROM customers"
ORDERS = "SELECT id FROM orders WHERE customer_id = 1 ORDER BY id"

# Each case is the kinds of the plain server's replies, and the messages sent.
CASES = {
    "empty query": ("IZ", query(" ; -- nothing")),
    "empty statement": ("12nIZ", extended("") + SYNC),
    "lone syncs": ("ZZ", SYNC + FLUSH + SYNC),
    "queries sent together": ("TDCZEZTDCZ", query("SELECT 1") + query("oops") + query("SELECT 2")),
    "query before sync": ("12TDCTDCZ", extended(FIND, [1]) + query("SELECT 1")),
    "reads across shards": (
        "12TDC" * 12 + "Z",
        b"".join(extended(FIND, [key]) for key in range(12)) + SYNC,
    ),
    "a sync for each read": (
        "1" + "2DCZ" * 12,
        parse(FIND, "s") + b"".join(bind([key], "s") + execute() + SYNC for key in range(12)),
    ),
    "pipeline reads its writes": ("12nC12TDCZ", extended(ADD, [77]) + extended(FIND, [77]) + SYNC),
    "failed pipeline keeps nothing": (
        "12nC" * 4 + "12nEZ",
        b"".join(extended(ADD, [key]) for key in (100, 101, 102, 103, 42, 104)) + SYNC,
    ),
    "sync ends a failure": (
        "12nEZ12nCZ",
        extended(ADD, [1]) + query("SELECT 1") + SYNC + extended(ADD, [100]) + SYNC,
    ),
    "transaction in a pipeline": (
        "12nC12nC12nC12nC12nEZ",
        extended("BEGIN")
        + extended(ADD, [100])
        + extended("COMMIT")
        + extended(ADD, [101])
        + extended(ADD, [1])
        + SYNC,
    ),
    "syntax error": ("EZ", extended("SELEC 1") + extended(ADD, [100]) + SYNC),
    "unknown column at parse": ("EZ", parse("SELECT missing FROM customers", "s") + SYNC),
    "two statements": ("EZ", extended("SELECT 1; SELECT 2") + SYNC),
    "bad value": ("1EZ", extended(FIND, ["one"]) + SYNC),
    "bad binary value": ("1EZ", extended(FIND, [b"\0" * 9], formats=[1]) + SYNC),
    "too few values": ("1EZ", parse(FIND, "s") + bind([], "s") + SYNC),
    "null key": ("12TCZ", extended(FIND, [None]) + SYNC),
    "unknown statement": ("EZEZ", bind([], "s") + SYNC + describe("S", "s") + SYNC),
    "unknown portal": ("EZEZ", execute("p") + SYNC + describe("P", "p") + SYNC),
    "name taken": ("1EZ", parse(FIND, "s") + parse(ADD, "s") + SYNC),
    "closing what is not there": ("33Z", close("S", "s") + close("P", "p") + SYNC),
    "name reused": (
        "1312CZ",
        parse(FIND, "s") + close("S", "s") + parse(ADD, "s") + bind([100], "s") + execute() + SYNC,
    ),
    "unnamed statement outlives sync": (
        "1Z2DCZ",
        parse(FIND) + SYNC + bind([1]) + execute() + SYNC,
    ),
    "query drops the unnamed statement": (
        "1ZTDCZEZ",
        parse(FIND) + SYNC + query("SELECT 1") + bind([1]) + SYNC,
    ),
    "sync drops portals": (
        "12ZEZ",
        parse(FIND) + bind([1], portal="p") + SYNC + execute("p") + SYNC,
    ),
    "bound but never run": ("12Z", parse(ADD) + bind([100]) + SYNC),
    "finished portal": ("12TDCCZ", extended(FIND, [1]) + execute() + SYNC),
    "suspended portal": ("12DDsDCZ", parse(ORDERS) + bind() + execute(limit=2) * 2 + SYNC),
    "limit equal to the rows": ("12DDDsCZ", parse(ORDERS) + bind() + execute(limit=3) * 2 + SYNC),
    "sql deallocates a protocol statement": (
        "1ZCZEZ",
        parse(FIND, "s") + SYNC + query("DEALLOCATE s") + bind([1], "s") + SYNC,
    ),
    "sql executes a protocol statement": (
        "1ZTDCZ",
        parse(FIND, "s") + SYNC + query("EXECUTE s(1)"),
    ),
    "protocol binds an sql statement": (
        "CZ2DCZ",
        query(f"PREPARE s AS {FIND}") + bind([42], "s") + execute() + SYNC,
    ),
    "mixed formats": (
        "12TDCZ",
        extended(
            "SELECT id, total FROM orders WHERE id = $1 AND customer_id = $2",
            [2, struct.pack("!q", 42)],
            formats=[0, 1],
            results=[1, 0],
        )
        + SYNC,
    ),
    "binary sums": (
        "12TDCZ",
        extended("SELECT count(*), sum(total) FROM orders", results=[1]) + SYNC,
    ),
    "array of keys": (
        "12TDDDCZ",
        extended("SELECT name FROM customers WHERE id = ANY($1)", ["{0,1,42}"]) + SYNC,
    ),
    "parameter as offset": ("12TDCZ", extended(ORDERS + " OFFSET $1", [2]) + SYNC),
    "rows split with their parameters": (
        "12nCZ",
        extended(
            "INSERT INTO customers VALUES ($1, $5), ($2, $6), ($3, $5), ($4, $6)",
            [100, 101, 102, 103, "a", "b"],
        )
        + SYNC,
    ),
    "too many values for a split insert": (
        "1EZ",
        extended(ADD + ", ($2, 'b'), ($3, 'c'), ($4, 'd')", range(100, 105)) + SYNC,
    ),
    "sql moves through a portal": (
        "CZ12ZCZDCZ",
        query("BEGIN")
        + parse(ORDERS)
        + bind(portal="p")
        + SYNC
        + query("MOVE FORWARD 2 p")
        + execute("p")
        + SYNC,
    ),
    "function call": ("VZ", wire.function_call(177, [40, 2])),  # int4pl
    "unknown function call": ("EZ", wire.function_call(1, [])),
    "stray copy messages": ("Z", wire.message("d", b"x") + wire.COPY_DONE + SYNC),
}


@pytest.mark.parametrize("case", CASES)
def test_sequence(shop, case):
    if case == "query before sync" and MAJOR >= 18:
        pytest.skip("this version stays in the pipeline's transaction until a Sync")
    expected, messages = CASES[case]
    assert wire.kinds(shop.same(messages, times=expected.count("Z"))) == expected
    shop.ok(EVERYONE)


def test_one_key_in_every_type(shop):
    numeric = struct.pack("!5h", 1, 0, 0, 0, 42)
    binary = {INT2: b"\0*", INT4: b"\0\0\0*", INT8: b"\0" * 7 + b"*", NUMERIC: numeric}
    binary[0] = binary[INT8]
    for oid, value in binary.items():
        for request in extended(FIND, [value], [oid], formats=[1]), extended(FIND, [42], [oid]):
            assert wire.rows(shop.same(request, SYNC)) == [("Zoë".encode(),)]
    assert wire.error(shop.same(extended(FIND, [42], [TEXT]), SYNC))["C"] == "42883"


def test_describe_and_flush_before_any_key_is_known(shop):
    statements = [FIND, ADD, ADD + " RETURNING id", "SELECT count(*) FROM orders", "", "BEGIN"]
    statements += ["SET timezone = 'UTC'", "SHOW timezone", "DEALLOCATE ALL", "TRUNCATE notes"]
    for number, sql in enumerate(statements):
        name = f"s{number}"
        assert len(shop.same(parse(sql, name), describe("S", name), FLUSH, until="Tn")) == 3
    assert wire.rows(shop.same(bind([1], "s0"), execute(), FLUSH, until="C")) == [(b"Ada",)]
    shop.same(SYNC)


@pytest.mark.parametrize(
    "request_", [parse("SELEC"), parse("TABLE missing"), extended(ADD, [1])], ids=range(3)
)
def test_an_error_does_not_wait_for_sync(shop, request_):
    assert wire.error(shop.same(request_, FLUSH, until="E"))
    assert wire.kinds(shop.same(extended(FIND, [1]), SYNC)) == "Z"


def test_portals_stay_suspended_in_a_transaction(shop):
    shop.ok("BEGIN")
    shop.same(parse("SELECT id FROM orders WHERE customer_id = $1 ORDER BY id", "s"), SYNC)
    shop.same(bind([1], "s", "a"), bind([42], "s", "b"), bind([1], "s", "c"), SYNC)
    for portal in "abcabcab":
        assert not wire.error(shop.same(execute(portal, 1), describe("P", portal), SYNC))
        shop.ok("UPDATE orders SET id = id + 10")
    shop.ok("COMMIT")
    assert wire.error(shop.same(execute("c"), SYNC))["C"] == "34000"


def test_a_suspended_portal_spans_shards(shop):
    request = parse(EVERYONE) + bind() + execute(limit=5) * 4 + SYNC
    expected, actual = (side.client.exchange(request) for side in (shop.plain, shop.cluster))
    assert wire.kinds(actual) == wire.kinds(expected)
    assert sorted(wire.rows(actual)) == sorted(wire.rows(expected))
    assert dict(actual)["C"] == dict(expected)["C"]


def test_a_failed_transaction_refuses_parse_and_bind(shop):
    shop.same(parse(FIND, "s"), parse("ROLLBACK", "end"), SYNC)
    shop.same(query("BEGIN; SELECT 1 / 0"))
    for request in parse(FIND), bind([1], "s"):
        assert wire.error(shop.same(request, SYNC))["C"] == "25P02"
    assert shop.same(bind([], "end"), execute(), SYNC)[-1] == ("Z", b"I")


def test_a_statement_keeps_its_result_type(shop):
    shop.same(parse("SELECT * FROM customers WHERE id = $1", "s"), bind([1], "s"), execute(), SYNC)
    shop.ok("ALTER TABLE customers ADD extra int")
    for key in 1, 42:
        assert wire.error(shop.same(bind([key], "s"), execute(), SYNC))["C"] == "0A000"


def test_a_long_pipeline(shop):
    reads = b"".join(bind([key % 13], "s") + execute() for key in range(2000))
    assert len(wire.rows(shop.same(parse(FIND, "s"), reads, SYNC, ordered=True))) == 2000


def test_large_values(shop):
    name = "é" * 2_000_000
    shop.ok(f"INSERT INTO customers VALUES (100, '{name}')")
    shop.same(extended("INSERT INTO customers VALUES (101, $1)", [name]), SYNC)
    assert shop.ok("SELECT name FROM customers WHERE id IN (100, 101)") == [(name.encode(),)] * 2


def test_messages_that_arrive_byte_by_byte(shop):
    client = shop.cluster.client
    for byte in extended(FIND, [1]) + SYNC:
        client.send(bytes([byte]))
    assert wire.rows(client.read_until()) == [(b"Ada",)]


def test_a_statement_too_deep_gets_an_error(cluster):
    client = wire.Client(cluster.router)
    assert wire.error(client.exchange(query("SELECT 1" + "+1" * 200_000)))["C"] == "54001"
    assert client.ok("SELECT 1") == [(b"1",)]


@pytest.mark.parametrize(
    "garbage",
    [wire.message("?"), b"Q\0\0\0\1", b"Q\x7f\xff\xff\xff", wire.message("B", b"\0\0\0\0\0\5")],
    ids=["unknown kind", "short length", "huge length", "cut bind"],
)
def test_a_malformed_message_harms_only_its_sender(cluster, db, garbage):
    replies = wire.Client(cluster.router).exchange(parse("SELECT 1"), garbage, SYNC)
    assert wire.error(replies).get("C") == "08P01" or "Z" not in wire.kinds(replies)
    assert db.execute("SELECT 1").fetchone() == (1,)
