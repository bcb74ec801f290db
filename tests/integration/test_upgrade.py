"""A cluster of format 1 opens whole. If a schema differs, mend src/metastore/sql/migrations."""

import concurrent.futures
import contextlib
import difflib
import re
import types

import pytest
from psycopg import errors

from harness.cluster import Router
from harness.jobs import finish
from harness.observe import assert_placed, wait_for_event
from harness.postgres import ADMIN, PASSWORD, PROGRAMS
from harness.process import SHOAL, run, spawn
from harness.released import OldRouter, shop_blocks

pytestmark = pytest.mark.timeout(180)


class OldCluster:
    def __init__(self, workspace, stack, shards, user):
        self.workspace, self.stack, self.shards = workspace, stack, shards
        self.home = types.SimpleNamespace(url=f"{shards[0].url}?user={user}", password=PASSWORD)
        self.serve = [SHOAL, "serve", self.home.url, "--listen", "127.0.0.1:0"]
        self.old = OldRouter(shards, user)
        self.old.load_shop(superuser=user == ADMIN)

    def start_router(self):
        self.router = Router(self.home, self.workspace.folder("router"), "")
        self.stack.callback(self.router.close)
        return self.router

    def refusal(self):
        done = run(self.serve, {"PGPASSWORD": PASSWORD}, check=False)
        assert done.returncode == 1
        return done.stderr

    def formats(self):
        return [shard.value("SELECT format FROM shoal.cluster") for shard in self.shards]


@pytest.fixture
def old_cluster(workspace, new_server):
    with contextlib.ExitStack() as stack:
        yield lambda shards, user=ADMIN: OldCluster(workspace, stack, shards, user)


def definitions(server):
    """Each object's part of a dump, by its title, without the numbers that differ by server."""
    dump = run([PROGRAMS / "pg_dump", "--schema-only"], server.env).stdout
    dump = re.sub(
        r"^\\.*|(?<=shell_)\d+|(?<=guard_shell_read\(')\d+|(?<= -- )-?\d+", "", dump, flags=re.M
    )
    for number, index in server.sql(
        "SELECT id, concat(relation, kind, column_number) FROM shoal.global_index"
    ):
        dump = dump.replace(str(number), index)
    found = {}
    for title, text in re.findall(r"^-- Name: (.*)\n--\n((?:(?!--\n).*\n)*)", dump, re.M):
        found[title] = sorted([*found.get(title, []), text.strip() + "\n"])
    for (table,) in server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'shoal'"):
        single = (
            "SELECT count(*) FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'single'"
        )
        if server.value(single, [f"shoal.{table}"]):
            found[f"rows of {table}"] = [str(server.value(f"SELECT count(*) FROM shoal.{table}"))]
    return {title: "".join(texts) for title, texts in found.items()}


def assert_same_schema(upgraded, fresh):
    got, wanted = definitions(upgraded), definitions(fresh)
    assert len(wanted) > 400
    differences = [
        line
        for title in sorted(got.keys() | wanted.keys())
        for line in difflib.unified_diff(
            got.get(title, "").splitlines(),
            wanted.get(title, "").splitlines(),
            f"upgraded {upgraded.name}: {title}",
            "fresh",
            lineterm="",
        )
    ]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


def assert_shop_works(cluster):
    """Leaves the rows as it found them."""
    db = cluster.router.connect()

    def value(sql):
        return db.execute(sql).fetchone()[0]

    for table, key in ("tenants", "id"), ("tags", "name"), ("devices", "id"):
        assert_placed(cluster, table, key)
    assert value("SELECT sum(total) FROM orders JOIN people p ON p.id = person") == 2100
    assert [value(f"SELECT spent({n})") for n in range(1, 21)] == list(range(10, 201, 10))
    assert value("SELECT count(*) FROM people WHERE city = 'city 1'") == 7
    assert value("SELECT count(*) FROM events") == value("SELECT count(*) FROM devices") == 20
    assert value("SELECT value FROM settings") == "EUR"
    assert value("SELECT slots FROM overview") == 16384
    db.execute("REFRESH MATERIALIZED VIEW sales")
    assert value("SELECT sum FROM sales") == 2100

    for tenant in range(1, 7):
        with pytest.raises(errors.UniqueViolation):
            db.execute(f"INSERT INTO people (tenant, email) VALUES ({tenant}, '9@example.com')")
        with pytest.raises(errors.UniqueViolation):
            db.execute(f"INSERT INTO people (id, tenant) VALUES (9, {tenant})")
        with pytest.raises(errors.ForeignKeyViolation):
            db.execute(f"INSERT INTO orders (tenant, person) VALUES ({tenant}, 9)")
    with db.transaction(force_rollback=True):
        db.execute("INSERT INTO plans VALUES (3, 30)")
        for tenant in range(21, 27):
            db.execute(f"INSERT INTO tenants VALUES ({tenant}, 3, 'cross')")
            person = value(f"INSERT INTO people (tenant) VALUES ({tenant}) RETURNING id")
            order = value(
                f"INSERT INTO orders (tenant, person) VALUES ({tenant}, {person}) RETURNING id"
            )
            assert person >= 1000 and order > 100
        assert value("SELECT count(DISTINCT ticket) FROM audit") == 6
        db.execute("UPDATE events SET tenant = tenant + 1")
        db.execute("DELETE FROM people WHERE tenant > 20")
        assert value("SELECT count(*) FROM orders") == 20


