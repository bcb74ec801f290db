"""Past a limit comes 53300 with a hint, and those within it notice nothing."""

import os
import resource
import select

import psycopg
import pytest

from harness import wire
from harness.process import wait_for


def assert_refused(replies, key):
    error = wire.error(replies)
    assert error["C"] == "53300" and key in error["H"], error


def test_most_clients(cluster):
    router = cluster.start_router(max_clients=3, threads=2)
    clients = [wire.Client(router) for _ in range(3)]
    assert_refused(wire.Socket(router).log_in(), "max_clients")
    assert all(client.ok("SELECT 1") for client in clients)
    clients.pop().close()
    wait_for(lambda: not wire.error(wire.Socket(router).log_in()), "a place to come free")
    router.reload(max_clients=5, threads=2)
    assert wire.Client(router).ok("SELECT 1")


def test_silent_connections_make_way_for_logins(cluster):
    router = cluster.start_router(max_logins=3, login_timeout=600)
    early = wire.Client(router)
    silent = [wire.Socket(router) for _ in range(3)]
    assert wire.Client(router).ok("SELECT 1") == early.ok("SELECT 1")
    assert_refused(silent[0].read_until(), "max_logins")


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT pg_sleep(0) FROM accounts WHERE id = {}",
        "SELECT balance FROM accounts WHERE id = {}",
        "UPDATE accounts SET balance = balance + 1 WHERE id = {}",
    ],
    ids=["alone", "shared read", "shared write"],
)
def test_most_waiting_statements(cluster, accounts, statement):
    router = cluster.start_router(threads=1, pool_size=1, max_waiting=2)
    clients = [wire.Client(router) for _ in range(40)]
    query = wire.query(statement.format(accounts[1]))
    clients[0].exchange(query)
    with cluster.shards[1].connect(autocommit=False) as blocker:
        blocker.execute("SET shoal.broadcast = on; LOCK accounts")
        for client in clients:
            client.send(query)
        assert select.select([client.socket for client in clients], [], [], 30)[0]
    answers = [client.read_until() for client in clients]
    refusals = [answer for answer in answers if wire.error(answer)]
    for refusal in refusals:
        assert_refused(refusal, "max_waiting")
    assert 0 < len(refusals) <= 37
    assert not any(wire.error(client.exchange(query)) for client in clients)
    writes = 81 - len(refusals) if statement.startswith("UPDATE") else 0
    assert cluster.router.value("SELECT max(balance) FROM accounts") == 100 + writes


def test_no_descriptor_is_left(cluster):
    router = cluster.start_router()
    early = wire.Client(router)
    early.ok("SELECT 1")
    pid = router.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir(f"/proc/{pid}/fd")))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (highest + 4, limits[1]))
    admitted, refusals = [], 0
    while refusals < 3:
        admitted.append(wire.Socket(router))
        if wire.error(replies := admitted[-1].log_in()):
            assert_refused(replies, "open files")
            refusals += 1
    assert early.ok("SELECT 1")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert wire.Client(router).ok("SELECT 1")


def test_most_sagas(new_cluster):
    db = new_cluster(1).router.connect()
    db.execute("ALTER DATABASE postgres SET shoal.max_sagas = 5")
    db.execute("""SELECT shoal.define_saga('idle', '[{"name": "idle", "do": "SELECT 1"}]')""")
    start = "shoal.start_saga('idle', '{}', %s)"

    def start_paused(request):
        with db.transaction():
            [(job,)] = db.execute(f"SELECT {start}", [request])
            db.execute("SELECT shoal.pause(%s)", [job])
        return job

    jobs = [start_paused(str(n)) for n in range(5)]
    with pytest.raises(psycopg.errors.TooManyConnections, match="5 have yet to end"):
        start_paused("more")
    assert start_paused("0") == jobs[0]
    db.execute("SELECT shoal.resume(%s)", [jobs[0]])
    db.execute("SELECT shoal.wait(%s)", [jobs[0]])
    start_paused("more")
    with pytest.raises(psycopg.errors.TooManyConnections):
        start_paused("yet more")
