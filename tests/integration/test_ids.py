"""Ids from sequences and from the clock: what SQL files cannot show."""

import datetime
import itertools
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import wire
from harness.observe import assert_placed, stored_rows, wait_for_event
from test_copy import binary, copy_in

ORDERS = "CREATE TABLE orders (id bigserial PRIMARY KEY, tenant int)"
INSERT = "INSERT INTO orders (tenant) VALUES (%s) RETURNING id"


def value(connection, sql, *parameters):
    return connection.execute(sql, parameters or None).fetchone()[0]


@pytest.fixture
def tenants(cluster, db):
    """Makes a sharded table of orders. Gives one tenant of each shard."""
    db.execute(f"{ORDERS}; SELECT shoal.distribute('orders', 'tenant')")
    return cluster.keys("orders")


def test_concurrent_sessions_use_every_id_once(cluster, tenants):
    routers = [cluster.router, cluster.start_router()]

    def insert(client):
        connection = routers[client % 2].connect()
        ids = [value(connection, INSERT, tenants[n % 4]) for n in range(40)]
        assert ids == sorted(ids)
        assert value(connection, "SELECT lastval()") == ids[-1]
        return ids

    with ThreadPoolExecutor(8) as pool:
        assert sorted(itertools.chain(*pool.map(insert, range(8)))) == list(range(1, 321))


def test_fresh_ids_are_not_looked_for_elsewhere(cluster, db, tenants):
    db.execute("SET lock_timeout = '1s'")
    with cluster.shards[3].connect(autocommit=False) as blocker:
        blocker.execute("LOCK shoal.global_index")
        db.execute(INSERT, [tenants[3]])
        db.execute(f"INSERT INTO orders (tenant) VALUES ({tenants[1]}), ({tenants[2]})")
        db.execute(f"INSERT INTO orders (tenant) SELECT {tenants[1]} FROM generate_series(1, 3)")
        with db.cursor().copy("COPY orders (tenant) FROM STDIN") as copy:
            copy.write("".join(f"{tenant}\n" for tenant in tenants))
        with pytest.raises(errors.LockNotAvailable):
            db.execute("INSERT INTO orders VALUES (100, %s)", [tenants[1]])
    assert value(db, "SELECT array_agg(id ORDER BY id) FROM orders") == list(range(1, 11))


@pytest.mark.parametrize("given_first", [True, False])
def test_a_given_id_races_a_drawn_one(cluster, db, tenants, given_first):
    statements = [f"INSERT INTO orders VALUES (1, {tenants[1]})", INSERT % tenants[2]]
    first, second = statements if given_first else reversed(statements)
    other = cluster.start_router().connect(autocommit=False)
    other.execute(first)
    with ThreadPoolExecutor() as pool:
        loser = pool.submit(db.execute, second)
        wait_for_event(cluster.shards, "transactionid")
        other.commit()
        with pytest.raises(errors.UniqueViolation):
            loser.result()
    assert value(db, "SELECT count(*) FROM orders") == 1


def test_an_unnamed_insert_outlasts_ddl_behind_the_routers_back(cluster, tenants):
    client = wire.Client(cluster.router)
    insert = wire.extended(f"INSERT INTO orders (tenant) VALUES ({tenants[1]}) RETURNING *")
    assert len(wire.rows(client.exchange(insert, wire.SYNC))[0]) == 2
    cluster.shards[1].sql("ALTER TABLE orders ADD note text")
    [(drawn, _, note)] = wire.rows(client.exchange(insert, wire.SYNC))
    assert (drawn, note) == (b"2", None)


def test_rights_on_sequences_hold(cluster, db, tenants):
    db.execute("CREATE ROLE clerk; GRANT ALL ON orders TO clerk; SET ROLE clerk")
    with pytest.raises(errors.InsufficientPrivilege, match="sequence orders_id_seq"):
        db.execute(INSERT, [tenants[1]])
    db.execute("RESET ROLE; GRANT UPDATE ON orders_id_seq TO clerk; SET ROLE clerk")
    assert value(db, INSERT, tenants[1]) == 1
    with pytest.raises(errors.InsufficientPrivilege, match="sequence orders_id_seq"):
        db.execute("SELECT currval('orders_id_seq')")


