"""COPY in both directions, compared with one plain server."""

import struct

import pytest

from harness import wire
from harness.observe import assert_placed
from harness.wire import COPY_DONE, SYNC, query

KEYS = [f"key{n}" for n in range(12)]


def lines(template):
    return "".join(template.format(n=n, k=key) for n, key in enumerate(KEYS)).encode()


def binary(rows):
    data = b"PGCOPY\n\xff\r\n\0" + struct.pack("!ii", 0, 3) + b"ext"
    for row in rows:
        data += struct.pack("!h", len(row))
        for field in row:
            data += b"\xff" * 4 if field is None else struct.pack("!i", len(field)) + field
    return data + b"\xff\xff"


BINARY = binary([(b"\0\0\0\1", key.encode(), b"\n,") for key in KEYS] + [(None, None, None)])

# What follows "COPY items", and the data.
GOOD = {
    "text": ("FROM STDIN", lines("{n}\t{k}\tv\n")),
    "nothing": ("FROM STDIN", b""),
    "escapes": ("FROM STDIN", lines("{n}\t\\x41\\101\\t\\\\{k}\\\n\ta\\\tb\n") + b"1\t\\N\t\\N\n"),
    "carriage returns": ("(n, k) FROM STDIN", lines("{n}\t{k}\r\n")),
    "no last newline": ("(k) FROM STDIN", lines("{k}\n") + b"last"),
    "end marker": ("(k) FROM STDIN", lines("{k}\n") + b"\\.\n"),
    "column list": ("(v, k) FROM STDIN", lines("v\t{k}\n")),
    "delimiter and null": ("FROM STDIN (DELIMITER '|', NULL 'key3')", lines("{n}|{k}|v\n")),
    "old syntax": ("FROM STDIN WITH DELIMITER AS ';' CSV HEADER", b"h\n" + lines("{n};{k};v\n")),
    "text header": ("FROM STDIN (HEADER)", b"anything\n" + lines("{n}\t{k}\tv\n")),
    "where": ("FROM STDIN WHERE n % 2 = 0", lines("{n}\t{k}\tv\n")),
    "encoding": ("(k) FROM STDIN (ENCODING 'LATIN1')", lines("{k}\n").replace(b"e", b"\xe9")),
    "csv": ("FROM STDIN (FORMAT csv)", lines('{n},"a,""{k}""\n"b,"x\n\\.\n"\n') + b',,\n,"",\n'),
    "csv header match": (
        "FROM STDIN (FORMAT csv, HEADER MATCH)",
        b"n,k,v\n" + lines("{n},{k},v\n"),
    ),
    "csv quote and escape": (
        r"FROM STDIN (FORMAT csv, QUOTE '''', ESCAPE '\')",
        lines("{n},'{k}\\',\\\\',\"\n"),
    ),
    "force null": ("FROM STDIN (FORMAT csv, NULL 'a', FORCE_NULL (k))", b'1,"a",v\n2,b,v\n'),
    "force not null": ("FROM STDIN (FORMAT csv, NULL 'a', FORCE_NOT_NULL (k))", b"1,a,a\n"),
    "binary": ("FROM STDIN (FORMAT binary)", BINARY),
}

BAD = {
    "bad value": ("FROM STDIN", lines("{n}\t{k}\tv\n") + b"x\tkey5\tv\n"),
    "every line bad": ("FROM STDIN", lines("x{n}\t{k}\tv\n")),
    "bad from the second line": ("FROM STDIN", lines("x{n}\t{k}\tv\n").replace(b"x0", b"0")),
    "missing key": ("FROM STDIN", lines("{n}\t{k}\tv\n") + b"1\n"),
    "extra column": ("FROM STDIN", lines("{n}\t{k}\tv\n") + b"1\ta\tb\tc\n"),
    "bad encoding": ("(k) FROM STDIN", lines("{k}\n") + b"\xff\n"),
    "open quote": ("(k) FROM STDIN (FORMAT csv)", lines("{k}\n") + b'"a'),
    "wrong header": ("FROM STDIN (FORMAT csv, HEADER MATCH)", b"k,n,v\n"),
    "wrong signature": ("FROM STDIN (FORMAT binary)", b"not binary at all, but long enough"),
    "cut binary": ("FROM STDIN (FORMAT binary)", BINARY[:-9]),
}


@pytest.fixture
def items(twins):
    twins.ok("CREATE TABLE items (n int, k text, v text DEFAULT 'default')")
    twins.distribute("items", "k")
    return twins


