"""Second copies follow their sources through writes, crashes, DDL and moves."""

import contextlib
import random
import re
import threading

import psycopg
import pytest

from harness.jobs import await_job, clean_up, finish
from harness.observe import assert_placed
from harness.process import REPOSITORY, run, wait_for

LEFTOVERS = "SELECT slot_name FROM pg_replication_slots UNION SELECT pubname FROM pg_publication"
ORDERS = """
CREATE TABLE orders (id int PRIMARY KEY, buyer int, seller int, total numeric, note text);
SELECT shoal.distribute('orders', 'buyer');
INSERT INTO orders SELECT n, n % 50, nullif(n % 20, 0), n, md5(n::text)
FROM generate_series(1, {}) n
"""


def await_copies(router):
    """Until every copy has all that has been committed."""
    now = router.value("SELECT clock_timestamp()")
    current = "SELECT bool_and((current_as_of > %s) IS TRUE) FROM shoal.copies"
    wait_for(lambda: router.value(current, [now]), "the copies")


def assert_equal(router, copy="by_seller", source="orders"):
    await_copies(router)
    rows = [sorted(router.sql(f"SELECT t::text FROM {table} t")) for table in (copy, source)]
    assert rows[0] == rows[1]


def drop(cluster, tables, router=None):
    (router or cluster.router).sql(f"DROP TABLE {tables}")
    wait_for(lambda: not cluster.home.value("SELECT shoal.has_copy_work()"), "the slots to go")
    clean_up(cluster, router)
    assert not any(shard.sql(LEFTOVERS) for shard in cluster.shards)


def refusal(db, statement):
    with pytest.raises(psycopg.Error) as raised:
        db.execute(statement)
    return f"{raised.value.sqlstate} {raised.value.diag.message_primary}"


@contextlib.contextmanager
def traffic(router):
    """Writes orders in every way, and checks that the copy shows the first hundred once each."""
    stop, faults = threading.Event(), []
    writes = [
        "UPDATE orders SET total = total + 1 WHERE id = %(id)s",
        "UPDATE orders SET seller = %(key)s WHERE id = %(id)s",
        "UPDATE orders SET buyer = %(key)s WHERE id = %(id)s",
        "DELETE FROM orders WHERE id = %(id)s + 100",
        "INSERT INTO orders VALUES (%(id)s + 100, %(key)s, %(key)s, 0) ON CONFLICT DO NOTHING",
    ]
    lasting = "SELECT count(*), count(DISTINCT id) FROM by_seller WHERE id <= 100"

    def work():
        with router.connect() as db:
            while not stop.wait(0.005):
                try:
                    values = {"id": random.randint(1, 100), "key": random.randint(1, 50)}
                    db.execute(random.choice(writes), values)
                    assert db.execute(lasting).fetchone() == (100, 100)
                except (psycopg.Error, AssertionError) as fault:
                    faults.append(fault)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert faults == []


def test_the_example_runs_and_its_dump_restores(cluster, db, tmp_path):
    router = cluster.router
    [example] = re.findall(r"```sql\n(.*?)```", (REPOSITORY / "docs/copies.md").read_text(), re.S)
    psql = ["psql", "-XAt", "-v", "ON_ERROR_STOP=1"]
    output = run(psql, router.env, example).stdout
    assert re.findall(r"^\d+\|\d+$", output, re.M) == ["10|942", "100|997", "101|1000"]
    assert "orders_by_seller|following|" in output
    assert_placed(cluster, "orders_by_seller", "seller_id")

    holder = cluster.shard_for("orders_by_seller", 7)
    [(lost,), (changed,)] = holder.sql("SELECT id FROM orders_by_seller ORDER BY id LIMIT 2")
    holder.sql(
        f"""SET shoal.mover = on; DELETE FROM orders_by_seller WHERE id = {lost};
        UPDATE orders_by_seller SET total = 0 WHERE id = {changed};
        INSERT INTO orders_by_seller VALUES (-1, 1, 7, 1)"""
    )
    with pytest.raises(psycopg.errors.DataCorrupted, match="in 3 of its rows") as raised:
        finish(router, "verify_copy('orders_by_seller')")
    named = re.findall(r"\((-?\d+)\)", raised.value.diag.message_detail)
    assert sorted(map(int, named)) == [-1, lost, changed]
    assert_equal(router, "orders_by_seller")

    archive = tmp_path / "archive"
    run(["pg_dump", "--format=custom", f"--file={archive}"], router.env)
    calls = run(psql, router.env, "TABLE shoal.placement_calls").stdout
    drop(cluster, "orders, orders_by_seller")
    restore = ["pg_restore", "--exit-on-error", "--dbname=postgres", "--schema=public", archive]
    run([*restore, "--section=pre-data"], router.env)
    run([*psql, "--single-transaction", "--file=-"], router.env, calls)
    run([*restore, "--section=data", "--section=post-data"], router.env)
    db.execute("DELETE FROM orders WHERE seller_id = 3")
    assert_equal(router, "orders_by_seller")
    drop(cluster, "orders, orders_by_seller")


