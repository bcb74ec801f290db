"""Foreign keys under races, and where a cluster's rules go beyond one server's."""

import concurrent.futures
import contextlib
import random

import psycopg
import pytest
from psycopg import errors

from harness.process import wait_for

# Keys 0, 1, -1 and 42 are on different shards.
TENANT_TABLES = """
    CREATE TABLE tenants (id int PRIMARY KEY);
    CREATE TABLE orders (id int PRIMARY KEY, tenant int REFERENCES tenants);
    CREATE TABLE lines (tenant int REFERENCES tenants,
                        order_id int CONSTRAINT of_order REFERENCES orders {});
    SELECT shoal.distribute('tenants', 'id'), shoal.distribute('orders', 'tenant'),
           shoal.distribute('lines', 'tenant');
    INSERT INTO tenants SELECT generate_series(-1, 50);
    INSERT INTO orders VALUES (1, 1)"""


def make_family(db, options=""):
    db.execute(f"""
        CREATE TABLE parents (id int PRIMARY KEY, k int);
        CREATE TABLE children (k int, parent int REFERENCES parents {options});
        SELECT shoal.distribute('parents', 'k'), shoal.distribute('children', 'k');
        INSERT INTO parents VALUES (1, 0)""")


def count(db, rows):
    return db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def neighbour_of(db, key):
    """Another key of the same shard."""
    return db.execute(
        "SELECT min(n) FROM generate_series(2, 50) n"
        " WHERE shoal.shard_for('orders', n::text) = shoal.shard_for('orders', %s)",
        [str(key)],
    ).fetchone()[0]


@contextlib.contextmanager
def blocked(cluster, connection, statement):
    """Gives the future of a statement that has come to wait for a lock."""
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted"
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(connection.execute, statement)
        wait_for(lambda: any(shard.sql(waiting) for shard in cluster.shards), "a lock wait")
        yield future


def test_a_child_and_its_parents_deletion_wait_for_each_other(cluster, db):
    make_family(db)
    other = cluster.start_router().connect()
    db.execute("BEGIN; INSERT INTO children VALUES (42, 1)")
    with blocked(cluster, other, "DELETE FROM parents WHERE k = 0") as deletion:
        db.execute("COMMIT")
        assert isinstance(deletion.exception(), errors.ForeignKeyViolation)

    db.execute("BEGIN; DELETE FROM children; DELETE FROM parents")
    with blocked(cluster, other, "INSERT INTO children VALUES (1, 1)") as insertion:
        db.execute("COMMIT")
        assert isinstance(insertion.exception(), errors.ForeignKeyViolation)


@pytest.mark.parametrize("options", ["", "ON DELETE CASCADE"])
def test_an_old_snapshot_misses_neither_a_child_nor_a_deletion(cluster, db, options):
    make_family(db, options)
    db.execute("INSERT INTO parents VALUES (2, 0), (3, 0); INSERT INTO children VALUES (42, 3)")
    db.execute("DELETE FROM children")
    old = cluster.router.connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE parents; SAVEPOINT s")
    db.execute("INSERT INTO children VALUES (42, 1); DELETE FROM parents WHERE id = 2")
    for shard in cluster.shards:
        shard.sql("SELECT shoal.forget_links()")
    for statement in "DELETE FROM parents WHERE id = 1", "INSERT INTO children VALUES (1, 2)":
        with pytest.raises(errors.SerializationFailure):
            old.execute(statement)
        old.execute("ROLLBACK TO s")
    old.execute("DELETE FROM parents WHERE id = 3; COMMIT")

    def has_no_links(shard):
        shard.sql("SELECT shoal.forget_links()")
        return not shard.sql("TABLE shoal.link")

    wait_for(lambda: all(map(has_no_links, cluster.shards)), "links to be forgotten")


def test_a_deletion_waits_for_a_child_that_is_only_prepared(cluster, db):
    make_family(db, "ON DELETE CASCADE")
    shard = cluster.shard_for("children", 42).connect()
    # What a router leaves there between its commit on the parent's shard and its commit here.
    shard.execute("""
        BEGIN; SET LOCAL session_replication_role = replica; INSERT INTO children VALUES (42, 1);
        SELECT shoal.note_links('(children,children_parent_fkey,,,,,,,)', ARRAY['{1}'], 0);
        PREPARE TRANSACTION 'child'""")
    with blocked(cluster, db, "DELETE FROM parents") as deletion:
        shard.execute("COMMIT PREPARED 'child'")
        deletion.result()
    assert count(db, "children") == 0


