"""However a statement across shards is cut short, all its shards stop and the session goes on."""

import pytest

from harness import wire
from harness.observe import wait_for_event
from harness.process import wait_for

SLOW = "slow(nap, divisor)"
# By path: the statement, the shard that is to fail, and how many shards sleep at once.
PATHS = {
    "concatenate": (f"SELECT {SLOW} FROM work", 2, 4),
    "sums": (f"SELECT sum({SLOW}) FROM work", 2, 4),
    "merge": (f"SELECT id, {SLOW} FROM work ORDER BY id", 2, 4),
    "suspended merge": (f"SELECT id, {SLOW} FROM work ORDER BY id", 2, None),
    "fetch": (f"SELECT avg({SLOW}) FROM work", 2, 4),
    "finish": ("SELECT slow(max(nap), min(divisor)) FROM work", 0, 1),
    "write": (f"UPDATE work SET done = {SLOW}", 2, 1),
    "gathered write": (
        "UPDATE work w SET done = slow(w.nap, w.divisor) FROM work o WHERE o.id + 1 = w.id",
        2,
        1,
    ),
    "explain": (f"EXPLAIN ANALYZE SELECT avg({SLOW}) FROM work", 2, 4),
}
ACTIVE = "SELECT pid FROM pg_stat_activity WHERE application_name = 'victim' AND state <> 'idle'"


@pytest.fixture
def work(db):
    """On each shard, the rows past 1900 take 50 s each."""
    db.execute(
        """
        CREATE TABLE work (id int PRIMARY KEY, nap float8, divisor int, done int);
        CREATE FUNCTION slow(nap float8, divisor int) RETURNS int STABLE LANGUAGE plpgsql
        AS 'BEGIN IF nap > 0 THEN PERFORM pg_sleep(nap); END IF; RETURN 1 / divisor; END'
        """
    )
    db.execute("SELECT shoal.distribute('work', 'id')")
    db.execute("INSERT INTO work SELECT i, i / 1901 * 50, 1, 0 FROM generate_series(1, 2000) i")


def ids_on(shard):
    return [key for (key,) in shard.sql("SELECT id FROM work WHERE id > 1900")]


def start(client, path):
    """Sends the statement. A suspended one first gives rows that do not sleep."""
    sql = PATHS[path][0]
    if path != "suspended merge":
        return client.send(wire.query(sql))
    first = client.exchange(
        wire.parse(sql), wire.bind(), wire.execute(limit=5), wire.FLUSH, until="s"
    )
    assert len(wire.rows(first)) == 5
    return client.send(wire.execute(), wire.SYNC)


@pytest.mark.parametrize("path", PATHS)
def test_every_shard_stops(cluster, db, work, path):
    _, victim, sleepers = PATHS[path]
    shard = cluster.shards[victim]
    name = f'shard "{shard.name}"'
    if sleepers is None or path.endswith("write"):  # These ask one shard at a time.
        db.execute("UPDATE work SET nap = 0 WHERE id <> ALL (%s)", [ids_on(shard)])
    client = wire.Client(cluster.router, application_name="victim", enable_sort="off")

    def interrupt(cause):
        start(client, path)
        if cause:
            wait_for_event(cluster.shards, "PgSleep", sleepers or 1)
            cause()
        replies = client.read_until()
        assert "C" not in wire.kinds(replies)
        return wire.error(replies)

    def check_recovery():
        wait_for(lambda: not any(each.sql(ACTIVE) for each in cluster.shards), "shards to stop", 10)
        assert client.ok("SELECT count(*), sum(done) FROM work") == [(b"2000", b"0")]
        assert db.execute("SELECT count(DISTINCT done) FROM work").fetchone() == (1,)

    error = interrupt(client.cancel)
    assert (error["C"], error["M"]) == ("57014", "canceling statement due to user request")
    assert 'on shard "s' in error["D"]
    check_recovery()

    error = interrupt(lambda: shard.sql(f"SELECT pg_terminate_backend(pid) FROM ({ACTIVE}) a"))
    assert error["C"] == "57P01"
    assert error["M"].count(name) == 1
    check_recovery()

    try:
        error = interrupt(shard.crash)
    finally:
        shard.crash()
        shard.start()
    assert error["C"] == "08006"
    assert name in error["M"]
    check_recovery()

    client.ok("SET statement_timeout = '300ms'")
    error = interrupt(None)
    assert (error["C"], error["M"]) == ("57014", "canceling statement due to statement timeout")
    assert 'on shard "s' in error["D"]
    client.exchange(wire.query("RESET statement_timeout"))
    check_recovery()

    failing = ids_on(cluster.shards[2]) if path != "finish" else list(range(1, 2001))
    db.execute("UPDATE work SET nap = 0.1, divisor = 0 WHERE id = ANY (%s)", [failing])
    assert interrupt(None)["C"] == "22012"
    check_recovery()


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE work SET done = slow(0.3, 1) WHERE id = ANY (%(keys)s)",
        "SELECT slow(0.3, max(slow(0.3, divisor))) FROM work WHERE id = ANY (%(keys)s)",
    ],
    ids=["write", "fetch and finish"],
)
@pytest.mark.parametrize("source", ["role", "local"])
def test_one_timeout_bounds_all_steps(cluster, db, work, sql, source):
    """No step alone is too slow."""
    db.execute("CREATE ROLE hasty SUPERUSER LOGIN PASSWORD 'secret'")
    if source == "role":
        db.execute("ALTER ROLE hasty SET statement_timeout = '500ms'")
    client = wire.Client(cluster.router, user="hasty", password="secret")
    if source == "local":
        client.ok("BEGIN; SET LOCAL statement_timeout = '0.5s'")
    keys = f"ARRAY{cluster.keys('work')}"
    error = wire.error(client.exchange(wire.query(sql % {"keys": keys})))
    assert error["M"] == "canceling statement due to statement timeout"
    assert db.execute("SELECT sum(done) FROM work").fetchone() == (0,)


def test_a_savepoint_survives_a_timeout(cluster, work):
    client = wire.Client(cluster.router)
    client.ok("BEGIN; UPDATE work SET done = 1; SAVEPOINT s; SET LOCAL statement_timeout = 200")
    assert wire.error(client.exchange(wire.query(PATHS["fetch"][0])))["C"] == "57014"
    client.ok("ROLLBACK TO s")
    assert client.ok("COMMIT; SELECT sum(done) FROM work") == [(b"2000",)]