def leave_in_doubt(cluster, tenant, committed):
    gid = f"shoal:0:{tenant}"
    change = f"UPDATE tenants SET mood = 'cross' WHERE id = {tenant}"
    cluster.shards[1].sql(f"BEGIN; {change}; PREPARE TRANSACTION '{gid}'")
    if committed:
        cluster.old.call(cluster.old.home, "decide", gid)


def test_two_routers_upgrade_a_cluster_at_once(old_cluster, new_server, new_cluster):
    cluster = old_cluster([new_server("s0"), new_server("s1")])
    (kept,), (undone,) = cluster.shards[1].sql("SELECT id FROM tenants LIMIT 2")
    leave_in_doubt(cluster, kept, committed=True)
    leave_in_doubt(cluster, undone, committed=False)
    grant = "GRANT SELECT ON shoal.tables, shoal.prepared TO clerk"
    for shard in cluster.old.shards:
        shard.execute(grant)
    frozen = cluster.shards[1].connect()
    cluster.old.call(frozen, "attach", "frozen")
    frozen.execute("BEGIN; LOCK orders")

    # A router dies with the thread that started it.
    pool = cluster.stack.enter_context(concurrent.futures.ThreadPoolExecutor())
    routers = list(pool.map(lambda _: cluster.start_router(), range(2)))
    assert sum(router.log.read_text().count("upgraded shard") for router in routers) == 2
    assert routers[0].sql("SELECT id FROM tenants WHERE mood = 'cross'") == [(kept,)]
    with pytest.raises(errors.InsufficientPrivilege):
        cluster.old.call(cluster.old.shards[1], "attach", "frozen")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="has been upgraded"):
        cluster.old.heartbeat()

    fresh = new_cluster(2)
    for kind, text in [*shop_blocks(superuser=True), ("ddl", grant)]:
        if kind != "rows":
            fresh.router.sql(text)
    for upgraded, new in zip(cluster.shards, fresh.shards, strict=True):
        assert_same_schema(upgraded, new)
    assert_shop_works(cluster)
    with pytest.raises(errors.ForeignKeyViolation):
        cluster.router.sql("INSERT INTO tags VALUES ('stray', 99)")
    cluster.router.sql("INSERT INTO drafts VALUES (1, 99); DELETE FROM drafts")

    finish(cluster.router, "drain_shard('s1', keep => '0')")
    cluster.router.sql("SELECT shoal.remove_shard('s1')")
    cluster.shards.pop()
    assert_shop_works(cluster)


def make_administrator(server, verifier):
    server.sql(f"""
        CREATE ROLE admin LOGIN CREATEROLE REPLICATION PASSWORD '{verifier}';
        ALTER DATABASE postgres OWNER TO admin;
        GRANT SELECT ON pg_authid TO admin;
        GRANT pg_read_all_stats, pg_signal_backend TO admin;
        GRANT SET ON PARAMETER session_replication_role TO admin""")


def test_an_upgrade_that_is_refused_or_cut_short(old_cluster, new_server, tmp_path):
    shards = [new_server(f"s{n}") for n in range(3)]
    verifier = shards[0].value(f"SELECT rolpassword FROM pg_authid WHERE rolname = '{ADMIN}'")
    for shard in shards:
        make_administrator(shard, verifier)
    cluster = old_cluster(shards, "admin")

    cluster.old.heartbeat()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        refusal = pool.submit(cluster.refusal)
        while not concurrent.futures.wait([refusal], timeout=0.1).done:
            cluster.old.heartbeat()
    assert "older release is running on old-host" in refusal.result()
    cluster.old.home.execute("SELECT shoal.evict('old')")

    shards[1].sql("CREATE VIEW prying AS SELECT slots FROM shoal.placement")
    assert re.search('could not upgrade shard "s1".*view public.prying depends', cluster.refusal())
    assert cluster.formats() == [1, 1, 1]
    shards[1].sql("DROP VIEW prying")

    # The second of the three commits waits for a standby that does not exist.
    shards[1].sql("ALTER SYSTEM SET synchronous_standby_names = absent")
    shards[1].sql("SELECT pg_reload_conf()")
    with spawn(cluster.serve, tmp_path / "log", {"PGPASSWORD": PASSWORD}) as doomed:
        try:
            wait_for_event(shards, "SyncRep")
        finally:
            doomed.kill()
    shards[1].sql("ALTER SYSTEM RESET synchronous_standby_names")
    shards[1].sql("SELECT pg_reload_conf()")
    assert cluster.formats() == [2, 2, 1]

    cluster.start_router()
    assert cluster.formats() == [2, 2, 2]
    assert_shop_works(cluster)

    shards[0].sql("UPDATE shoal.cluster SET format = 99, oldest_format = 99")
    assert "needs a later release" in cluster.refusal()
