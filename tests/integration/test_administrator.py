"""A cluster whose administrator is no superuser, and has only the grants that the docs list."""

import contextlib
import re

import psycopg
import pytest

from harness.cluster import Cluster
from harness.jobs import clean_up, finish
from harness.observe import assert_placed, stored_rows
from harness.postgres import FAST_SETTINGS, MAJOR, PASSWORD, Endpoint
from harness.process import REPOSITORY, run, wait_for
from test_failures import settle, stalled_commit

GRANTS, MEMBERSHIP, KEY_POWERS = re.findall(
    r"```sql\n(.*?)```", (REPOSITORY / "docs/administrator.md").read_text(), re.DOTALL
)

# The owner may not create in either schema.
APPLICATION = """
CREATE ROLE app;
CREATE SCHEMA sales AUTHORIZATION admin;
CREATE SCHEMA commons AUTHORIZATION admin;
GRANT USAGE ON SCHEMA sales TO PUBLIC;
GRANT CREATE ON SCHEMA commons TO PUBLIC;
CREATE TABLE plans (id int PRIMARY KEY, price int);
CREATE TABLE users (
  id serial PRIMARY KEY, email text UNIQUE, plan int REFERENCES plans, credit int);
CREATE TABLE sales.orders (id serial PRIMARY KEY, buyer int REFERENCES users, item text);
INSERT INTO plans VALUES (1, 10);
INSERT INTO users (email, plan, credit) SELECT 'u' || n, 1, 100 FROM generate_series(1, 50) n;
INSERT INTO sales.orders (buyer, item) SELECT id, 'item' || id % 5 FROM users;
ALTER TABLE plans OWNER TO app;
ALTER TABLE users OWNER TO app;
ALTER TABLE sales.orders OWNER TO app;
"""
ROLES = f"""
CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}';
CREATE ROLE boss LOGIN CREATEROLE PASSWORD '{PASSWORD}';
CREATE ROLE auditor;
GRANT boss TO admin;
GRANT auditor TO boss WITH ADMIN OPTION;
GRANT SELECT, INSERT, UPDATE ON users TO clerk;
GRANT USAGE ON users_id_seq TO clerk;
"""
SAGA = """[
  {"name": "take", "do": "UPDATE users SET credit = credit - 5 WHERE id = :payer"},
  {"name": "give", "do": "UPDATE users SET credit = credit + 5 WHERE id = :payee"}]"""
SCHEMA_GRANTS = """
SELECT nspname::text, unnest(nspacl)::text FROM pg_namespace WHERE nspname !~ '^pg_|_schema$'
UNION ALL SELECT 'by default', defaclacl::text FROM pg_default_acl"""
IS_MEMBER = "SELECT pg_has_role('{}', '{}', 'MEMBER')"


class As(Endpoint):
    """A server or a router, for another role."""

    def __init__(self, role, endpoint):
        super().__init__(endpoint.port)
        self.role = role

    @property
    def url(self):
        return super().url.replace("//postgres@", f"//{self.role}@")

    @property
    def env(self):
        return super().env | {"PGUSER": self.role}


class ManagedCluster(Cluster):
    grants = GRANTS + KEY_POWERS
    verifier = PASSWORD

    def start_server(self):
        server = super().start_server()
        server.sql(f"ALTER ROLE postgres PASSWORD '{PASSWORD}'")  # Each has a salt of its own.
        run(
            ["psql", "-X", "-vON_ERROR_STOP=1", f"-vverifier={self.verifier}"],
            server.env,
            self.grants,
        )
        self.verifier = server.value("SELECT rolpassword FROM pg_authid WHERE rolname = 'admin'")
        if len(self.shards) == 1:
            server.sql(APPLICATION + MEMBERSHIP)
        return As("admin", server)


@pytest.fixture(scope="module")
def managed(workspace):
    with contextlib.closing(ManagedCluster(workspace, FAST_SETTINGS, shards=1)) as cluster:
        admin = As("admin", cluster.router)
        admin.sql(ROLES)
        As("boss", cluster.router).sql("GRANT auditor TO clerk")
        admin.sql("SELECT shoal.add_shard('s1', %s)", [cluster.start_server().url])
        admin.sql("SELECT shoal.replicate('plans')")
        with admin.connect(autocommit=False) as db:
            db.execute("SELECT shoal.distribute('users', 'id')")
            [(job,)] = db.execute("SELECT shoal.distribute('sales.orders', 'buyer')")
        admin.sql("SELECT shoal.wait(%s)", [job])
        admin.sql("SELECT shoal.add_shard('s2', %s)", [cluster.start_server().url])
        finish(admin, "rebalance()")
        clean_up(cluster, admin)
        yield cluster


