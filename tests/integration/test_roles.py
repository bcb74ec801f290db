"""Clients log in as the database's own roles, whose rights hold on every shard."""

import psycopg
import pytest

from harness.observe import stored_rows

PASSWORD = "pä\u00adss 'word'"  # SASLprep drops the soft hyphen.


@pytest.fixture
def clerk(cluster, db, accounts):
    db.execute(f"CREATE ROLE clerk LOGIN PASSWORD $${PASSWORD}$$")
    return cluster.router.connect(user="clerk", password=PASSWORD)


def test_every_shard_stores_the_same_verifier(cluster, clerk):
    first, *others = stored_rows(
        cluster, "SELECT rolpassword FROM pg_authid WHERE rolname = 'clerk'"
    )
    assert others == [first] * 3
    cluster.shards[3].connect(user="clerk", password=PASSWORD)


def test_grants(db, clerk, accounts):
    read = "SELECT session_user, balance FROM accounts WHERE id = %s"
    for change, allowed in ("GRANT {} TO", True), ("REVOKE {} FROM", False):
        db.execute(change.format("SELECT (id, balance) ON accounts") + " clerk")
        for key in accounts:
            assert db.execute(read, [key]).fetchone() == ("postgres", 100)
            if allowed:
                assert clerk.execute(read, [key]).fetchone() == ("clerk", 100)
            for denied in ["UPDATE accounts SET balance = 0 WHERE id = %s"] + [read] * (
                not allowed
            ):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    clerk.execute(denied, [key])


def test_row_security(db, clerk):
    db.execute(
        "GRANT ALL ON accounts TO clerk; ALTER TABLE accounts ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY below ON accounts USING (id <= current_setting('app.limit')::int)"
    )
    for limit in 10, 30:
        clerk.execute(f'SET app."limit" = {limit}')
        assert clerk.execute("SELECT count(*) FROM accounts").fetchone() == (limit,)
        assert clerk.execute("SELECT id FROM accounts WHERE id = 20").rowcount == (limit >= 20)
    assert clerk.execute("UPDATE accounts SET balance = 0").rowcount == 30
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        clerk.execute("INSERT INTO accounts VALUES (-1, 0), (-2, 0), (500, 0)")
    assert db.execute("SELECT count(*), sum(balance) FROM accounts").fetchone() == (100, 7000)


def test_an_ordinary_owner_can_migrate_and_write(db, clerk):
    db.execute("GRANT CREATE ON SCHEMA public TO clerk; ALTER TABLE accounts OWNER TO clerk")
    clerk.execute("ALTER TABLE accounts ADD flag boolean; UPDATE accounts SET flag = true")
    assert db.execute("SELECT count(*) FROM accounts WHERE flag").fetchone() == (100,)


@pytest.mark.parametrize(
    "sql",
    [
        "SET ROLE postgres",
        "SELECT set_config('role', 'postgres', false)",
        "DROP TABLE accounts",
        "SELECT shoal.replicate('accounts')",
    ],
)
def test_what_an_ordinary_role_may_not_do(clerk, sql):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        clerk.execute(sql)


def test_a_new_password_counts_at_once(cluster, db, clerk):
    db.execute("GRANT SELECT ON accounts TO clerk; ALTER ROLE clerk PASSWORD 'new'")
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        cluster.router.connect(user="clerk", password=PASSWORD)
    renewed = cluster.router.connect(user="clerk", password="new")
    assert renewed.execute("SELECT count(*) FROM accounts").fetchone() == (100,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("NOLOGIN", "not permitted to log in"),
        ("VALID UNTIL '2000-01-01'", "password authentication failed"),
        ("PASSWORD NULL", "password authentication failed"),
    ],
)
def test_pooled_connections_do_not_let_a_barred_role_in(cluster, db, clerk, change, message):
    clerk.execute("SELECT 1")
    db.execute(f"ALTER ROLE clerk {change}")
    with pytest.raises(psycopg.OperationalError, match=message):
        cluster.router.connect(user="clerk", password=PASSWORD)


def test_role_settings_reach_new_sessions(cluster, db, clerk):
    db.execute("GRANT SELECT ON accounts TO clerk")
    clerk.execute("TABLE accounts")
    db.execute("ALTER ROLE clerk SET work_mem = '9MB'")
    renewed = cluster.router.connect(user="clerk", password=PASSWORD)
    assert set(renewed.execute("SELECT current_setting('work_mem') FROM accounts")) == {("9MB",)}


def test_a_role_change_that_one_shard_refuses_happens_nowhere(cluster, db):
    cluster.shards[2].sql("CREATE ROLE taken")
    with pytest.raises(psycopg.errors.DuplicateObject):
        db.execute("CREATE ROLE taken")
    cluster.shards[2].sql("DROP ROLE taken")
    assert stored_rows(cluster, "SELECT 1 FROM pg_roles WHERE rolname = 'taken'") == [[]] * 4
