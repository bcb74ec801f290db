"""FOR UPDATE across shards, and writes whose inputs change while they run."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.process import wait_for


def locked(cluster, table="accounts"):
    """The ids that some transaction holds."""
    free = set()
    for shard in cluster.shards:
        free |= {id for (id,) in shard.sql(f"SELECT id FROM {table} FOR UPDATE SKIP LOCKED")}
    return {id for (id,) in cluster.router.sql(f"SELECT id FROM {table}")} - free


def ids(connection, query, *parameters):
    return [id for (id,) in connection.execute(query, parameters or None)]


def await_lock_wait(cluster):
    query = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    wait_for(lambda: any(shard.sql(query) for shard in cluster.shards), "a wait for a lock")


@pytest.mark.parametrize("order", ["", "ORDER BY id DESC", "ORDER BY md5(id::text)"])
def test_only_returned_rows_are_locked(cluster, db, accounts, order):
    with db.transaction():
        page = ids(db, f"SELECT id FROM accounts WHERE id > %s {order} LIMIT %s FOR UPDATE", 10, 5)
        assert len(page) == 5
        assert locked(cluster) == set(page)


def test_skip_locked_takes_the_first_free_rows(cluster, db, accounts):
    other = cluster.router.connect()
    with other.transaction(), db.transaction():
        other.execute("SELECT FROM accounts WHERE id <= 70 AND id <> 3 FOR UPDATE")
        query = "SELECT id FROM accounts ORDER BY id LIMIT 3 FOR UPDATE SKIP LOCKED"
        assert ids(db, query) == [3, 71, 72]
        assert locked(cluster) == set(range(1, 73))


def test_nowait_minds_only_the_page(cluster, db, accounts):
    other = cluster.router.connect()
    query = "SELECT id FROM accounts ORDER BY id LIMIT %s FOR UPDATE NOWAIT"
    with other.transaction():
        other.execute("SELECT FROM accounts WHERE id > 2 FOR UPDATE")
        assert ids(db, query, 2) == [1, 2]
        with pytest.raises(psycopg.errors.LockNotAvailable):
            db.execute(query, [3])


@pytest.mark.parametrize("has_key", [True, False])
def test_a_row_that_changes_during_the_wait_is_judged_again(cluster, db, accounts, has_key):
    if not has_key:
        db.execute("ALTER TABLE accounts DROP CONSTRAINT accounts_pkey")
    other = cluster.router.connect()
    query = "SELECT id FROM accounts WHERE balance > 0 ORDER BY id LIMIT 2 FOR UPDATE"
    with ThreadPoolExecutor() as threads:
        with other.transaction():
            other.execute("UPDATE accounts SET balance = id - 1 WHERE id IN (1, 2)")
            page = threads.submit(ids, db, query)
            await_lock_wait(cluster)
        assert page.result() == [2, 3]


@pytest.fixture
def branches(db, accounts):
    """A home table. Accounts 1 to 10 belong to branch 1, and so on."""
    db.execute("CREATE TABLE branches (id int PRIMARY KEY, open bool)")
    db.execute("INSERT INTO branches SELECT n, n > 1 FROM generate_series(1, 10) n")
    return "accounts a JOIN branches b ON b.id = (a.id + 9) / 10 AND b.open"


@pytest.mark.parametrize("of", ["", "OF a", "OF b", "OF b, a", "OF a FOR SHARE OF b"])
def test_a_join_locks_the_rows_of_its_page(cluster, db, branches, of):
    with db.transaction():
        query = f"SELECT a.id FROM {branches} ORDER BY a.id LIMIT 11 OFFSET 1 FOR UPDATE {of}"
        assert ids(db, query) == list(range(12, 23))
        assert locked(cluster) == (set() if of == "OF b" else set(range(11, 23)))
        free = ids(cluster.router.connect(), "SELECT id FROM branches FOR UPDATE SKIP LOCKED")
        assert set(range(1, 11)) - set(free) == (set() if of == "OF a" else {2, 3})


def test_a_join_skips_rows_with_a_locked_part(cluster, db, branches):
    other = cluster.router.connect()
    query = f"SELECT a.id FROM {branches} ORDER BY a.id LIMIT 2 FOR UPDATE"
    with other.transaction():
        other.execute("SELECT FROM branches WHERE id = 2 FOR UPDATE")
        other.execute("SELECT FROM accounts WHERE id = 22 FOR UPDATE")
        assert ids(db, query + " SKIP LOCKED") == [21, 23]
        with pytest.raises(psycopg.errors.LockNotAvailable):
            db.execute(query + " NOWAIT")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("UPDATE accounts SET balance = 7 WHERE id = 11", [(11, 7), (12, 100)]),
        ("UPDATE accounts SET balance = 0 WHERE id = 11", [(12, 100), (13, 100)]),
        ("DELETE FROM accounts WHERE id = 12", [(11, 100), (13, 100)]),
        ("UPDATE branches SET open = false WHERE id = 2", [(21, 100), (22, 100)]),
    ],
)
def test_a_join_gives_rows_as_they_are_once_locked(cluster, db, branches, change, expected):
    other = cluster.router.connect()
    query = f"SELECT a.id, balance FROM {branches} WHERE balance > 0 ORDER BY 1 LIMIT 2 FOR UPDATE"
    with ThreadPoolExecutor() as threads:
        with other.transaction():
            other.execute(change)
            page = threads.submit(db.execute, query)
            await_lock_wait(cluster)
        assert page.result().fetchall() == expected


@pytest.mark.parametrize("source", ["accounts", "accounts, desks"])
def test_workers_take_each_job_once(cluster, db, accounts, source):
    db.execute("CREATE TABLE desks AS SELECT 1 AS desk")

    def work(connection):
        taken = []
        while found := ids(
            connection,
            f"UPDATE accounts SET balance = 0 WHERE id = (SELECT id FROM {source} WHERE balance > 0"
            " ORDER BY id LIMIT 1 FOR UPDATE OF accounts SKIP LOCKED) RETURNING id",
        ):
            taken += found
        return taken

    with ThreadPoolExecutor(4) as threads:
        taken = list(threads.map(work, [cluster.router.connect() for _ in range(4)]))
    assert sorted(sum(taken, [])) == list(range(1, 101))
    assert all(own == sorted(own) for own in taken)


def test_a_write_leaves_rows_that_came_after_its_inputs(cluster, db, accounts):
    db.execute("CREATE TABLE owners (account bigint)")
    db.execute("INSERT INTO owners SELECT id FROM accounts WHERE id <> %s", [accounts[0]])
    other = cluster.router.connect()
    orphans = "DELETE FROM accounts a WHERE NOT EXISTS (SELECT FROM owners WHERE account = a.id)"
    with ThreadPoolExecutor() as threads:
        with other.transaction():
            other.execute("SELECT FROM accounts WHERE id = %s FOR UPDATE", [accounts[0]])
            deleted = threads.submit(ids, db, orphans + " RETURNING id")
            await_lock_wait(cluster)
            other.execute("INSERT INTO accounts SELECT g, 1 FROM generate_series(101, 120) g")
            other.execute("INSERT INTO owners SELECT generate_series(101, 120)")
        assert deleted.result() == [accounts[0]]


@pytest.mark.parametrize("has_key", [True, False])
def test_a_write_builds_on_a_change_that_it_waited_for(cluster, db, accounts, has_key):
    if not has_key:
        db.execute("ALTER TABLE accounts DROP CONSTRAINT accounts_pkey")
    other = cluster.router.connect()
    bonus = "UPDATE accounts SET balance = balance + (SELECT min(id) FROM accounts)"
    with ThreadPoolExecutor() as threads:
        with other.transaction():
            other.execute("UPDATE accounts SET balance = 500 WHERE id = %s", [accounts[-1]])
            done = threads.submit(db.execute, bonus)
            await_lock_wait(cluster)
        assert done.result().rowcount == 100
    assert ids(db, "SELECT balance FROM accounts WHERE id = %s", accounts[-1]) == [501]


def while_it_waits(cluster, db, held, write, meanwhile):
    """Runs `write`, which waits for the row `held` until its holder has run `meanwhile`."""
    other = cluster.router.connect()
    with ThreadPoolExecutor() as threads:
        with other.transaction():
            other.execute("SELECT FROM accounts WHERE id = %s FOR UPDATE", [held])
            done = threads.submit(db.execute, write)
            await_lock_wait(cluster)
            other.execute(meanwhile)
        return done.result().rowcount


def test_a_write_leaves_a_row_that_never_matched(cluster, db, accounts):
    first, last = accounts[0], accounts[-1]
    db.execute("CREATE TABLE amounts AS SELECT 100 AS amount")
    db.execute("UPDATE accounts SET balance = 7 WHERE id = %s", [first])
    odd = "DELETE FROM accounts WHERE NOT EXISTS (SELECT FROM amounts WHERE amount = balance)"
    change = f"INSERT INTO amounts VALUES (8); UPDATE accounts SET balance = 8 WHERE id = {last}"
    assert while_it_waits(cluster, db, first, odd, change) == 1


def test_a_write_fails_if_a_join_column_changes_under_it(cluster, db, accounts):
    first, last = accounts[0], accounts[-1]
    db.execute("CREATE TABLE names AS SELECT n, n::text AS name FROM generate_series(1, 5000) n")
    name = "UPDATE accounts SET note = (SELECT name FROM names WHERE n = balance) WHERE id > 0"
    change = f"UPDATE accounts SET balance = 8 WHERE id = {last}"
    with pytest.raises(psycopg.errors.SerializationFailure):
        while_it_waits(cluster, db, first, name, change)


def test_merge_inserts_a_row_whose_match_is_deleted(cluster, db, accounts):
    merge = (
        "MERGE INTO accounts USING (VALUES (4), (5), (6)) v (n) ON id = n + 1"
        " WHEN MATCHED THEN UPDATE SET balance = 1 WHEN NOT MATCHED THEN INSERT VALUES (n + 1, 2)"
    )
    assert while_it_waits(cluster, db, 5, merge, "DELETE FROM accounts WHERE id = 5") == 3
    assert ids(db, "SELECT balance FROM accounts WHERE id IN (5, 6, 7) ORDER BY id") == [2, 1, 1]
