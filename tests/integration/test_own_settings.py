"""shoal.cross_shard and shoal.gather_limit."""

import psycopg
import pytest

from harness import wire
from harness.process import memory_kb, wait_for

FANS_OUT = [
    "SELECT id FROM accounts",
    "SELECT count(*) FROM accounts",
    "SELECT id FROM accounts ORDER BY id LIMIT 3",
    "SELECT avg(balance) FROM accounts",
    "SELECT a.id FROM accounts a JOIN accounts b ON a.balance = b.id WHERE b.note IS NULL",
    "UPDATE accounts SET balance = balance + 1",
    "UPDATE accounts a SET note = b.note FROM accounts b WHERE a.id = b.balance",
    "COPY accounts TO STDOUT",
    "EXPLAIN ANALYZE SELECT avg(balance) FROM accounts",
    "EXPLAIN ANALYZE DELETE FROM accounts WHERE balance < 0",
    "EXECUTE everything",
]
EXEMPT = [
    "SELECT * FROM accounts WHERE id = 1",
    "UPDATE accounts SET balance = 0 WHERE id = 1",
    "INSERT INTO accounts VALUES (101, 0), (102, 0), (103, 0), (104, 0), (105, 0)",
    "EXPLAIN SELECT avg(balance) FROM accounts",
    "EXPLAIN DELETE FROM accounts",
    "CREATE TABLE colours (name text PRIMARY KEY)",
    "SELECT shoal.replicate('colours')",
    "INSERT INTO colours VALUES ('red')",
    "ANALYZE accounts",
]


def state(client, sql):
    return wire.error(client.exchange(wire.query(sql))).get("C")


def policy(client):
    """What a fan-out meets, which SHOW must agree with."""
    [(shown,)] = client.ok("SHOW shoal.cross_shard")
    replies = client.exchange(wire.query("SELECT count(*) FROM accounts"))
    met = "error" if wire.error(replies) else "warn" if "N" in wire.kinds(replies) else "allow"
    assert met == shown.decode()
    return met


def test_each_fan_out_is_warned_of_once_or_refused(cluster, db, accounts):
    client = wire.Client(cluster.router)
    client.ok("PREPARE everything AS SELECT * FROM accounts")
    for sql in FANS_OUT:
        for messages in [wire.query(sql)], [wire.extended(sql), wire.SYNC]:
            client.ok("SET shoal.cross_shard = warn")
            replies = client.exchange(*messages)
            assert not wire.error(replies), sql
            [warning] = [wire.fields(body) for kind, body in replies if kind == "N"]
            assert warning["S"] == "WARNING"
            assert "shard key" in warning["H"]
            client.ok("SET shoal.cross_shard = error")
            replies = client.exchange(*messages)
            assert (wire.error(replies)["C"], wire.rows(replies)) == ("0A000", []), sql
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (10200,)


def test_what_has_no_narrower_form_is_let_through(cluster, accounts):
    db = cluster.router.connect(options="-c shoal.cross_shard=error")
    for sql in EXEMPT:
        db.execute(sql)
    with db.cursor().copy("COPY accounts (id, balance) FROM STDIN") as copy:
        copy.write("201\t0\n202\t0\n203\t0\n")
    assert cluster.router.value("SELECT count(*) FROM accounts") == 108