@pytest.fixture
def admin(managed):
    return As("admin", managed.router)


@pytest.fixture
def clerk(managed):
    return As("clerk", managed.router)


def test_rows_have_moved_to_every_shard(managed, admin):
    assert admin.value("SELECT NOT rolsuper FROM pg_roles WHERE rolname = current_user")
    counts = stored_rows(managed, "SELECT count(*) FROM sales.orders")
    assert min(counts) > [(0,)] and sum(count for [(count,)] in counts) == 50
    assert_placed(managed, "sales.orders", "buyer")
    admin.sql("UPDATE plans SET price = 11")
    assert stored_rows(managed, "TABLE plans") == [[(1, 11)]] * 3


def test_new_shards_have_homes_owners_and_grants(managed):
    for sql in SCHEMA_GRANTS, "SELECT tablename, tableowner FROM pg_tables":
        first, *others = stored_rows(managed, sql)
        assert others == [first] * 2
    assert stored_rows(managed, IS_MEMBER.format("clerk", "auditor")) == [[(True,)]] * 3
    As("boss", managed.router).sql("REVOKE auditor FROM clerk")
    assert stored_rows(managed, IS_MEMBER.format("clerk", "auditor")) == [[(False,)]] * 3


def test_ddl_ids_and_global_indexes(admin, clerk):
    admin.sql("ALTER TABLE users ADD note text DEFAULT 'none'")
    admin.sql("SELECT shoal.create_index('sales.orders', 'item')")
    assert admin.value("SELECT count(*) FROM sales.orders WHERE item = 'item3'") == 10
    insert = "INSERT INTO users (email) VALUES (%s) RETURNING id, note"
    assert clerk.sql(insert, ["new"]) == [(51, "none")]
    for taken in range(1, 6):
        with pytest.raises(psycopg.errors.UniqueViolation):
            clerk.sql(insert, [f"u{taken}"])
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        clerk.sql("TABLE sales.orders")


def test_a_foreign_key_across_shards(managed, admin):
    admin.sql("CREATE TABLE reviews (k int, author int); SELECT shoal.distribute('reviews', 'k')")
    admin.sql("INSERT INTO reviews SELECT n, 61 - n FROM generate_series(1, 20) n")
    add = "ALTER TABLE reviews ADD FOREIGN KEY (author) REFERENCES users ON DELETE CASCADE"
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        admin.sql(add)
    admin.sql("DELETE FROM reviews WHERE author > 50")
    admin.sql(add)
    admin.sql("SELECT shoal.add_shard('s3', %s)", [managed.start_server().url])
    is_valid = "SELECT convalidated FROM pg_constraint WHERE conrelid = 'reviews'::regclass"
    assert stored_rows(managed, is_valid) == [[(True,)]] * 4

    admin.sql("INSERT INTO users (id) VALUES (-1)")
    admin.sql("INSERT INTO reviews SELECT generate_series(1, 20), -1")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        admin.sql("INSERT INTO reviews VALUES (1, -2)")
    admin.sql("DELETE FROM users WHERE id = -1")
    assert admin.sql("SELECT min(author), count(*) FROM reviews") == [(41, 10)]
    assert "shoal_superuser" not in run(["pg_dump", "--schema-only"], admin.env).stdout


def test_a_saga(admin, clerk):
    admin.sql("SELECT shoal.define_saga('pay', %s)", [SAGA])
    clerk.sql("""SELECT shoal.wait(shoal.start_saga('pay', '{"payer": 1, "payee": 2}'))""")
    assert clerk.sql("SELECT credit FROM users WHERE id < 3 ORDER BY id") == [(95,), (105,)]


