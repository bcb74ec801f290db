"""A slow peer costs the router a bounded buffer, however much data is on its way."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.observe import wait_for_event
from harness.process import memory_kb

MEGABYTES = 400
ALLOWED_GROWTH_KB = 100_000
# Each of the 100 accounts gives 10 kB for each number.
FLOOD = f"SELECT lpad(id::text, 10000) FROM accounts, generate_series(1, {MEGABYTES})"


@pytest.fixture
def client(cluster, accounts):
    """A client of a new router, whose peak memory is checked after the test."""
    router = cluster.start_router()
    client = wire.Client(router)
    client.ok("SELECT count(*) FROM accounts")
    before = memory_kb(router.process.pid, "VmHWM")
    yield client
    assert memory_kb(router.process.pid, "VmHWM") - before < ALLOWED_GROWTH_KB


@pytest.mark.parametrize(
    "sql",
    [
        FLOOD,
        f"COPY ({FLOOD}) TO STDOUT",
        f"SELECT repeat('x', 10000) FROM generate_series(1, {MEGABYTES * 100})",
    ],
    ids=["every shard", "copy", "one shard"],
)
def test_slow_reader(cluster, client, sql):
    client.send(wire.query(sql))
    wait_for_event(cluster.shards, "ClientWrite")
    assert client.endpoint.value("SELECT balance FROM accounts WHERE id = 1") == 100
    rows = 0
    while (kind := client.read()[0]) != "Z":
        rows += kind in "Dd"
    assert rows == MEGABYTES * 100


@pytest.mark.parametrize("order", ["", "ORDER BY id"], ids=["chained", "merged"])
def test_cursor(client, order):
    client.ok(f"BEGIN; DECLARE c CURSOR FOR {FLOOD} {order}")
    assert sum(iter(lambda: len(client.ok("FETCH 500 c")), 0)) == MEGABYTES * 100


def test_slow_shard(cluster, client, accounts):
    """The first row waits for a lock, and the rest piles up behind it."""
    client.ok("DELETE FROM accounts")
    megabyte = wire.message("d", f"{accounts[1]}\t0\t{'x' * 1_000_000}\n".encode())

    def flood():
        client.exchange(wire.query("COPY accounts FROM STDIN WHERE balance = 1"), until="G")
        client.send(wire.message("d", f"{accounts[1]}\t1\t{'x' * 100_000}\n".encode()))
        for _ in range(MEGABYTES // 2):
            client.send(megabyte)
        return client.exchange(wire.COPY_DONE)

    with ThreadPoolExecutor() as pool, cluster.shards[1].connect(autocommit=False) as blocker:
        blocker.execute("INSERT INTO accounts VALUES (%s, 0)", [accounts[1]])
        replies = pool.submit(flood)
        wait_for_event([cluster.shards[1]], "transactionid")
        # Gives a router without back-pressure the time to swallow everything.
        blocker.execute("SELECT pg_sleep(1)")
        blocker.rollback()
    assert replies.result()[0] == ("C", b"COPY 1\0")
