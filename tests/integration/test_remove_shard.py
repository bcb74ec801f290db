"""shoal.remove_shard, and life with gaps among the shards' ids."""

import concurrent.futures
import contextlib
import threading

import psycopg
import pytest
from psycopg import errors

from harness.observe import assert_placed
from harness.postgres import PASSWORD
from harness.process import SHOAL, run, wait_for

pytestmark = pytest.mark.timeout(180)

SHOP = """
CREATE TABLE rates (id int PRIMARY KEY, rate int);
CREATE TABLE people (id int PRIMARY KEY, email text UNIQUE);
CREATE TABLE orders (id serial PRIMARY KEY, shop int, person int REFERENCES people);
SELECT shoal.replicate('rates'), shoal.distribute('people', 'id'),
       shoal.distribute('orders', 'shop');
INSERT INTO rates VALUES (1, 0);
INSERT INTO people SELECT n, n || '@example.com' FROM generate_series(1, 40) n;
"""


@contextlib.contextmanager
def traffic(router):
    """Work that visits every shard, whether it has keys or not. Gives the count of rounds."""
    rounds, stop = [0], threading.Event()

    def work():
        db = router.connect()
        while not stop.is_set():
            n = rounds[0] + 1
            db.execute("UPDATE rates SET rate = rate + 1")
            db.execute("INSERT INTO orders VALUES (%s, %s, %s)", [-n, n, 1 + n % 40])
            with db.transaction():
                db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                assert db.execute("SELECT count(*) FROM orders").fetchone() == (n,)
            rounds[0] = n

    def advance():
        goal = rounds[0] + 3
        wait_for(lambda: rounds[0] >= goal or worker.done(), "traffic")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        worker = pool.submit(work)
        try:
            advance()
            yield
            advance()
        finally:
            stop.set()
        worker.result()
    assert router.value("SELECT rate FROM rates") == rounds[0]


def members(cluster):
    return cluster.router.sql("SELECT id, name FROM shoal.shards ORDER BY id")


def remove(cluster, server):
    cluster.router.sql("SELECT shoal.remove_shard(%s)", [server.name])
    cluster.shards.remove(server)


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("s0", errors.ObjectNotInPrerequisiteState, "home shard"),
        ("s2", errors.ObjectNotInPrerequisiteState, "still owns keys"),
        ("nowhere", errors.UndefinedObject, "does not exist"),
        (None, errors.UndefinedObject, "does not exist"),
    ],
)
def test_what_cannot_be_removed(db, name, error, message):
    with pytest.raises(error, match=message) as caught:
        db.execute("SELECT shoal.remove_shard(%s)", [name])
    assert caught.value.diag.message_hint


def test_shards_leave_and_come_back(new_cluster):
    cluster = new_cluster(1)
    cluster.router.sql(SHOP)
    for _ in range(3):
        cluster.add_shard(cluster.start_server())
    _, leaving, _, dying = cluster.shards
    other = cluster.start_router()
    listener = other.connect()
    listener.execute("LISTEN news")
    with cluster.router.connect() as db, db.transaction(force_rollback=True):
        db.execute("SELECT shoal.remove_shard('s1')")
    assert len(members(cluster)) == 4

    reader = other.connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE rates")
    with traffic(other):
        remove(cluster, leaving)
    assert reader.execute("SELECT rate FROM rates").fetchone() == (0,)
    reader.execute("COMMIT")
    done = run([SHOAL, "serve", leaving.url], {"PGPASSWORD": PASSWORD}, check=False)
    assert "no longer" in done.stderr
    leaving.crash()
    listener.execute("NOTIFY news")

    dying.crash()
    with pytest.raises(psycopg.OperationalError):
        cluster.router.sql("UPDATE rates SET rate = 0")
    remove(cluster, dying)
    cluster.router.sql("UPDATE rates SET rate = 7")

    for server in leaving, dying:
        server.start()
    dying.sql("CREATE TABLE precious AS SELECT 1")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="precious has been given rows"):
        cluster.add_shard(dying)
    cluster.add_shard(leaving)
    cluster.shards.append(leaving)
    assert members(cluster) == [(0, "s0"), (2, "s2"), (4, "s1")]
    assert leaving.sql("TABLE rates") == [(1, 7)]

    # A parent is sought on each shard in turn, and an explicit id on all.
    db = other.connect()
    db.execute("""
        CREATE TABLE boxes (id serial PRIMARY KEY, k int);
        CREATE TABLE things (k int, box int REFERENCES boxes);
        SELECT shoal.distribute('boxes', 'k', 'new'), shoal.distribute('things', 'k', 'new')""")
    db.execute("INSERT INTO boxes (k) SELECT generate_series(1, 30)")
    db.execute("INSERT INTO things SELECT n, 31 - n FROM generate_series(1, 30) n")
    assert all(shard.value("SELECT count(*) FROM boxes") for shard in cluster.shards)
    assert_placed(cluster, "boxes", "k")
    for key in cluster.keys("boxes"):
        with pytest.raises(errors.ForeignKeyViolation):
            db.execute("INSERT INTO things VALUES (%s, 99)", [key])
        with pytest.raises(errors.UniqueViolation):
            db.execute("INSERT INTO boxes VALUES (30, %s)", [key])

    cluster.shards[1].sql("BEGIN; DELETE FROM things; PREPARE TRANSACTION 'shoal:4:lost'")
    wait_for(lambda: not cluster.shards[1].sql("TABLE pg_prepared_xacts"), "recovery")
    assert db.execute("SELECT count(*) FROM things").fetchone() == (30,)