def test_a_second_copy_follows_whole_rows_with_generated_columns(admin):
    admin.sql("ALTER TABLE sales.orders ADD twice int GENERATED ALWAYS AS (buyer * 2) STORED")
    admin.sql("ALTER TABLE sales.orders REPLICA IDENTITY FULL")
    admin.sql("GRANT CREATE ON SCHEMA sales TO app")
    finish(admin, "create_copy('by_item', 'sales.orders', 'item')")
    admin.sql("UPDATE sales.orders SET item = 'lamp' WHERE buyer = 7")
    read = "SELECT twice FROM sales.by_item WHERE item = 'lamp'"
    assert wait_for(lambda: admin.sql(read), "the copy to follow") == [(14,)]


def test_a_frozen_router_is_fenced_and_its_commit_is_settled(managed, admin):
    admin.sql("CREATE TABLE marks (k int, n int, UNIQUE (k, n) DEFERRABLE INITIALLY DEFERRED)")
    admin.sql("SELECT shoal.distribute('marks', 'k'); GRANT INSERT ON marks TO clerk")
    router = managed.start_router()
    key = "SELECT min(k) FROM generate_series(1, 99) k WHERE shoal.shard_for('marks', k::text) = %s"
    keys = [admin.value(key, [shard]) for shard in ("s0", "s1", "s2")]
    with stalled_commit(managed, As("clerk", router), keys, 1):
        router.freeze()
    settle(managed)
    assert admin.value("SELECT count(*) FROM marks") in (0, 2)
    wait_for(lambda: "recovered a transaction" in managed.router.log.read_text(), "recovery")
    # To finish the clerk's transaction, the administrator has held that role for a moment only.
    granted = """SELECT FROM pg_auth_members m
                 WHERE to_jsonb(m) ->> 'set_option' IS DISTINCT FROM 'false'
                 AND (member, roleid) = ('admin'::regrole, 'clerk'::regrole)"""
    assert not any(stored_rows(managed, granted))
    router.thaw()


class ClusterWithoutVerifiers(ManagedCluster):
    grants = GRANTS.replace("GRANT SELECT ON pg_authid TO admin;", "")
    if MAJOR < 16:  # Such a role could not set its own password.
        grants = grants.replace(" REPLICATION", "")


def test_without_pg_authid_routers_record_the_passwords_that_they_set(workspace):
    with contextlib.closing(ClusterWithoutVerifiers(workspace, FAST_SETTINGS, 1)) as cluster:
        admin = As("admin", cluster.router)
        assert not admin.value("SELECT has_table_privilege('pg_authid', 'SELECT')")

        def log_in(password, user="Ann's"):
            return cluster.router.connect(user=user, password=password)

        def assert_refused(password, user="Ann's"):
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                log_in(password, user)

        assert_refused(PASSWORD, "postgres")
        admin.sql("""CREATE ROLE ann LOGIN PASSWORD 'first'; ALTER ROLE ann RENAME TO "Ann's" """)
        cluster.verifier = PASSWORD  # An operator cannot read home's either.
        admin.sql("SELECT shoal.add_shard('s1', %s)", [cluster.start_server().url])
        admin.sql("CREATE TABLE t (k int); GRANT SELECT ON t TO PUBLIC")
        admin.sql("SELECT shoal.distribute('t', 'k')")
        admin.sql("INSERT INTO t SELECT generate_series(1, 20)")
        admin.sql("CREATE TABLE parent (id int PRIMARY KEY)")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="no superuser"):
            admin.sql("ALTER TABLE t ADD parent int REFERENCES parent")
        ann = log_in("first")
        assert ann.execute("SELECT count(*) FROM t").fetchone() == (20,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            ann.execute("ALTER ROLE admin PASSWORD 'mine'")
        assert_refused("mine", "admin")

        ann.execute("ALTER ROLE CURRENT_USER PASSWORD 'second'")
        admin.sql("""BEGIN; ALTER ROLE "Ann's" PASSWORD 'third'; ROLLBACK""")
        assert_refused("first")
        assert_refused("third")
        assert log_in("second").execute("SELECT count(*) FROM t").fetchone() == (20,)
        admin.sql("""SELECT shoal.define_saga('count', '[{"do": "SELECT count(*) FROM t"}]')""")
        ann.execute("SELECT shoal.wait(shoal.start_saga('count', '{}'))")
        admin.sql("""ALTER ROLE "Ann's" PASSWORD NULL""")
        assert_refused("second")
