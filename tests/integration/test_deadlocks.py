"""Deadlocks that span shards, between clients of two routers."""

import concurrent.futures
import random
import time

import psycopg
import pytest

from harness.observe import wait_for_event

UPDATE = "UPDATE accounts SET balance = balance + 1 WHERE id = {}"


@pytest.fixture
def pool(cluster):
    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        yield threads


@pytest.fixture
def routers(cluster):
    return [cluster.router, cluster.start_router()]


def attempt(connection, sql, then="COMMIT"):
    """Gives the error's SQLSTATE, if any. A failed transaction is left open."""
    try:
        connection.execute(sql)
        connection.execute(then)
    except psycopg.Error as error:
        return error.sqlstate
    return None


def hold(routers, statements):
    """An open transaction for each statement, through the routers in turn."""
    connections = [routers[i % len(routers)].connect() for i in range(len(statements))]
    for connection, sql in zip(connections, statements, strict=True):
        connection.execute(f"BEGIN; {sql}")
    return connections


def race(pool, connections, statements):
    return [pool.submit(attempt, *pair) for pair in zip(connections, statements, strict=True)]


def outcomes(futures):
    return sorted(future.result(20) or "" for future in futures)


def test_each_kind_of_cycle_has_one_victim(cluster, db, accounts, routers, pool):
    a, b, c, d = accounts
    with db.transaction():
        db.execute("CREATE TABLE at_home (id int)")
        db.execute("CREATE TABLE users (id bigint, email text UNIQUE)")
        for table in "ring", "fresh", "locked", "advised", "one", "two":
            db.execute(f"CREATE TABLE {table} (id bigint PRIMARY KEY, n int)")
        db.execute(
            "SELECT shoal.distribute(t::regclass, 'id')"
            " FROM unnest('{ring, fresh, locked, advised, one, two, users}'::text[]) t"
        )
    for table in "ring", "advised":
        db.execute(f"INSERT INTO {table} SELECT id, 0 FROM accounts")
    ring = [f"UPDATE ring SET n = n + 1 WHERE id = {key}" for key in (b, c, d)]
    cycles = [
        [UPDATE.format(a), UPDATE.format(b)],
        ring,
        [f"INSERT INTO fresh VALUES ({key})" for key in (c, d)],
        ["SELECT pg_advisory_xact_lock(1)", f"UPDATE advised SET n = 1 WHERE id = {c}"],
        ["LOCK at_home", f"INSERT INTO locked VALUES ({d})"],
    ]
    wants = [cycle[1:] + cycle[:1] for cycle in cycles]
    sign_up = "INSERT INTO users VALUES ({}, '{}')".format
    cycles += [[sign_up(a, "p"), sign_up(b, "q")], ["LOCK one", "LOCK two"]]
    wants += [[sign_up(c, "q"), sign_up(d, "p")], ["TABLE two", "TABLE one"]]
    held = [hold(routers, cycle) for cycle in cycles]
    races = [race(pool, *pair) for pair in zip(held, wants, strict=True)]
    results = [outcomes(futures) for futures in races]
    assert results == [[""] * (len(cycle) - 1) + ["40P01"] for cycle in cycles]
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (10002,)
    assert db.execute("SELECT sum(n) FROM ring").fetchone() == (4,)


def test_a_session_lock_outside_any_transaction(cluster, accounts, routers, pool):
    write = UPDATE.format(accounts[2])
    [writer] = hold(routers, [write])
    keeper = routers[1].connect()
    keeper.execute("SELECT pg_advisory_lock(7)")
    locking = pool.submit(attempt, writer, "SELECT pg_advisory_xact_lock(7)")
    try:
        keeper.execute(write)
        kept = None
    except psycopg.errors.DeadlockDetected as error:
        assert "waits for ExclusiveLock on advisory lock [0,7]" in error.diag.message_detail
        kept = error.sqlstate
    assert keeper.execute("SELECT pg_advisory_unlock(7)").fetchone() == (True,)
    assert {kept, locking.result(20)} == {None, "40P01"}