def pieces(data, size):
    return b"".join(wire.message("d", data[at : at + size]) for at in range(0, len(data), size))


def copy_in(twins, sql, data, size=1 << 16, end=COPY_DONE):
    assert wire.kinds(twins.same(query(sql), until="GZ")) == "G"
    return twins.same(pieces(data, size), end)


@pytest.mark.parametrize("case", GOOD)
def test_copy_in(cluster, items, case):
    options, data = GOOD[case]
    for size in 1 << 16, 1:
        assert wire.kinds(copy_in(items, f"COPY items {options}", data, size)) == "CZ"
    items.ok("TABLE items")
    assert_placed(cluster, "items", "k")


@pytest.mark.parametrize("case", BAD)
def test_bad_data_leaves_nothing(items, case):
    options, data = BAD[case]
    assert wire.kinds(copy_in(items, f"COPY items {options}", data)) == "EZ"
    assert items.ok("TABLE items") == []


def test_the_client_gives_up(items):
    failure = wire.message("f", b"changed my mind\0")
    items.same(query("COPY items (k) FROM STDIN"), until="G")
    replies = items.cluster.client.exchange(pieces(lines("{k}\n"), 50), failure)
    assert wire.error(replies)["M"] == "COPY from stdin failed: changed my mind"
    assert items.cluster.client.ok("TABLE items") == []


def test_copy_that_cannot_start(items):
    for sql in "COPY items (missing) FROM STDIN", "COPY items FROM STDIN (FORMAT xml)":
        assert wire.kinds(items.same(query(sql))) == "EZ"


def test_extended_protocol(items):
    items.same(wire.extended("COPY items (k) FROM STDIN"), SYNC, until="G")
    assert wire.kinds(items.same(pieces(lines("{k}\n"), 9), COPY_DONE, SYNC)) == "CZ"
    assert wire.kinds(items.same(wire.extended("COPY items TO STDOUT"), SYNC)).count("d") == 12


def test_freeze_in_a_transaction(items):
    items.ok("BEGIN; TRUNCATE items")
    assert wire.kinds(copy_in(items, "COPY items (k) FROM STDIN (FREEZE)", lines("{k}\n"))) == "CZ"
    assert len(items.ok("TABLE items")) == 12
    items.ok("ROLLBACK")
    assert items.ok("TABLE items") == []


def test_many_rows(cluster, twins):
    twins.ok("CREATE TABLE numbers (gone int, twice int GENERATED ALWAYS AS (k * 2) STORED, k int)")
    twins.ok("ALTER TABLE numbers DROP gone")
    twins.distribute("numbers", "k")
    copy_in(twins, "COPY numbers FROM STDIN", b"".join(b"%d\n" % (n % 999) for n in range(100_000)))
    assert twins.ok("SELECT count(*), sum(twice) FROM numbers")[0][0] == b"100000"
    assert_placed(cluster, "numbers", "k")


def test_home_and_reference_tables(shop):
    copy_in(shop, "COPY notes FROM STDIN", b"3\tthird\n")
    copy_in(shop, "COPY countries FROM STDIN (FORMAT csv)", b"ke,Kenya\n")
    assert len(shop.ok("TABLE notes")) == 3
    assert len(shop.ok("SELECT c.id FROM customers c JOIN countries n ON n.code = 'ke'")) == 16
    assert wire.kinds(shop.same(query("COPY countries TO STDOUT"))) == "HddddcCZ"


@pytest.mark.parametrize(
    "source",
    [
        "customers TO STDOUT",
        "customers (name, id) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE *)",
        "(SELECT name FROM customers WHERE credit > 50) TO STDOUT (HEADER)",
        "(SELECT id FROM orders WHERE customer_id = 1 ORDER BY id) TO STDOUT (FORMAT binary)",
        "(DELETE FROM orders RETURNING total) TO STDOUT (NULL 'none')",
    ],
)
def test_copy_out(shop, source):
    assert wire.kinds(shop.same(query(f"COPY {source}"))).startswith("Hdd")


@pytest.mark.parametrize("options", ["FORMAT binary", "FORMAT csv, HEADER"])
def test_what_comes_out_goes_into_a_plain_server(shop, options):
    replies = shop.cluster.client.exchange(query(f"COPY orders TO STDOUT ({options})"))
    data = b"".join(body for kind, body in replies if kind == "d")
    load = query(f"TRUNCATE orders; COPY orders FROM STDIN ({options})")
    assert not wire.error(shop.plain.client.exchange(load, pieces(data, 100), COPY_DONE))
    assert len(shop.ok("TABLE orders")) == 15