@pytest.mark.parametrize(
    ("isolation", "options"),
    [("READ COMMITTED", "INITIALLY DEFERRED"), ("REPEATABLE READ", "ON DELETE CASCADE")],
)
def test_races_through_two_routers_leave_no_orphan(cluster, db, isolation, options):
    make_family(db, options)
    parents = range(2, 32)
    db.execute("INSERT INTO parents SELECT n, n FROM unnest(%s::int[]) n", [list(parents)])
    clients = [cluster.router.connect(), cluster.start_router().connect()]

    def attempt(client, statement):
        try:
            client.execute(f"BEGIN ISOLATION LEVEL {isolation}; {statement}; COMMIT")
        except (errors.ForeignKeyViolation, errors.SerializationFailure):
            client.execute("ROLLBACK")
            return False
        return True

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for n in parents:
            statements = [
                f"INSERT INTO children VALUES ({n * 7}, {n})",
                f"SELECT pg_sleep({random.Random(n).random() / 100});"
                f"DELETE FROM parents WHERE k = {n}",
            ]
            assert any(list(pool.map(attempt, clients, statements)))
    assert count(db, "children WHERE parent NOT IN (SELECT id FROM parents)") == 0


@pytest.mark.parametrize("options", ["", "ON DELETE CASCADE", "INITIALLY DEFERRED"])
def test_a_tenant_local_key_refuses_another_tenant_wherever_it_is(db, options):
    db.execute(TENANT_TABLES.format(options))
    db.execute("INSERT INTO lines VALUES (1, 1)")
    for tenant in neighbour_of(db, 1), 42:
        with pytest.raises(errors.ForeignKeyViolation, match="is not present") as raised:
            db.execute("INSERT INTO lines VALUES (%s, 1)", [tenant])
        assert "scope_foreign_key('public.lines', 'of_order'" in raised.value.diag.message_hint
    with pytest.raises(errors.ForeignKeyViolation) as raised:
        db.execute("INSERT INTO orders VALUES (2, 1); INSERT INTO lines VALUES (42, 2)")
    assert "scope_foreign_key" in raised.value.diag.message_hint


def test_neither_row_can_change_tenants_alone(db):
    db.execute(TENANT_TABLES.format("INITIALLY DEFERRED"))
    db.execute("INSERT INTO lines VALUES (1, 1)")
    for tenant in neighbour_of(db, 1), 42:
        with pytest.raises(errors.ForeignKeyViolation, match="is still referenced"):
            db.execute(f"DELETE FROM orders; INSERT INTO orders VALUES (1, {tenant})")
        for statement in "UPDATE orders SET tenant = %s", "UPDATE lines SET tenant = %s":
            with pytest.raises(errors.ForeignKeyViolation):
                db.execute(statement, [tenant])


def test_a_scope_is_checked_against_the_rows(db):
    db.execute(TENANT_TABLES.format(""))
    scope = "SELECT shoal.scope_foreign_key('lines', %s, %s)"
    db.execute(scope, ["of_order", "cluster"])
    db.execute("INSERT INTO lines VALUES (42, 1), (1, 1)")
    with pytest.raises(errors.ForeignKeyViolation) as raised:
        db.execute(scope, ["of_order", "tenant"])
    assert "same shard key" in raised.value.diag.message_hint
    db.execute("DELETE FROM lines WHERE tenant = 42")
    db.execute(scope, ["of_order", "tenant"])
    for statement in "INSERT INTO lines VALUES (42, 1)", "DELETE FROM orders":
        with pytest.raises(errors.ForeignKeyViolation):
            db.execute(statement)
    with pytest.raises(errors.UndefinedObject):
        db.execute(scope, ["missing", "tenant"])
    with pytest.raises(errors.InvalidParameterValue):
        db.execute(scope, ["of_order", None])


def joins_on_one_shard(db):
    join = "SELECT * FROM orders o JOIN lines l ON l.order_id = o.id WHERE o.tenant = 1"
    try:
        with db.transaction(force_rollback=True):
            db.execute("SET LOCAL shoal.cross_shard = error")
            db.execute(join)
    except errors.FeatureNotSupported:
        return False
    return True


def test_a_transaction_joins_on_the_shards_until_it_breaks_the_key(db):
    db.execute("CREATE ROLE app; GRANT CREATE ON SCHEMA public TO app")
    db.execute(TENANT_TABLES.format("INITIALLY DEFERRED"))
    db.execute("ALTER TABLE orders OWNER TO app; ALTER TABLE lines OWNER TO app; SET ROLE app")
    with db.transaction():
        db.execute("INSERT INTO orders VALUES (2, 42); INSERT INTO lines VALUES (42, 2), (1, 1)")
        db.execute("DELETE FROM lines WHERE tenant = 42; DELETE FROM orders WHERE id = 2")
        assert joins_on_one_shard(db)
        with db.transaction(force_rollback=True):
            db.execute("DELETE FROM orders")
            assert not joins_on_one_shard(db)
        assert joins_on_one_shard(db)
        db.execute("INSERT INTO lines VALUES (1, 3); INSERT INTO orders VALUES (3, 1)")
        assert not joins_on_one_shard(db)
    assert joins_on_one_shard(db)