def test_a_trigger_draws_with_its_owners_rights(cluster, db, tenants):
    db.execute(
        """CREATE TABLE notes (tenant int); SELECT shoal.distribute('notes', 'tenant');
        CREATE FUNCTION place() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN INSERT INTO orders (tenant) VALUES (NEW.tenant); RETURN NULL; END';
        CREATE TRIGGER place AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION place();
        CREATE ROLE clerk; GRANT ALL ON notes, orders TO clerk; SET ROLE clerk"""
    )
    with pytest.raises(errors.InsufficientPrivilege, match="sequence orders_id_seq"):
        db.execute("INSERT INTO notes VALUES (%s)", [tenants[1]])
    db.execute("RESET ROLE; ALTER FUNCTION place SECURITY DEFINER; SET ROLE clerk")
    db.execute("INSERT INTO notes VALUES (%s)", [tenants[1]])
    assert value(db, "SELECT id FROM orders") == 1
    db.execute("RESET ROLE; SELECT setval('orders_id_seq', 1, false)")
    with pytest.raises(errors.UniqueViolation):
        db.execute("INSERT INTO notes VALUES (%s)", [tenants[2]])
    with pytest.raises(errors.FeatureNotSupported, match="cannot draw from sequence"):
        cluster.shards[1].sql("INSERT INTO notes VALUES (%s)", [tenants[1]])


def test_functions_never_get_an_older_value(db, tenants):
    db.execute("CREATE FUNCTION latest() RETURNS bigint RETURN currval('orders_id_seq')")
    db.execute("SELECT nextval('orders_id_seq')")
    db.execute(INSERT, [tenants[1]])
    with pytest.raises(errors.FeatureNotSupported, match="cannot recall"):
        db.execute("SELECT latest()")
    assert value(db, INSERT, tenants[1]) == value(db, "SELECT latest()") == 3


MANY = "".join(f"{n % 50}\n" for n in range(60_000)).encode()
COPIES = {
    "text": ("(n) FROM STDIN", MANY),
    "where": ("(n) FROM STDIN (NULL '2') WHERE n > 4 OR n IS NULL -- note", b"1\n2\n3\n5\n42\n"),
    "csv": ("(n) FROM STDIN (FORMAT csv, HEADER MATCH)", b'n\n"0"\n1\n\n42'),
    "binary": ("(n) FROM STDIN (FORMAT binary)", binary([[struct.pack("!i", 7)], [None]] * 4)),
    "bad value": ("(n) FROM STDIN", b"1\n42\nx\n"),
    "extra column": ("(n) FROM STDIN", b"1\n42\t7\n"),
}


@pytest.mark.parametrize("key", ["id", "n"])
def test_copy_without_ids(cluster, twins, key):
    twins.ok(
        "CREATE TABLE t (id serial PRIMARY KEY, n int, at timestamptz DEFAULT now(),"
        " other bigint GENERATED ALWAYS AS IDENTITY)"
    )
    twins.distribute("t", key)
    summary = "SELECT count(*), sum(id::int8 * n), sum(other), count(DISTINCT at) FROM t"
    for options, data in COPIES.values():
        if not wire.error(copy_in(twins, f"COPY t {options}", data)):
            twins.ok("SELECT lastval(), currval('t_id_seq')")
        twins.ok(summary)
    assert_placed(cluster, "t", key)

    twins.ok("BEGIN; TRUNCATE t RESTART IDENTITY")
    assert wire.kinds(copy_in(twins, "COPY t (n) FROM STDIN", MANY[:300])) == "CZ"
    twins.ok(f"COMMIT; {summary}")