def test_a_copy_follows_ddl_and_grants_or_refuses_them(cluster, db):
    router = cluster.router
    db.execute(ORDERS.format(200) + "; CREATE ROLE clerk; CREATE ROLE keeper")
    db.execute("CREATE TABLE keyless (n int); ALTER TABLE orders OWNER TO keeper")
    db.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO clerk")
    db.execute("GRANT SELECT (id, total) ON orders TO clerk")
    job = finish(router, "create_copy('by_seller', 'orders', 'seller')")

    for statement, expected in {
        "SELECT shoal.create_copy('c', 'keyless', 'n')": "0A000 .* no primary key",
        "SELECT shoal.create_copy('c', 'orders', 'total')": "0A000 .* numeric",
        "SELECT shoal.create_copy('keyless', 'orders', 'seller')": "42P07",
        "SELECT shoal.verify_copy('orders')": "42809",
        f"SELECT shoal.revert({job})": "55000",
        "SET ROLE clerk; SELECT shoal.create_copy('c', 'orders', 'seller')": "42501",
        "SET ROLE clerk; SELECT note FROM by_seller": "42501",
        "DELETE FROM by_seller": "0A000 .* second copy",
        "TRUNCATE by_seller": "0A000 .* second copy",
        "DROP TABLE orders": "0A000 .* dropped",
        "ALTER TABLE orders DROP seller": "0A000 .* shard key",
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey": "0A000 .* primary key",
        "ALTER TABLE orders REPLICA IDENTITY NOTHING": "0A000 .* not logged",
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY": "0A000 .* row security",
        "ALTER TABLE orders ALTER note TYPE int USING 0": "0A000 .* converted",
        "ALTER TABLE by_seller ADD extra int": "0A000 .* columns",
        "GRANT SELECT ON by_seller TO clerk": "0A000 .* privileges",
        "CREATE UNIQUE INDEX ON by_seller (seller, id)": "0A000 .* unique index",
        "DROP INDEX by_seller_id_idx": "0A000 .* needs its index",
        "CREATE UNIQUE INDEX CONCURRENTLY ON by_seller (seller, id)": "0A000 .* unique index",
        "DROP INDEX CONCURRENTLY by_seller_id_idx": "0A000 .* needs its index",
        "SELECT shoal.undistribute('by_seller')": "0A000 .* fixed",
    }.items():
        assert re.match(expected, refusal(db, statement))
    db.execute("CREATE INDEX CONCURRENTLY spare ON by_seller (id, total)")
    db.execute("DROP INDEX CONCURRENTLY by_seller_id_idx")
    db.execute("DROP INDEX CONCURRENTLY IF EXISTS by_seller_id_idx")

    db.execute(
        """CREATE DOMAIN grade AS int NOT NULL CHECK (VALUE > 0);
        ALTER TABLE orders ADD stars grade DEFAULT 3, DROP note, ALTER seller TYPE bigint,
          ALTER total TYPE int USING total * 100, ADD twice int GENERATED ALWAYS AS (id * 2) STORED;
        ALTER TABLE orders RENAME id TO "order's id"; ALTER TABLE orders RENAME seller TO id;
        REVOKE ALL ON orders FROM clerk; GRANT SELECT (stars) ON orders TO clerk"""
    )
    db.execute("UPDATE orders SET id = id + 1, stars = 5 WHERE buyer < 10")
    assert_equal(router)
    assert re.match("42501", refusal(db, "SET ROLE clerk; SELECT total FROM by_seller"))
    with db.transaction(force_rollback=True):
        db.execute("SET ROLE clerk")
        assert db.execute("SELECT max(stars) FROM by_seller").fetchone() == (5,)

    db.execute(
        """CREATE FUNCTION code() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          ASSERT current_user = 'keeper'
            OR current_setting('shoal.mover', true) IS DISTINCT FROM 'on';
          RETURN 1; END $$;
        CREATE INDEX ON orders ((stars + code())); CREATE INDEX ON by_seller ((stars + code()))"""
    )
    db.execute("TRUNCATE orders; INSERT INTO orders VALUES (1, 1, 1, 1)")
    assert_equal(router)
    drop(cluster, "by_seller")


@pytest.mark.timeout(180)
def test_nothing_is_lost_or_doubled_by_crashes_and_moves(new_cluster):
    cluster = new_cluster(2)
    first, home = cluster.router, cluster.home
    first.sql(ORDERS.format(3000))
    resident = """SELECT shoal.create_keyspace('geo', 'int', 'geo');
        CREATE TABLE people (id int PRIMARY KEY, town int);
        SELECT shoal.distribute('people', 'id', 'geo'), shoal.create_copy('c', 'people', 'town')"""
    assert re.match("0A000 .* regions", refusal(first.connect(), resident))
    job = first.value(
        "SELECT shoal.create_copy('by_seller', 'orders', 'seller', max_rate => '1kB')"
    )
    await_job(home, job, "copied_bytes > 0 AND phase = 'copying'")
    second = cluster.start_router()
    first.kill()
    second.sql(f"SELECT shoal.wait({job})")
    assert_equal(second)

    router = cluster.router = cluster.start_router()
    cluster.extra_routers[-1] = first
    with traffic(router):
        await_copies(router)
        second.kill()
        await_copies(router)
        home.sql("SELECT shoal.drop_slot(slot_name) FROM pg_replication_slots")
        cluster.add_shard(cluster.start_server())
        finish(router, "rebalance()")
        finish(router, "verify_copy('by_seller')")
    assert_equal(router)
    drop(cluster, "by_seller")
