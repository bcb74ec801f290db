"""A cancel, or a client that leaves, touches that client's statement and nothing else."""

import pytest

from harness import wire
from harness.observe import wait_for_event


@pytest.mark.parametrize("where", ["WHERE id = 1", ""], ids=["one shard", "every shard"])
def test_cancel(cluster, accounts, where):
    client = wire.Client(cluster.router)
    client.send(wire.query(f"SELECT pg_sleep(50) FROM accounts {where}"))
    wait_for_event(cluster.shards, "PgSleep")
    client.cancel()
    assert wire.error(client.read_until())["C"] == "57014"
    assert client.ok("SELECT count(*) FROM accounts") == [(b"100",)]


def test_cancel_among_blocked_point_reads(cluster, accounts):
    """Such reads may share a connection."""
    read = wire.query(f"SELECT balance FROM accounts WHERE id = {accounts[1]}")
    clients = [wire.Client(cluster.router) for _ in range(12)]
    for client in clients:
        client.exchange(read)
    with cluster.shards[1].connect(autocommit=False) as blocker:
        blocker.execute("SET shoal.broadcast = on; LOCK accounts")
        for client in clients:
            client.send(read)
        wait_for_event(cluster.shards, "Lock")
        for cancelled in clients.pop(0), clients.pop():
            cancelled.cancel()
            assert wire.error(cancelled.read_until())["C"] == "57014"
    for client in clients:
        assert wire.rows(client.read_until()) == [(b"100",)]


def test_a_late_cancel_or_a_wrong_key_does_nothing(cluster):
    router = cluster.start_router(threads=1, pool_size=1)
    idle, busy = wire.Client(router), wire.Client(router)
    idle.ok("SELECT pg_sleep(0)")
    with cluster.home.connect() as blocker:
        blocker.execute("SELECT pg_advisory_lock(1)")
        busy.send(wire.query("SELECT pg_advisory_xact_lock(1)"))
        wait_for_event([cluster.home], "advisory")
        idle.cancel()
        busy.cancel(busy.key[:-1] + bytes([busy.key[-1] ^ 1]))
    assert wire.kinds(busy.read_until()) == "TDCZ"
    assert idle.ok("SELECT 1") == [(b"1",)]


def test_a_client_that_leaves_is_rolled_back(cluster, db, accounts):
    client = wire.Client(cluster.router)
    client.ok("BEGIN; UPDATE accounts SET balance = 0")
    client.close()
    db.execute("UPDATE accounts SET balance = balance + 1")
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (10100,)
