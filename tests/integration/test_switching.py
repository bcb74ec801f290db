"""A switch among unfinished commits, and routers and shards that go away at the worst moment."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import Cluster
from harness.jobs import clean_up, finish, gated_job
from harness.observe import wait_for_event
from harness.postgres import FAST_SETTINGS
from harness.process import wait_for

PREPARED = "SELECT count(*) FROM pg_prepared_xacts"


@pytest.fixture(scope="module")
def three_shards(workspace):
    with contextlib.closing(Cluster(workspace, FAST_SETTINGS, 3)) as cluster:
        yield cluster


@pytest.fixture
def cluster(three_shards, request):
    """Has table accounts, in a keyspace of its own."""
    three_shards.router.sql("CREATE TABLE accounts (id int PRIMARY KEY, balance int)")
    keyspace = request.node.name[-60:]
    three_shards.router.sql("SELECT shoal.distribute('accounts', 'id', %s)", [keyspace])
    three_shards.router.sql("INSERT INTO accounts SELECT generate_series(1, 100), 0")
    yield three_shards
    for endpoint in three_shards.router, *three_shards.shards:
        endpoint.close_clients()
    three_shards.stop_extra_routers()
    print(three_shards.router.log.read_text())
    clean_up(three_shards)
    three_shards.router.sql("DROP TABLE accounts")


@pytest.fixture
def keys(cluster):
    return cluster.keys("accounts")


@pytest.fixture
def move(keys):
    """Takes a key from s1 to s0. s2 has no part in it."""
    return f"move_key('accounts', '{keys[1]}', 's0')"


def holding(shard, sql):
    holder = shard.connect()
    holder.execute(f"BEGIN; {sql}")
    return holder


def leave_half_a_commit(cluster, keys):
    """A transfer that s1 has committed and s2 has only prepared. Gives what holds off recovery."""
    change = """BEGIN; UPDATE accounts SET balance = balance + {} WHERE id = {};
                SELECT shoal.add_mark(secret, 7, '{{{}}}', 12345) FROM shoal.cluster; {}"""
    decide = "SELECT shoal.decide(secret, 'shoal:1:half') FROM shoal.cluster; COMMIT"
    cluster.shards[1].sql("DELETE FROM shoal.decision WHERE gid = 'shoal:1:half'")
    cluster.shards[1].sql(change.format(-1, keys[1], 2, decide))
    holder = holding(cluster.shards[1], "SELECT FROM shoal.decision FOR UPDATE")
    cluster.shards[2].sql(change.format(1, keys[2], 1, "PREPARE TRANSACTION 'shoal:1:half'"))
    return holder


def await_barrier(cluster, reading):
    barriers = "SELECT count(*) FROM pg_locks WHERE relation = 'shoal.barrier'::regclass"
    wait_for(lambda: reading.done() or cluster.shards[2].value(barriers), "a barrier")


def test_a_switch_does_not_overtake_half_a_commit(cluster, keys, move):
    gate = cluster.shards[1].connect()
    job = gated_job(cluster, gate, move)
    recovery = leave_half_a_commit(cluster, keys)
    gate.close()
    switched = "SELECT bool_or(is_switched) FROM shoal.move"
    sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    wait_for(lambda: cluster.home.value(switched) or cluster.shards[2].value(sleepers), "a switch")
    both = f"SELECT sum(balance) FROM accounts WHERE id IN ({keys[1]}, {keys[2]})"
    with ThreadPoolExecutor() as pool:
        total = pool.submit(cluster.router.value, both)
        await_barrier(cluster, total)
        recovery.close()
        assert total.result() == 0
    cluster.router.sql("SELECT shoal.wait(%s)", [job])


def test_a_snapshot_taken_at_the_second_try_holds_its_keys(cluster, db, keys, move):
    gate = cluster.shards[1].connect()
    job = gated_job(cluster, gate, move)
    recovery = leave_half_a_commit(cluster, keys)
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT a")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(db.execute, "TABLE accounts")
        await_barrier(cluster, reading)
        recovery.execute("ROLLBACK")
        cluster.shards[2].sql("COMMIT PREPARED 'shoal:1:half'")
        reading.result()
    db.execute("ROLLBACK TO a")
    gate.execute("COMMIT")
    holders = """SELECT count(*) FROM pg_locks
                 WHERE relation = 'shoal.gate'::regclass AND mode = 'AccessShareLock'"""
    assert cluster.shards[1].value(holders) == 1
    db.execute(f"UPDATE accounts SET balance = 7 WHERE id = {keys[1]}; COMMIT")
    db.execute("SELECT shoal.wait(%s)", [job])
    assert cluster.home.value(f"SELECT balance FROM accounts WHERE id = {keys[1]}") == 7


def test_keys_do_not_wait_for_a_bystander_that_fails_to_prepare(cluster, db, keys, move):
    source, bystander = cluster.shards[1:]
    gate = source.connect()
    job = gated_job(cluster, gate, move)
    with contextlib.closing(holding(bystander, "LOCK shoal.tally IN SHARE MODE")):
        gate.close()
        wait_for(lambda: source.value(PREPARED), "the source to prepare")
        bystander.crash()
    try:
        db.execute("SET statement_timeout = '20 s'")
        assert db.execute(f"UPDATE accounts SET balance = 7 WHERE id = {keys[1]}").rowcount == 1
    finally:
        bystander.start()
    cluster.router.sql("SELECT shoal.wait(%s)", [job])
    assert cluster.home.value(f"SELECT balance FROM accounts WHERE id = {keys[1]}") == 7


def test_a_runner_that_is_told_to_stop_ends_its_commit(cluster, move):
    gate = cluster.shards[1].connect()
    job = gated_job(cluster, gate, move)
    barrier = holding(cluster.home, "LOCK shoal.barrier IN SHARE MODE")
    gate.close()
    wait_for(lambda: cluster.shards[1].value(PREPARED), "the source to prepare")
    cluster.router.process.terminate()
    streams = "SELECT count(*) FROM pg_replication_slots WHERE active"
    wait_for(lambda: not cluster.home.value(streams), "the mirror to stop")
    barrier.close()
    cluster.router.close()
    left = [shard.value(PREPARED) for shard in cluster.shards]
    cluster.router = cluster.start_router()
    cluster.extra_routers.clear()
    assert left == [0, 0, 0]
    cluster.router.sql("SELECT shoal.wait(%s)", [job])


def test_a_switch_waits_for_the_last_change_of_the_map(cluster, move):
    gate = cluster.shards[1].connect()
    job = gated_job(cluster, gate, move)
    with cluster.home.connect() as turn, turn.transaction():
        turn.execute("LOCK shoal.cluster IN EXCLUSIVE MODE")
        late = holding(
            cluster.shards[2],
            "UPDATE shoal.state SET version = version;"
            "SELECT shoal.store_moves(shoal.describe_moves()::jsonb)",
        )
    gate.close()
    wait_for_event([cluster.shards[2]], "transactionid")
    late.execute("COMMIT")
    cluster.router.sql("SELECT shoal.wait(%s)", [job])
    assert "no rows" not in cluster.router.log.read_text()


def test_routers_that_slept_through_a_move_find_the_key(cluster, keys, move):
    update = f"UPDATE accounts SET balance = balance + 1 WHERE id = {keys[1]}"
    idle, connecting = cluster.start_router(), cluster.start_router()
    client, latecomer = idle.connect(), connecting.connect()
    client.execute(update, prepare=True)
    with ThreadPoolExecutor() as pool:
        with contextlib.closing(holding(cluster.shards[1], "LOCK shoal.backend IN SHARE MODE")):
            late = pool.submit(latecomer.execute, update)
            attaching = "SELECT count(*) FROM pg_stat_activity WHERE query ~ '^SELECT shoal.attach'"
            waiting = f"{attaching} AND wait_event = 'relation'"
            wait_for(lambda: cluster.shards[1].value(waiting), "a new connection")
            idle.freeze()
            connecting.freeze()
        try:
            job = cluster.router.value(f"SELECT shoal.{move}")
            cluster.router.sql(f"SET statement_timeout = '40 s'; SELECT shoal.wait({job})")
            clean_up(cluster)
        finally:
            idle.thaw()
            connecting.thaw()
        assert client.execute(update, prepare=True).rowcount == 1
        if late.exception():  # Its connection has been ended.
            late = pool.submit(connecting.connect().execute, update)
        assert late.result().rowcount == 1
    assert cluster.home.value(f"SELECT balance FROM accounts WHERE id = {keys[1]}") == 3


def test_a_router_that_only_home_cannot_hear_is_cut_off_at_every_step(cluster, move):
    register = "INSERT INTO shoal.router VALUES ('apart', '', 1e9, now() + %s::interval, now())"
    cluster.home.sql(register, ["-1 h"])
    cluster.shards[1].sql(register, ["1 h"])
    finish(cluster.router, move)
    backend = cluster.shards[1].connect()
    backend.execute("SELECT shoal.attach(secret, 'apart') FROM shoal.cluster")
    clean_up(cluster)
    with pytest.raises(psycopg.OperationalError):
        backend.execute("SELECT")