def test_every_way_to_set_it(cluster, db, accounts):
    client = wire.Client(cluster.router)
    assert policy(client) == "allow"
    for local in (
        "SET LOCAL shoal.cross_shard = warn",
        "SELECT set_config('shoal.cross_shard', 'warn', true)",
    ):
        client.ok(f"BEGIN; SAVEPOINT s; {local}")
        assert policy(client) == "warn"
        client.ok("ROLLBACK TO s")
        assert policy(client) == "allow"
        client.ok(f"{local}; COMMIT")
        assert policy(client) == "allow"
    for reset in "RESET shoal.cross_shard", "RESET ALL", "DISCARD ALL":
        client.ok("SELECT set_config('shoal.cross_shard', 'error', false)")
        assert policy(client) == "error"
        assert policy(wire.Client(cluster.router)) == "allow"
        client.ok(reset)
        assert policy(client) == "allow"

    db.execute("CREATE ROLE app LOGIN PASSWORD 'secret'; GRANT SELECT ON accounts TO app")
    app = {"user": "app", "password": "secret"}
    assert policy(wire.Client(cluster.router, **app)) == "allow"
    db.execute("ALTER ROLE app SET shoal.cross_shard = error")
    assert policy(wire.Client(cluster.router, **app, options="-c shoal.cross_shard=warn")) == "warn"
    client = wire.Client(cluster.router, **app)
    assert policy(client) == "error"
    client.ok("SET shoal.cross_shard = allow")
    assert policy(client) == "allow"
    client.ok("RESET shoal.cross_shard")
    assert policy(client) == "error"
    db.execute("ALTER ROLE app SET shoal.cross_shard = nonsense")
    assert policy(wire.Client(cluster.router, **app)) == "allow"


@pytest.mark.parametrize(
    ("name", "default", "bad_values"),
    [
        ("shoal.cross_shard", b"allow", ["never", "1"]),
        ("shoal.gather_limit", b"1000MB", ["1GB", "1001MB", "0", "-5", "5mb", "MB", "nan"]),
    ],
)
def test_bad_values_are_rejected(cluster, name, default, bad_values):
    client = wire.Client(cluster.router)
    for value in bad_values:
        assert state(client, f"SET {name} = '{value}'") == "22023"
        assert state(client, f"SELECT set_config('{name}', '{value}', false)") == "22023"
        assert state(client, f"BEGIN; SET LOCAL {name} = '{value}'") == "22023"
        assert client.ok(f"ROLLBACK; SHOW {name}") == [(default,)]
    with pytest.raises(psycopg.OperationalError, match="invalid value"):
        cluster.router.connect(options=f"-c {name}={bad_values[0]}")
    assert wire.Client(cluster.router).ok(f"SHOW {name}") == [(default,)]


def test_the_limit_is_for_all_shards_together(db, accounts):
    """Each shard returns about 25 kB."""
    sql = (
        "WITH u AS (UPDATE accounts SET note = repeat('x', 1000) RETURNING note)"
        " SELECT count(DISTINCT note) FROM u"
    )
    db.execute("SET shoal.gather_limit = '64kB'")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        db.execute(sql)
    assert db.execute("SELECT count(note) FROM accounts").fetchone() == (0,)
    db.execute("SET shoal.gather_limit = '128kB'")
    assert [db.execute(sql).fetchone() for _ in range(2)] == [(1,), (1,)]


def test_a_databases_settings_count(cluster, db, accounts):
    name = db.info.dbname
    db.execute(f"ALTER DATABASE {name} SET shoal.cross_shard = warn")
    try:
        assert policy(wire.Client(cluster.router)) == "warn"
    finally:
        db.execute(f"ALTER DATABASE {name} RESET ALL")
    assert policy(wire.Client(cluster.router)) == "allow"


def test_a_gather_stops_at_its_limit_and_gives_its_memory_back(cluster, accounts):
    """It gathers 100 values of 640 kB."""
    router = cluster.start_router(threads=1)
    db = router.connect()
    db.execute("UPDATE accounts SET note = repeat('x', 640 * 1024)")
    gather = "SELECT sum(length(n)) FROM (SELECT lag(note) OVER (ORDER BY id) FROM accounts) t (n)"
    before = memory_kb(router.process.pid)
    for limit in "62MB", "64000", "0.05 GB", "1024B":
        db.execute(f"SET shoal.gather_limit = '{limit}'")
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="gather_limit") as caught:
            db.execute(gather)
        assert "shard keys" in caught.value.diag.message_hint
    db.execute("SET shoal.gather_limit = '63MB'")
    assert db.execute(gather).fetchone() == (99 * 640 * 1024,)
    wait_for(lambda: memory_kb(router.process.pid) < before + 48 * 1024, "memory to be freed", 10)
