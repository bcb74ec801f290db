"""SIGHUP reloads, SIGTERM drains, and SIGINT stops."""

import shutil
import signal

import psycopg
import pytest

from harness import wire
from harness.observe import wait_for_event
from harness.process import wait_for

TRANSFER = "UPDATE accounts SET balance = balance + CASE id WHEN {0} THEN -7 ELSE 7 END "
TRANSFER += "WHERE id IN ({0}, {1})"


def terminate(router):
    router.process.terminate()
    wait_for(lambda: "draining" in router.log.read_text(), "the drain to begin")


def farewell(client):
    """The SQLSTATE with which the router ends the session."""
    [(kind, body)] = client.read_until("")
    assert (kind, wire.fields(body)["V"]) == ("E", "FATAL")
    return wire.fields(body)["C"]


def assert_ended_cleanly(cluster, router):
    assert router.process.wait(60) == 0
    cluster.extra_routers.remove(router)
    router.check(status=0)
    assert not any(shard.sql("SELECT gid FROM pg_prepared_xacts") for shard in cluster.shards)


def test_reload(cluster, workspace):
    first, second = workspace.certificate(), workspace.certificate()
    certificate, key = (shutil.copy(file, workspace.folder("served")) for file in first)
    tls = {"tls_certificate": certificate, "tls_key": key}
    router = cluster.start_router(**tls, threads=1)

    def connect(trusted):
        return router.connect(sslmode="verify-full", sslrootcert=trusted[0])

    old = connect(first)
    shutil.copy(second[0], certificate)  # Without its key.
    assert "nothing has changed: could not load TLS key" in router.reload(**tls, tls_required=True)
    assert "shoal.toml:1: pool_size must be" in router.reload(pool_size=0)
    connect(first).close()
    router.connect(sslmode="disable").close()

    shutil.copy(second[1], key)
    log = router.reload(**tls, tls_required=True, threads=2)
    assert "a restart is needed for threads\n" in log and "new values of tls_required\n" in log
    assert connect(second).execute("SELECT 1").fetchone() == old.execute("SELECT 1").fetchone()
    with pytest.raises(psycopg.OperationalError, match="certificate verify failed"):
        connect(first)
    with pytest.raises(psycopg.OperationalError, match="only TLS"):
        router.connect(sslmode="disable")


def test_a_drain_lets_work_finish(cluster, accounts):
    router = cluster.start_router(drain_timeout=600)
    idle, in_block, running, piped, slow = (wire.Client(router) for _ in range(5))
    logging_in = wire.Socket(router)
    wire.Client(router).close()  # So the router has taken the one before.
    in_block.ok("BEGIN; " + TRANSFER.format(*accounts))
    piped.exchange(wire.parse("SELECT 1"), wire.bind(), wire.execute(), wire.FLUSH, until="C")
    with cluster.home.connect() as blocker:
        blocker.execute("SELECT pg_advisory_lock(1)")
        # Neither the large answer nor the statement behind it is read before the drain.
        slow.send(wire.query("SELECT pg_advisory_xact_lock_shared(1), repeat('x', 3000000)"))
        running.send(wire.query("SELECT pg_advisory_xact_lock_shared(1)"))
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_for(lambda: cluster.home.value(waiting) == 2, "both statements to wait")
        slow.send(wire.query("UPDATE accounts SET note = 'too late'"))
        terminate(router)
        assert (farewell(idle), farewell(logging_in)) == ("57P01", "57P03")
        with pytest.raises(ConnectionRefusedError):
            wire.Socket(router)

    assert wire.kinds(running.read_until()) == wire.kinds(slow.read_until()) == "TDCZ"
    assert wire.kinds(piped.exchange(wire.SYNC)) == "Z"
    in_block.ok("UPDATE accounts SET note = 'in time'")
    in_block.ok("COMMIT")
    assert {farewell(client) for client in (in_block, running, piped, slow)} == {"57P01"}
    assert_ended_cleanly(cluster, router)
    outcome = "SELECT min(balance), max(balance), max(note) FROM accounts"
    assert cluster.router.sql(outcome) == [(93, 107, "in time")]