@pytest.mark.parametrize(
    "write",
    ["INSERT INTO lines VALUES (42, 1)", "UPDATE orders SET tenant = 42", "DELETE FROM orders"],
)
def test_every_router_hears_of_a_replicas_orphan(cluster, db, write):
    db.execute(TENANT_TABLES.format("ON DELETE CASCADE"))
    other = cluster.start_router().connect()
    db.execute("SET session_replication_role = replica")
    db.execute("INSERT INTO lines VALUES (1, 1), (0, 2); INSERT INTO orders VALUES (2, 0)")
    assert joins_on_one_shard(other)
    db.execute(write)
    db.execute("CREATE TABLE unrelated ()")
    assert not joins_on_one_shard(other)
    db.execute("DELETE FROM lines; SELECT shoal.scope_foreign_key('lines', 'of_order', 'tenant')")
    assert joins_on_one_shard(other)


def test_only_a_valid_tenant_local_key_narrows_a_join(db):
    db.execute(TENANT_TABLES.format(""))
    assert joins_on_one_shard(db)
    db.execute("ALTER TABLE lines DISABLE TRIGGER ALL; INSERT INTO lines VALUES (1, 1)")
    assert not joins_on_one_shard(db)
    db.execute("ALTER TABLE lines ENABLE TRIGGER ALL")
    assert joins_on_one_shard(db)
    db.execute("""ALTER TABLE lines DROP CONSTRAINT of_order,
                  ADD CONSTRAINT of_order FOREIGN KEY (order_id) REFERENCES orders NOT VALID""")
    assert not joins_on_one_shard(db)


def test_a_cascade_runs_as_the_childs_owner(cluster, db):
    db.execute("CREATE ROLE app; CREATE ROLE visitor; GRANT CREATE ON SCHEMA public TO app")
    make_family(db, "ON DELETE SET NULL")
    db.execute("""
        ALTER TABLE children ADD who text, OWNER TO app; GRANT ALL ON parents TO visitor;
        CREATE FUNCTION sign() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.who := current_user; RETURN NEW; END';
        CREATE TRIGGER sign BEFORE UPDATE ON children FOR EACH ROW EXECUTE FUNCTION sign();
        INSERT INTO children VALUES (42, 1)""")
    db.execute("SET ROLE visitor; DELETE FROM parents; RESET ROLE")
    assert db.execute("TABLE children").fetchall() == [(42, None, "app")]
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="forces row security"):
        db.execute("ALTER TABLE children ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")


def test_a_new_shard_and_an_administrator_who_is_no_superuser(new_cluster):
    cluster = new_cluster(1)
    db = cluster.router.connect()
    db.execute(TENANT_TABLES.format("INITIALLY DEFERRED"))
    db.execute("SELECT shoal.scope_foreign_key('lines', 'of_order', 'cluster')")
    db.execute("TRUNCATE tenants CASCADE")
    cluster.add_shard(cluster.start_server())
    db.execute("INSERT INTO tenants VALUES (0), (1); INSERT INTO orders VALUES (0, 0), (1, 1)")
    db.execute("INSERT INTO lines VALUES (0, 1), (1, 0)")
    for statement in "DELETE FROM orders WHERE id = 1", "INSERT INTO lines VALUES (1, 2)":
        with pytest.raises(errors.ForeignKeyViolation):
            db.execute(statement)

    db.execute("DROP TABLE lines, orders, tenants")
    for shard in cluster.shards:
        shard.sql("ALTER ROLE postgres NOSUPERUSER")
    db = cluster.router.connect()
    db.execute(TENANT_TABLES.format(""))
    db.execute("ALTER TABLE lines ADD other int DEFAULT 1 REFERENCES orders")
    db.execute("INSERT INTO lines VALUES (1, 1)")
    with pytest.raises(errors.ForeignKeyViolation):
        db.execute("INSERT INTO lines VALUES (%s, 1)", [neighbour_of(db, 1)])
    for statement in (
        "SELECT shoal.scope_foreign_key('lines', 'of_order', 'cluster')",
        "ALTER TABLE lines ADD payer int DEFAULT 0 REFERENCES tenants",
    ):
        with pytest.raises(errors.FeatureNotSupported, match="no superuser"):
            db.execute(statement)