def test_snowflakes(cluster, db):
    db.execute(
        """CREATE TABLE posts (id bigint PRIMARY KEY DEFAULT shoal.snowflake(), n int);
        CREATE TABLE likes (n int, id bigint DEFAULT shoal.snowflake('2015-01-01 00:00+00'));
        SELECT shoal.distribute('posts', 'id'), shoal.distribute('likes', 'n')"""
    )
    ids = db.execute("INSERT INTO posts (n) SELECT generate_series(1, 99) RETURNING id").fetchall()
    assert ids == sorted(set(ids))
    assert_placed(cluster, "posts", "id")

    before = value(db, "SELECT now()") - datetime.timedelta(milliseconds=1)
    db.execute("INSERT INTO likes (n) SELECT generate_series(1, 99)")
    for worker, rows in enumerate(stored_rows(cluster, "SELECT id FROM likes")):
        assert {flake >> 12 & 1023 for (flake,) in rows} == {worker}
        made = ((rows[0][0] >> 22) + 1420070400000) / 1000
        assert before.timestamp() <= made <= value(db, "SELECT now()").timestamp()

    for epoch in "3000-01-01", "1900-01-01", "-infinity":
        with pytest.raises(errors.DatetimeFieldOverflow):
            db.execute("SELECT shoal.snowflake(%s)", [epoch])


def test_a_crash_and_a_new_shard_repeat_no_id(new_cluster):
    cluster = new_cluster(2)
    cluster.router.sql(f"{ORDERS}; SELECT shoal.distribute('orders', 'tenant')")
    cluster.add_shard(cluster.start_server())
    tenant = cluster.keys("orders")[2]
    drawn = cluster.router.value(INSERT, [tenant])

    ticks = "SELECT array_agg(shoal.next_tick(%s)) FROM generate_series(1, 5000)"
    stopped_clock = cluster.home.value(ticks, [5000])
    assert stopped_clock == list(range(5000 << 12, (5000 << 12) + 5000))
    earlier_clock = cluster.home.value(ticks, [4000])
    assert earlier_clock[0] == stopped_clock[-1] + 1

    cluster.home.crash()
    cluster.home.start()
    assert cluster.home.value(ticks, [3000])[0] > earlier_clock[-1]
    assert cluster.start_router().value(INSERT, [tenant]) > drawn


def test_a_crash_loses_no_mark_that_a_commit_relied_on(new_cluster):
    cluster = new_cluster(3)
    shard = cluster.shards[1]
    shard.sql("ALTER SYSTEM SET wal_writer_delay = '10s'")
    shard.sql("SELECT pg_reload_conf()")
    db, bystander = cluster.router.connect(), cluster.router.connect()
    db.execute(f"{ORDERS}; SELECT shoal.distribute('orders', 'tenant')")
    _, crashing, other = cluster.keys("orders")
    db.execute("BEGIN; TABLE orders")  # A new connection's first commit would flush the log.
    bystander.execute(f"BEGIN; INSERT INTO orders VALUES (100, {other})")
    db.execute(f"INSERT INTO orders VALUES (1, {other}); COMMIT")
    shard.crash()
    shard.start()
    bystander.close()
    with pytest.raises(errors.UniqueViolation):
        cluster.start_router().sql(INSERT, [crashing])


def test_uuidv7(cluster, db):
    db.execute("CREATE TABLE t (id uuid PRIMARY KEY DEFAULT shoal.uuidv7(), n int)")
    db.execute("SELECT shoal.distribute('t', 'id')")
    before = value(db, "SELECT now()").timestamp()
    ids = [value(db, "INSERT INTO t (n) VALUES (1) RETURNING id") for _ in range(12)]
    assert ids == sorted(ids)
    assert {(made.version, made.variant) for made in ids} == {(7, uuid.RFC_4122)}
    assert before - 0.001 <= (ids[0].int >> 80) / 1000 <= value(db, "SELECT now()").timestamp()
    assert_placed(cluster, "t", "id")
