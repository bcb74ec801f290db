"""Commits stay atomic, and acknowledged ones stay, whichever process dies or freezes."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wire
from harness.observe import stored_rows, wait_for_event
from harness.process import wait_for


def settle(cluster):
    busy = (
        "SELECT gid FROM pg_prepared_xacts UNION ALL SELECT query FROM pg_stat_activity"
        " WHERE backend_xid IS NOT NULL AND pid IN"
        " (SELECT pid FROM pg_locks WHERE relation = 'marks'::regclass)"
    )
    wait_for(lambda: not any(stored_rows(cluster, busy)), "in-doubt transactions to be settled")


@pytest.fixture
def keys(cluster, db):
    """Makes a table whose uniqueness is checked at commit. Gives one key of each shard."""
    db.execute("CREATE TABLE marks (k int, n int, UNIQUE (k, n) DEFERRABLE INITIALLY DEFERRED)")
    db.execute("SELECT shoal.distribute('marks', 'k')")
    return cluster.keys("marks")


@contextlib.contextmanager
def stalled_commit(cluster, router, keys, slow):
    """Holds a commit on shards 1 and 2 half-way, by a rival row on `slow`, later withdrawn."""
    client = wire.Client(router)
    with cluster.shards[slow].connect(autocommit=False) as rival:
        rival.execute("INSERT INTO marks VALUES (%s, 0)", [keys[slow]])
        client.ok(f"BEGIN; INSERT INTO marks VALUES ({keys[1]}, 0), ({keys[2]}, 0)")
        client.send(wire.query("COMMIT"))
        wait_for_event([cluster.shards[slow]], "transactionid")
        yield client, rival
        rival.rollback()


@pytest.mark.parametrize("slow", [1, 2])
def test_a_shard_that_refuses_to_commit_fails_all(cluster, db, keys, slow):
    with stalled_commit(cluster, cluster.router, keys, slow) as (client, rival):
        rival.commit()
    assert wire.error(client.read_until())["C"] == "23505"
    settle(cluster)
    assert db.execute("SELECT k FROM marks").fetchall() == [(keys[slow],)]


@pytest.mark.parametrize("slow", [1, 2])
def test_another_router_finishes_for_a_killed_one(cluster, db, keys, slow):
    router = cluster.start_router()
    with stalled_commit(cluster, router, keys, slow):
        router.kill()
    settle(cluster)
    assert db.execute("TABLE marks").rowcount in (0, 2)


@pytest.mark.parametrize("slow", [1, 2])
def test_a_frozen_router_blocks_nobody_and_tells_the_truth(cluster, db, keys, slow):
    router = cluster.start_router()
    with stalled_commit(cluster, router, keys, slow) as (client, _):
        router.freeze()
    settle(cluster)
    count = db.execute("TABLE marks").rowcount
    router.thaw()
    replies = client.read_until()
    assert count in (0, 2) and db.execute("TABLE marks").rowcount == count
    if ("C", b"COMMIT\0") in replies:
        assert count == 2
    if wire.error(replies).get("C", "").startswith("40"):
        assert count == 0


@pytest.mark.parametrize("victim", ["router", "shard"])
def test_nothing_acknowledged_is_lost(cluster, db, keys, victim):
    router = cluster.start_router()
    numbers, acknowledged = itertools.count(), []
    insert = "INSERT INTO marks VALUES " + ", ".join(f"({key}, %(n)s)" for key in keys)

    def write(connection):
        with contextlib.suppress(psycopg.Error):
            while (n := next(numbers, None)) is not None:
                connection.execute(insert, {"n": n})
                acknowledged.append(n)

    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            pool.submit(write, router.connect())
        wait_for(lambda: len(acknowledged) > 50, "some commits")
        if victim == "router":
            router.kill()
        else:
            cluster.shards[2].crash()
            cluster.shards[2].start()
        numbers = iter(())
    settle(cluster)
    first, *others = stored_rows(cluster, "SELECT n FROM marks")
    assert others == [first] * 3
    assert {(n,) for n in acknowledged} <= set(first)


@pytest.mark.parametrize("down", [0, 2], ids=["home", "other"])
def test_the_other_shards_serve_while_one_is_down(cluster, db, accounts, down):
    update = "UPDATE accounts SET balance = balance + 1 WHERE id = %s"
    db.execute("SELECT count(*) FROM accounts")
    cluster.shards[down].crash()
    try:
        assert db.execute(update, [accounts[1]]).rowcount == 1
        with pytest.raises(psycopg.OperationalError):
            db.execute("UPDATE accounts SET balance = 0")
        assert db.execute(update, [accounts[3]]).rowcount == 1
    finally:
        cluster.shards[down].start()
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (10002,)


def test_a_commit_is_acknowledged_only_once_every_shard_shows_it(cluster, db, keys):
    client = wire.Client(cluster.router)
    with cluster.shards[3].connect(autocommit=False) as rival:
        rival.execute("INSERT INTO marks VALUES (%s, 0)", [keys[3]])
        client.ok(f"BEGIN; INSERT INTO marks VALUES ({keys[1]}, 0)")
        client.ok(f"INSERT INTO marks VALUES ({keys[2]}, 0), ({keys[3]}, 0)")
        client.send(wire.query("COMMIT"))
        wait_for_event([cluster.shards[3]], "transactionid")
        prepared = "SELECT FROM pg_prepared_xacts"
        victim = wait_for(lambda: [s for s in cluster.shards[1:3] if s.sql(prepared)], "a part")[0]
        victim.sql("""SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
                      WHERE query ~ '^PREPARE TRANS'""")
        rival.rollback()
    assert wire.kinds(client.read_until()) == "CZ"
    assert [len(rows) for rows in stored_rows(cluster, "TABLE marks")] == [0, 1, 1, 1]


def test_a_lost_connection_fails_the_commit(cluster, accounts):
    client = wire.Client(cluster.router)
    client.ok("BEGIN; UPDATE accounts SET balance = 0")
    cluster.shards[2].sql(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_locks"
        " WHERE relation = 'accounts'::regclass"
    )
    assert wire.error(client.exchange(wire.query("COMMIT")))
    assert cluster.router.value("SELECT sum(balance) FROM accounts") == 10000


@pytest.mark.parametrize(
    "insert", ["INSERT INTO customers VALUES (noted(1), 'x')", "EXECUTE add(noted(1))"]
)
def test_a_function_that_computes_a_key_fails_with_its_statement(shop, insert):
    shop.ok(
        "CREATE FUNCTION noted(int) RETURNS int LANGUAGE plpgsql"
        " AS $$ BEGIN DELETE FROM notes; RETURN $1; END $$;"
        "PREPARE add(int) AS INSERT INTO customers VALUES ($1, 'x')"
    )
    assert wire.error(shop.same(wire.query(insert)))["C"] == "23505"
    assert len(shop.ok("TABLE notes")) == 2


def test_drawing_ids_needs_no_two_phase_commit(cluster, db):
    db.execute("CREATE TABLE drawn (k int, a serial, b int GENERATED ALWAYS AS IDENTITY)")
    db.execute("SELECT shoal.distribute('drawn', 'k')")
    insert = f"INSERT INTO drawn VALUES ({cluster.keys('drawn')[2]}) RETURNING a, b"
    with cluster.home.connect(autocommit=False) as blocker:
        blocker.execute("LOCK shoal.decision IN SHARE MODE")
        db.execute("SET lock_timeout = '1s'")
        assert db.execute(insert).fetchone() == (1, 1)
