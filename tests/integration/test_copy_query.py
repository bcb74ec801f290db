"""COPY (query) TO over several shards sends the messages that one plain server does."""

import pytest

from harness import wire
from harness.wire import SYNC, extended, query

AWKWARD = ["", "\\.", "\\N", "-", 'a"b', "a,b", "a|b'c", "\b\f\n\r\t\v\x01", "back\\slash", "été"]
QUERIES = [
    'SELECT id, v AS "a,""b", v FROM t ORDER BY id',
    "SELECT v FROM t ORDER BY id DESC",
    "SELECT v, count(*), array_agg(id ORDER BY id) FROM t GROUP BY v ORDER BY min(id)",
    "SELECT max(v) AS v FROM t",
    "SELECT count(*) AS v FROM t",
    "SELECT v FROM t WHERE id < 0 ORDER BY id",
    "SELECT FROM t ORDER BY id",
    "SELECT 'same' AS v FROM t",
    "SELECT v FROM t WHERE id < 0",
    "SELECT missing FROM t ORDER BY id",
]
OPTIONS = [
    "",
    "(HEADER, DELIMITER '|', NULL '-')",
    r"(DELIMITER E'\x01')",
    "CSV HEADER",
    "(FORMAT csv, QUOTE '''', ESCAPE '\\', NULL '-', DELIMITER '|')",
    "CSV FORCE QUOTE *",
    "(FORMAT csv, FORCE_QUOTE (v))",
    "(FORMAT csv, HEADER, NULL 'é', ENCODING 'LATIN1')",
    "(FORMAT binary)",
]


@pytest.fixture
def t(twins):
    twins.ok("CREATE TABLE t (id int PRIMARY KEY, v text)")
    twins.distribute("t", "id")
    for key, value in enumerate([*AWKWARD, None] * 2):
        twins.same(extended("INSERT INTO t VALUES ($1, $2)", [key, value]), SYNC)
    return twins


def test_every_format(t):
    for sql in QUERIES:
        for options in OPTIONS:
            t.same(query(f"COPY ({sql}) TO STDOUT {options}"), ordered=True)


@pytest.mark.parametrize("options", ["(nonsense)", "(FORMAT binary, NULL '')", "CSV FORCE QUOTE x"])
def test_bad_options(t, options):
    assert wire.error(t.same(query(f"COPY ({QUERIES[0]}) TO STDOUT {options}")))


def test_conversion_in_several_batches(t):
    t.ok("INSERT INTO t SELECT i, 'é' FROM generate_series(100, 2500) i")
    t.same(extended(f"COPY ({QUERIES[0]}) TO STDOUT (ENCODING 'LATIN1')"), SYNC, ordered=True)


def test_writes(t):
    t.same(
        query("COPY (INSERT INTO t VALUES (50, 'a'), (51, 'b'), (52, '') RETURNING *) TO STDOUT")
    )
    t.same(query("COPY (UPDATE t SET v = (SELECT max(v) FROM t) RETURNING *) TO STDOUT CSV"))
    t.same(query("COPY (DELETE FROM t WHERE id % 2 = 0 RETURNING *) TO STDOUT"))
    t.ok("TABLE t")


def test_one_shard_fails_while_the_others_wait(cluster, accounts):
    rows = f"SELECT pg_sleep(600 / (id - {accounts[-1]}) ^ 2 + 600) FROM accounts WHERE id IN "
    sql = f"COPY ({rows} {tuple(accounts)}) TO STDOUT"
    assert wire.error(wire.Client(cluster.router).exchange(query(sql)))["C"] == "22012"
