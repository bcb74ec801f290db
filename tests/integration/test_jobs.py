"""Controlling a job, and what open transactions and a job do to each other."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import Cluster
from harness.jobs import await_job, clean_up, finish, gated_job, start
from harness.observe import stored_rows, wait_for_event
from harness.postgres import FAST_SETTINGS
from harness.process import wait_for

ROWS = 2000
MOVE = "move_key('notes', '1', 's0'"  # On two shards, key 1 starts on s1 and key 0 on s0.


@pytest.fixture(scope="module")
def two_shards(workspace):
    with contextlib.closing(Cluster(workspace, FAST_SETTINGS, 2)) as cluster:
        yield cluster


@pytest.fixture
def cluster(two_shards, request):
    """Has table notes, in a keyspace of its own."""
    router = two_shards.router
    router.sql("CREATE TABLE notes (owner int, n int, body text, PRIMARY KEY (owner, n))")
    router.sql("SELECT shoal.distribute('notes', 'owner', %s)", [request.node.name[-60:]])
    router.sql(f"INSERT INTO notes SELECT n % 2, n, md5(n::text) FROM generate_series(1, {ROWS}) n")
    yield two_shards
    for endpoint in router, *two_shards.shards:
        endpoint.close_clients()
    two_shards.stop_extra_routers()
    print(router.log.read_text())
    clean_up(two_shards)
    router.sql("DROP TABLE notes")


def shard_of_key(cluster):
    return cluster.router.value("SELECT shoal.shard_for('notes', '1')")


def test_waiting_in_the_statement_that_starts_the_job(cluster, db):
    db.execute(f"SELECT shoal.wait(shoal.{MOVE}, keep => '0'))")
    assert shard_of_key(cluster) == "s0"
    job = cluster.router.value("SELECT max(id) FROM shoal.jobs")
    await_job(cluster.home, job, "phase = 'done'")
    assert stored_rows(cluster, "SELECT count(*) FROM notes") == [[(ROWS,)], [(0,)]]
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="cleaned up"):
        db.execute("SELECT shoal.revert(%s)", [job])


def test_pausing_waiting_and_reverting_a_copy(cluster, db):
    job = cluster.router.value(f"SELECT shoal.{MOVE}, max_rate => '1kB')")
    await_job(cluster.home, job, "phase = 'copying' AND total_bytes > 0")
    db.execute("SELECT shoal.pause(%s)", [job])
    await_job(cluster.home, job, "is_paused")

    with db.transaction(), pytest.raises(psycopg.errors.QueryCanceled):
        db.execute("SET LOCAL statement_timeout = 50")
        db.execute("SELECT shoal.wait(%s)", [job])
    with db.transaction(), pytest.raises(psycopg.errors.ActiveSqlTransaction):
        db.execute("UPDATE notes SET body = '' WHERE owner = 0")
        db.execute("SELECT shoal.wait(%s)", [job])

    finish(cluster.router, f"revert({job})")
    with pytest.raises(psycopg.errors.QueryCanceled, match="reverted before it ended"):
        db.execute("SELECT shoal.wait(%s)", [job])
    assert shard_of_key(cluster) == "s1"
    assert stored_rows(cluster, "SELECT count(*) FROM notes") == [[(ROWS / 2,)]] * 2


def test_bad_calls(cluster, db):
    for call, error in [
        (f"{MOVE}, max_rate => '0')", psycopg.errors.InvalidParameterValue),
        (f"{MOVE}, max_rate => 'fast')", psycopg.errors.InvalidParameterValue),
        (f"{MOVE}, keep => '-1 s')", psycopg.errors.InvalidParameterValue),
        *[
            (f"{verb}(4711)", psycopg.errors.UndefinedObject)
            for verb in ("wait", "pause", "resume", "revert", "cleanup")
        ],
    ]:
        with pytest.raises(error):
            db.execute(f"SELECT shoal.{call}")
    assert db.execute("SELECT shoal.revert(NULL), shoal.cleanup(NULL)").fetchall() == [(None, None)]
    db.execute("CREATE ROLE visitor; SET ROLE visitor")
    for verb in "wait", "pause", "resume", "revert", "cleanup":
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute(f"SELECT shoal.{verb}(1)")


def test_a_write_from_before_the_job_is_moved(cluster, db):
    with db.transaction():
        db.execute("DELETE FROM notes WHERE owner = 1 AND n > 1")
        job = cluster.router.value(f"SELECT shoal.{MOVE})")
        await_job(cluster.home, job, "phase = 'copying'")
        db.execute("UPDATE notes SET body = 'late' WHERE owner = 1")
    with db.transaction():
        db.execute("SELECT shoal.wait(%s)", [job])
    assert cluster.home.sql("SELECT body FROM notes WHERE owner = 1") == [("late",)]


@pytest.mark.parametrize(
    "opening",
    [
        "DELETE FROM notes WHERE owner = 1 AND n = 3",
        "DELETE FROM notes WHERE n = 3",
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SAVEPOINT a; TABLE notes; ROLLBACK TO a",
        "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT FROM notes WHERE owner = 1",
    ],
    ids=["keyed", "keyless", "repeatable", "serializable"],
)
def test_the_switch_waits_for_a_transaction(cluster, db, opening):
    holder = cluster.shards[1].connect()
    job = gated_job(cluster, holder, f"{MOVE})")
    db.execute(f"BEGIN; {opening}")
    holders = """SELECT count(*) FROM pg_locks WHERE granted AND pid <> %s AND mode ~ 'Share'
                 AND (relation = 'shoal.gate'::regclass OR classid = shoal.wave_lock_class())"""
    assert cluster.shards[1].value(holders, [holder.info.backend_pid]) == 1
    holder.execute("COMMIT")
    other = cluster.router.connect()
    assert other.execute("SELECT count(*) FROM notes").fetchall() == [(ROWS,)]
    assert db.execute("UPDATE notes SET body = 'last' WHERE owner = 1 AND n = 1").rowcount == 1
    assert shard_of_key(cluster) == "s1"
    db.execute("COMMIT")
    db.execute("SELECT shoal.wait(%s)", [job])
    assert cluster.home.sql("SELECT body FROM notes WHERE n = 1") == [("last",)]


def test_only_the_moving_key_waits_for_its_switch(cluster, db):
    holder = cluster.shards[1].connect()
    job = gated_job(cluster, holder, f"{MOVE})")
    wave = cluster.home.value("SELECT id::int FROM shoal.move")
    holder.execute("SELECT pg_advisory_xact_lock(shoal.wave_lock_class(), %s)", [wave])
    assert db.execute("SELECT count(*) FROM notes WHERE owner = 1").fetchall() == [(ROWS / 2,)]
    holder.execute("LOCK shoal.gate")  # Any role can take the first lock, but not this one.
    with ThreadPoolExecutor() as pool:
        read = pool.submit(cluster.router.value, "SELECT count(*) FROM notes WHERE owner = 1")
        wait_for_event([cluster.shards[1]], "relation")
        assert db.execute("INSERT INTO notes VALUES (0, -1), (4711, -1)").rowcount == 2
        assert db.execute("SELECT count(*) FROM notes").fetchall() == [(ROWS + 2,)]
        assert not read.done()
        holder.execute("COMMIT")
        assert read.result() == ROWS / 2
    db.execute("SELECT shoal.wait(%s)", [job])


def test_an_idle_session_cannot_hold_the_switch_off(cluster, db):
    holder, squatter = cluster.shards[1].connect(), cluster.shards[1].connect()
    job = gated_job(cluster, holder, f"{MOVE})")
    wave = cluster.home.value("SELECT id::int FROM shoal.move")
    squatter.execute("SELECT pg_advisory_lock(shoal.wave_lock_class(), %s)", [wave])
    holder.execute("COMMIT")
    await_job(cluster.home, job, "phase = 'keeping'")
    with pytest.raises(psycopg.OperationalError, match="terminating connection"):
        squatter.execute("SELECT")


def test_a_slow_clean_up_gives_way_to_reverts(cluster, db):
    slow = finish(cluster.router, f"{MOVE})")
    other = finish(cluster.router, "move_key('notes', '0', 's1')")
    cluster.home.sql("UPDATE shoal.job SET max_rate = 1 WHERE id = %s", [slow])
    start(db, f"cleanup({slow})")
    old_rows = "SELECT count(*) FROM notes WHERE owner = 1"
    wait_for(lambda: cluster.shards[1].value(old_rows) == 0, "the first batch")
    undoing = finish(cluster.router, f"revert({other})")
    cluster.home.sql("UPDATE shoal.job SET max_rate = NULL WHERE id = %s", [slow])
    for job, owner in (undoing, "s1"), (other, "s0"):
        finish(cluster.router, f"revert({job})")
        assert cluster.router.value("SELECT shoal.shard_for('notes', '0')") == owner


def test_a_paused_job_and_a_paused_clean_up_let_each_other_pass(cluster, db):
    earlier = finish(cluster.router, f"{MOVE})")
    with db.transaction():
        cleaning = start(db, f"cleanup({earlier})")
        start(db, f"pause({earlier})")
    later = start(db, "move_key('notes', '0', 's1', max_rate => '1')")
    await_job(cluster.home, later, "phase = 'copying' AND total_bytes > 0")
    await_job(cluster.home, earlier, "phase = 'cleaning' AND is_paused")
    assert cluster.shards[1].value("SELECT count(*) FROM notes") == ROWS / 2

    db.execute("SELECT shoal.pause(%s), shoal.resume(%s)", [later, earlier])
    db.execute("SELECT shoal.wait(%s)", [cleaning])
    assert stored_rows(cluster, "SELECT count(*) FROM notes") == [[(ROWS,)], [(0,)]]
    finish(cluster.router, f"revert({later})")


def test_a_revert_copies_again_after_a_later_job(cluster, db):
    there = finish(cluster.router, f"{MOVE})")
    finish(cluster.router, "move_key('notes', '1', 's1')")
    again = finish(cluster.router, f"{MOVE})")
    db.execute("DELETE FROM notes WHERE n > 1")
    mirrored = "SELECT id FROM shoal.jobs WHERE is_mirrored"
    assert db.execute(mirrored).fetchall() == [(again,)]
    # Any role could take such a lock before the runner does.
    assert stored_rows(cluster, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == [[], []]
    finish(cluster.router, f"revert({there})")
    assert shard_of_key(cluster) == "s1"
    assert db.execute("SELECT n FROM notes").fetchall() == [(1,)]


def test_a_revert_does_not_trust_old_rows_that_differ(cluster, db):
    job = finish(cluster.router, f"{MOVE})")
    cluster.shards[1].sql(
        "SET shoal.mover = on; SET shoal.moving = on; SET session_replication_role = replica;"
        "SELECT shoal.mute(true); DELETE FROM notes WHERE n = 1"
    )
    assert cluster.shards[1].value("SELECT count(*) FROM notes") == ROWS / 2 - 1
    finish(cluster.router, f"revert({job})")
    assert shard_of_key(cluster) == "s1"
    assert db.execute("SELECT count(*) FROM notes").fetchall() == [(ROWS,)]