def test_a_victim_goes_on_from_its_savepoint(cluster, db, accounts, routers, pool):
    writes = [UPDATE.format(key) for key in accounts[1:3]]
    marks = [f"INSERT INTO accounts VALUES ({key}, 0); SAVEPOINT s" for key in (201, 202)]
    connections = hold(routers, [f"{m}; {w}" for m, w in zip(marks, writes, strict=True)])
    futures = race(pool, connections, writes[::-1])
    # The other commits before the victim rolls back, as on one server.
    assert outcomes(futures) == ["", "40P01"]
    [victim] = [c for c, future in zip(connections, futures, strict=True) if future.result()]
    victim.execute(f"ROLLBACK TO s; {writes[0]}; {writes[1]}; COMMIT")
    assert db.execute("SELECT count(*), sum(balance) FROM accounts").fetchone() == (102, 10004)


def test_a_commit_that_has_prepared_elsewhere(cluster, db, accounts, routers, pool):
    a, b, c, _ = accounts
    db.execute("CREATE TABLE late (id bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    db.execute("SELECT shoal.distribute('late', 'id')")
    insert = f"INSERT INTO late VALUES ({c})"
    other, committer = hold(routers, [insert, f"{UPDATE.format(a)}; {UPDATE.format(b)}; {insert}"])
    committing = pool.submit(attempt, committer, "COMMIT", "SELECT")
    wait_for_event([cluster.shards[2]], "Lock")
    updating = pool.submit(attempt, other, UPDATE.format(b))
    assert outcomes([committing, updating]) == ["", "40P01"]
    assert db.execute("SELECT count(*) FROM late").fetchone() == (1,)


def test_a_cycle_within_one_shard_is_left_to_it(cluster, db, accounts, routers, pool):
    local = "SELECT id FROM accounts WHERE shoal.shard_for('accounts', id::text) = 's1' LIMIT 2"
    writes = [UPDATE.format(key) for (key,) in db.execute(local)]
    connections = hold(routers, [f"SELECT count(*) FROM accounts; {write}" for write in writes])
    assert outcomes(race(pool, connections, writes[::-1])) == ["", "40P01"]
    assert "deadlock detected" in cluster.shards[1].log.read_text()
    assert "deadlock" not in routers[1].log.read_text()


def test_long_waits_in_order_have_no_victim(cluster, db, accounts, routers, pool):
    def work(number):
        connection = routers[number % 2].connect()
        dice = random.Random(number)
        for _ in range(5):
            with connection.transaction():
                for key in sorted(dice.sample(accounts, 2)):
                    connection.execute(UPDATE.format(key))

    [blocker] = hold(routers, [UPDATE.format(max(accounts))])
    workers = [pool.submit(work, number) for number in range(8)]
    wait_for_event(cluster.shards, "Lock", 2)
    time.sleep(1.2)
    blocker.execute("COMMIT")
    for worker in workers:
        worker.result(20)
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (10081,)


def test_a_report_does_not_outlive_its_transaction(cluster, accounts, pool):
    shard = cluster.shards[1]
    holder, waiter = hold([shard], [UPDATE.format(accounts[1]), "SELECT"])
    report = "SELECT shoal.report_stalls('gone', now(), json_build_array(%s::json))"
    shard.sql(report, [f'["s", {holder.info.backend_pid}, "", true]'])
    for expected in "s", None:
        waiting = pool.submit(attempt, waiter, UPDATE.format(accounts[1]))
        wait_for_event([shard], "Lock")
        assert shard.sql("SELECT blocker_session FROM shoal.lock_waits()") == [(expected,)]
        holder.execute("COMMIT")
        assert waiting.result(20) is None
        holder.execute(f"BEGIN; {UPDATE.format(accounts[1])}")
        waiter.execute("BEGIN")


def test_ddl_in_a_true_deadlock(cluster, db, accounts, routers, pool):
    db.execute("CREATE TABLE notes (id bigint); SELECT shoal.distribute('notes', 'id')")
    write = UPDATE.format(accounts[1])
    connections = hold(routers, [write, f"INSERT INTO notes VALUES ({accounts[2]})"])
    futures = race(pool, connections, ["ALTER TABLE notes ADD body text", write])
    assert outcomes(futures) == ["", "40P01"]
