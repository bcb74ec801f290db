"""Fixtures shared by all tests. Servers start once; each test finds them empty."""

import contextlib
import signal

import pytest
from psycopg import sql

from harness import sql_file
from harness.cluster import Cluster
from harness.postgres import FAST_SETTINGS, Server, temporary_workspace
from harness.process import wait_for
from harness.twins import Twins

DEFAULT_TIMEOUT = 120

# Each schema, and whether it is as `empty` makes schema public.
SCHEMAS = """
SELECT nspname, nspacl::text = '{postgres=UC/postgres,=U/postgres}'
                AND obj_description(oid, 'pg_namespace') IS NULL
FROM pg_namespace WHERE nspname !~ '^(pg_|shoal)' AND nspname <> 'information_schema'
"""
MEMBERS_OF_PUBLIC = """
SELECT type, string_agg(identity, ', ') FROM pg_depend, pg_identify_object(classid, objid, 0)
WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('public')::oid
GROUP BY type
UNION ALL SELECT 'range', NULL FROM pg_range JOIN pg_type t ON t.oid = rngtypid
WHERE typnamespace = to_regnamespace('public')::oid
"""
LEFTOVERS = """
SELECT FROM shoal.jobs UNION ALL
SELECT FROM shoal.keyspace WHERE name NOT IN ('integer', 'text', 'uuid', 'shoal_index')
"""
COMMON_KINDS = ["table", "view", "materialized view", "sequence", "function", "procedure", "type"]


@pytest.hookimpl(hookwrapper=True)
def time_limit(item):
    marker = item.get_closest_marker("timeout")
    seconds = marker.args[0] if marker else DEFAULT_TIMEOUT
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"no end after {seconds} s"))
    # It rings again, since the cleanup that the first ring sets off may hang too.
    signal.setitimer(signal.ITIMER_REAL, seconds, 25)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = time_limit


def empty(endpoint):
    """Drops every schema and role that a test made, and what it left in schema public."""
    with endpoint.connect(options="-c lock_timeout=10s") as connection:
        schemas = connection.execute(SCHEMAS).fetchall()
        roles = connection.execute(
            "SELECT rolname FROM pg_roles WHERE rolname !~ '^(pg_|shoal|postgres$)'"
        ).fetchall()
        members = dict(connection.execute(MEMBERS_OF_PUBLIC).fetchall())
        # A change to any schema makes every backend plan all of Shoal's own SQL again.
        if schemas == [("public", True)] and members.keys() <= set(COMMON_KINDS):
            kinds = [kind for kind in COMMON_KINDS if kind in members]
            steps = [sql.SQL(f"DROP {kind} IF EXISTS {members[kind]} CASCADE") for kind in kinds]
        else:
            drop = sql.SQL("DROP SCHEMA {} CASCADE")
            steps = [drop.format(sql.Identifier(name)) for name, _ in schemas]
            steps.append(sql.SQL("CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC"))
        for role in roles:
            steps.append(sql.SQL("DROP OWNED BY {0}; DROP ROLE {0}").format(sql.Identifier(*role)))
        connection.execute(sql.SQL("; ").join(steps))


def reset(cluster):
    for endpoint in [cluster.router, *cluster.shards]:
        endpoint.close_clients()
    cluster.stop_extra_routers()
    cluster.router.check()
    wait_for(
        lambda: not any(shard.sql("SELECT gid FROM pg_prepared_xacts") for shard in cluster.shards),
        "prepared transactions to be settled",
    )
    empty(cluster.router)
    cluster.router.check()


@pytest.fixture(scope="session")
def workspace():
    # Hashing the password would take a tenth of the tests' time.
    with temporary_workspace(scram_iterations=2) as workspace:
        yield workspace


@pytest.fixture(scope="session")
def kept_clusters(workspace):
    """Holds the shared cluster between tests."""
    kept = []
    yield kept
    for cluster in kept:
        cluster.close()


@pytest.fixture(scope="module", autouse=True)
def replace_used_cluster(kept_clusters):
    """Jobs and keyspaces outlive their tables. No other module meets them."""
    yield
    if kept_clusters and kept_clusters[0].home.sql(LEFTOVERS):
        kept_clusters.pop().close()


@pytest.fixture
def cluster(workspace, kept_clusters):
    """Four shards and a router. One that a test has broken is replaced."""
    cluster = kept_clusters.pop() if kept_clusters else Cluster(workspace, FAST_SETTINGS)
    log_start = cluster.router.log.stat().st_size
    yield cluster
    print(cluster.router.log.read_bytes()[log_start:].decode(errors="replace"))
    try:
        reset(cluster)
    except BaseException:
        cluster.close()
        raise
    kept_clusters.append(cluster)


@pytest.fixture
def new_cluster(workspace):
    """Makes clusters for a test that changes which shards there are, or their settings."""
    with contextlib.ExitStack() as stack:
        yield lambda shards, **settings: stack.enter_context(
            contextlib.closing(Cluster(workspace, {**FAST_SETTINGS, **settings}, shards))
        )


@pytest.fixture
def new_server(workspace):
    """Makes servers that belong to no cluster."""
    with contextlib.ExitStack() as stack:
        yield lambda name="server", **settings: stack.enter_context(
            contextlib.closing(Server(workspace, name, {**FAST_SETTINGS, **settings}))
        )


@pytest.fixture(scope="session")
def plain_server(workspace):
    with contextlib.closing(Server(workspace, "plain", FAST_SETTINGS)) as server:
        yield server


@pytest.fixture
def plain(plain_server):
    """One ordinary server, whose answers are the right ones."""
    yield plain_server
    plain_server.close_clients()
    empty(plain_server)


@pytest.fixture
def twins(cluster, plain):
    return Twins(cluster, plain)


@pytest.fixture
def db(cluster):
    """An autocommit psycopg connection through the router."""
    return cluster.router.connect()


@pytest.fixture
def accounts(cluster, db):
    """Makes a sharded table of ids 1 to 100 with 100 each. Gives one id of each shard."""
    db.execute("CREATE TABLE accounts (id bigint PRIMARY KEY, balance int NOT NULL, note text)")
    db.execute("SELECT shoal.distribute('accounts', 'id')")
    db.execute("INSERT INTO accounts VALUES " + ", ".join(f"({i}, 100)" for i in range(1, 101)))
    return cluster.keys("accounts")


@pytest.fixture
def shop(twins):
    """Twins that both hold tests/sql/include/shop.sql."""
    assert not sql_file.run(twins, sql_file.FOLDER / "include/shop.sql")
    return twins
