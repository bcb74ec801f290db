"""Changes to the schema that run at once on one server without a deadlock do so on a cluster."""

import concurrent.futures

import psycopg
import pytest

from harness.observe import wait_for_event
from harness.process import wait_for

SHOP = """
CREATE TABLE tenants (id bigint PRIMARY KEY);
CREATE TABLE customers (id bigint PRIMARY KEY, tenant bigint REFERENCES tenants, referrer bigint,
                        email text, phone text);
CREATE TABLE orders (id bigint PRIMARY KEY, tenant bigint,
                     customer bigint REFERENCES customers ON DELETE CASCADE);
SELECT shoal.distribute('tenants', 'id'), shoal.distribute('customers', 'tenant'),
       shoal.distribute('orders', 'tenant')
"""


@pytest.fixture
def threads(cluster):
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        yield threads
        cluster.router.close_clients()


@pytest.mark.parametrize(
    ("table", "changes", "violation"),
    [
        (
            "customers",
            [f"CREATE UNIQUE INDEX ON customers ({column})" for column in ("email", "phone")],
            "INSERT INTO customers VALUES (1, 1, 1, 'a', 'x'), (2, 2, 1, 'b', 'x')",
        ),
        (
            # The first makes the key to customers tenant-local, which changes its triggers.
            "tenants",
            [
                "ALTER TABLE orders ADD FOREIGN KEY (tenant) REFERENCES tenants",
                "ALTER TABLE customers ADD FOREIGN KEY (referrer) REFERENCES tenants",
            ],
            "INSERT INTO customers VALUES (1, 1, 3)",
        ),
    ],
    ids=["a stronger lock", "another table"],
)
def test_guards_need_more_than_their_statement(cluster, db, threads, table, changes, violation):
    db.execute(SHOP)
    db.execute("INSERT INTO tenants VALUES (1), (2)")
    db.execute(f"BEGIN; LOCK {table} IN ROW EXCLUSIVE MODE")
    futures = []
    for change in changes:
        connection = cluster.router.connect(options="-c deadlock_timeout=200")
        futures.append(threads.submit(connection.execute, change))
        wait_for_event([cluster.home], "relation", len(futures))
    db.execute("COMMIT")
    for future in futures:
        future.result(30)
    with pytest.raises(psycopg.IntegrityError):
        db.execute(violation)


@pytest.mark.parametrize(
    ("holding", "waiting"),
    [
        ("ALTER TABLE b ADD n int", "ALTER TABLE a RENAME TO c"),
        (
            "CREATE TABLE c (); SELECT FROM a FOR UPDATE",
            "CREATE TABLE d (); INSERT INTO b VALUES (1)",
        ),
    ],
    ids=["a view's other table", "a deferred check"],
)
def test_a_commit_that_waits_lets_others_commit(cluster, db, threads, holding, waiting):
    db.execute(
        "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1);"
        "CREATE TABLE b (a int REFERENCES a DEFERRABLE INITIALLY DEFERRED);"
        "CREATE VIEW both_tables AS SELECT id FROM a, b"
    )
    other = cluster.router.connect()
    other.execute(f"BEGIN; {waiting}")
    db.execute(f"BEGIN; {holding}")
    commit = threads.submit(other.execute, "COMMIT")
    wait_for_event([cluster.home], "Lock")
    db.execute("COMMIT")
    commit.result(30)
    assert db.execute("SELECT to_regclass('c') IS NOT NULL").fetchone() == (True,)


def test_a_new_key_leaves_the_tables_above_its_parent_alone(cluster, db):
    db.execute(SHOP)
    db.execute("BEGIN; LOCK customers IN ROW EXCLUSIVE MODE")
    other = cluster.router.connect(options="-c lock_timeout=20s")
    other.execute("CREATE TABLE notes (about bigint REFERENCES orders ON DELETE CASCADE)")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        other.execute("INSERT INTO notes VALUES (1)")


def test_an_index_that_turns_valid_during_another_change_is_enforced(cluster, db, threads):
    db.execute("CREATE TABLE a (k int, v int); CREATE TABLE b (LIKE a)")
    db.execute("SELECT shoal.distribute('a', 'k'), shoal.distribute('b', 'k')")
    first, second, *_ = cluster.keys("a")
    with cluster.shards[0].connect() as at_home, cluster.shards[1].connect() as elsewhere:
        for snapshot in at_home, elsewhere:
            snapshot.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        build = threads.submit(
            cluster.router.connect().execute, "CREATE UNIQUE INDEX CONCURRENTLY late ON a (v)"
        )
        wait_for_event(cluster.shards[:2], "virtualxid", 2)
        db.execute("BEGIN; LOCK b IN SHARE MODE")
        other = threads.submit(cluster.router.connect().execute, "CREATE UNIQUE INDEX ON b (v)")
        wait_for_event([cluster.home], "relation")
        at_home.execute("COMMIT")
        is_valid = "SELECT indisvalid FROM pg_index WHERE indexrelid = 'late'::regclass"
        wait_for(lambda: cluster.home.value(is_valid), "a valid index")
        db.execute("COMMIT")
        waits = "SELECT count(*) FROM pg_locks WHERE relation = 'a'::regclass AND NOT granted"
        wait_for(lambda: other.done() or cluster.shards[1].value(waits), "the other change")
        elsewhere.execute("COMMIT")
    other.result(30)
    build.result(30)
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute("INSERT INTO a VALUES (%s, 7), (%s, 7)", [first, second])