@pytest.mark.parametrize("ending", ["deadline", signal.SIGTERM, signal.SIGINT])
def test_the_end_of_a_drain_rolls_back(cluster, accounts, ending):
    router = cluster.start_router(drain_timeout=0 if ending == "deadline" else 600)
    client = wire.Client(router)
    client.ok("BEGIN; " + TRANSFER.format(*accounts))
    terminate(router)
    if ending != "deadline":
        router.process.send_signal(ending)
    assert farewell(client) == "57P01"
    assert_ended_cleanly(cluster, router)
    assert cluster.router.sql("SELECT DISTINCT balance FROM accounts") == [(100,)]


@pytest.mark.parametrize("is_let_go", [True, False], ids=["slow", "stuck"])
def test_a_stop_leaves_no_commit_half_done(cluster, db, accounts, is_let_go):
    """Home decides, as it holds the session's lock. Shard 1 prepares, and shard 2 takes a while."""
    db.execute("""
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM FROM turnstile FOR SHARE; RETURN NULL; END';
        CREATE TABLE turnstile (id int PRIMARY KEY); INSERT INTO turnstile VALUES (1);
        SELECT shoal.replicate('turnstile')""")
    slow = cluster.shards[2]
    slow.sql("""
        CREATE CONSTRAINT TRIGGER dawdle AFTER UPDATE ON accounts INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION dawdle()""")
    router = cluster.start_router()
    client = wire.Client(router)
    client.ok("SELECT pg_advisory_lock(1)")
    client.ok("BEGIN; UPDATE accounts SET balance = 0")
    with slow.connect(autocommit=False) as blocker:
        blocker.execute("LOCK turnstile")
        client.send(wire.query("COMMIT"))
        wait_for_event([slow], "relation")
        wait_for(
            lambda: cluster.shards[1].sql("SELECT FROM pg_prepared_xacts"), "a shard to prepare"
        )
        bystander = wire.Client(router)
        bystander.ok("BEGIN")
        router.process.send_signal(signal.SIGINT)
        assert farewell(bystander) == "57P01"
        if not is_let_go:
            assert_ended_cleanly(cluster, router)
    if is_let_go:
        assert_ended_cleanly(cluster, router)
    assert db.execute("SELECT DISTINCT balance FROM accounts").fetchall() == [
        (0 if is_let_go else 100,)
    ]
    slow.sql("DROP TRIGGER dawdle ON accounts")


def test_a_draining_router_hands_its_work_over(new_cluster):
    cluster = new_cluster(2)
    old, db = cluster.router, cluster.router.connect()
    db.execute("CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE done (n int)")
    db.execute("SELECT shoal.distribute('items', 'id')")
    db.execute("INSERT INTO items SELECT generate_series(1, 200)")
    steps = '[{"name": "note", "do": "INSERT INTO done VALUES (1)"}]'
    db.execute("SELECT shoal.define_saga('note', %s)", [steps])
    [(job,)] = db.execute("SELECT shoal.drain_shard('s1', max_rate => '1kB')")
    db.execute("SELECT shoal.pause(%s)", [job])
    seats = "SELECT count(*), min(router) FROM shoal.live_backend WHERE seat IS NOT NULL"
    wait_for(lambda: cluster.home.sql(seats)[0][0] == 2, "the first router to take both seats")
    [(_, old_id)] = cluster.home.sql(seats)

    new = cluster.start_router()
    db.execute("BEGIN")
    terminate(old)
    handed_over = f"{seats} AND router <> '{old_id}'"
    wait_for(lambda: cluster.home.sql(handed_over)[0][0] == 2, "the other router to take them")
    new.sql("SELECT shoal.wait(shoal.start_saga('note', '{}'))")
    assert db.execute("SELECT n FROM done").fetchall() == [(1,)]
    db.execute("COMMIT")
    assert old.process.wait(60) == 0
    assert new.sql("SELECT id FROM shoal.routers WHERE id = %s", [old_id]) == []
