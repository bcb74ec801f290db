"""Clients take turns on one connection to each shard, and cannot tell."""

import psycopg
import pytest

from harness import wire
from harness.observe import client_backends
from harness.process import wait_for

STATE = """
SELECT current_user, current_setting('work_mem'), current_setting('search_path'),
  coalesce(current_setting('app.tenant', true), ''), current_setting('transaction_isolation')
"""


@pytest.fixture
def router(cluster, accounts):
    cluster.router.sql(
        "CREATE ROLE clerk LOGIN PASSWORD 'clerk'; GRANT SELECT ON accounts TO clerk"
    )
    return cluster.start_router(threads=1, pool_size=1, pool_timeout=10)


def value(connection, sql):
    return connection.execute(sql).fetchone()[0]


def states(connection):
    """A connection's settings, as its statements see them on all shards."""
    return set(connection.execute(f"{STATE} FROM public.accounts").fetchall())


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SET work_mem = '9MB'", None),
        ("SET search_path = ''", None),
        ("SET ROLE clerk; RESET ALL", None),
        ("SET SESSION AUTHORIZATION clerk", None),
        ("SET default_transaction_isolation = 'repeatable read'", None),
        ("SELECT set_config('role', 'clerk', false)", None),
        ("SELECT set_config(%s, %s, false)", ["app.tenant", "7"]),
        ("SELECT set_config('work_mem', '9MB', false) FROM accounts WHERE id = 1", None),
        ("DO $$ BEGIN SET work_mem = '9MB'; END $$", None),
        ("BEGIN; SET app.tenant = '7'; SELECT count(*) FROM accounts; COMMIT", None),
    ],
)
def test_a_setting_stays_with_its_client(router, sql, parameters):
    first, second = router.connect(), router.connect()
    fresh = states(second)
    first.execute(sql, parameters)
    changed = states(first)
    assert len(changed) == 1 and changed != fresh
    assert states(second) == fresh
    assert states(first) == changed
    first.close()
    assert states(router.connect()) == fresh


def test_settings_that_ended_reach_nobody(router):
    first, second = router.connect(), router.connect()
    fresh = states(second)
    for start, end in ("SET", "ROLLBACK"), ("SET LOCAL", "COMMIT"):
        first.execute(f"BEGIN; {start} work_mem = '9MB'; SELECT count(*) FROM accounts; {end}")
        assert states(second) == states(first) == fresh


def test_a_setting_made_by_a_function(router):
    first, second = router.connect(), router.connect()
    first.execute(
        "CREATE FUNCTION enter(text) RETURNS text LANGUAGE plpgsql"
        " AS $$ BEGIN RETURN set_config('app.tenant', $1, false); END $$"
    )
    fresh = states(second)
    first.execute("SELECT enter('7')")
    assert states(second) == fresh
    assert {state[3] for state in states(first)} == {"7"}


def test_statement_names_belong_to_their_client(router):
    clients = [wire.Client(router) for _ in range(2)]
    for n, client in enumerate(clients):
        client.exchange(wire.parse(f"SELECT {n} FROM accounts WHERE id = 1", "a"), wire.SYNC)
        client.ok(f"PREPARE b AS SELECT {n} FROM accounts WHERE id = 1")
    for n, client in enumerate(clients):
        assert client.ok("EXECUTE a; EXECUTE b; DEALLOCATE ALL") == [(b"%d" % n,)] * 2


def test_a_shared_statement_does_not_go_stale(router):
    read = "SELECT * FROM accounts WHERE id = 1"
    assert router.connect().execute(read, prepare=True).fetchone() == (1, 100, None)
    router.sql("ALTER TABLE accounts DROP note")
    assert router.connect().execute(read, prepare=True).fetchone() == (1, 100)
    assert router.sql(read) == [(1, 100)]


def test_temporary_tables(router):
    first, second = router.connect(), router.connect()
    first.execute("CREATE TEMP TABLE mine AS SELECT 1 AS n")
    with pytest.raises(psycopg.errors.UndefinedTable):
        second.execute("TABLE mine")
    assert value(first, "TABLE mine") == 1
    first.close()
    second.execute("CREATE TEMP TABLE mine AS SELECT 2 AS n")
    assert value(second, "TABLE mine") == 2


def test_held_cursors(router):
    first, second = router.connect(), router.connect()
    first.execute("DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 3)")
    assert value(first, "FETCH c") == 1
    with pytest.raises(psycopg.errors.InvalidCursorName):
        second.execute("FETCH c")
    assert value(first, "FETCH c") == 2


def test_advisory_locks(router):
    first, second = router.connect(), router.connect()
    first.execute("SELECT pg_advisory_lock(7)")
    assert not value(second, "SELECT pg_try_advisory_lock(7)")
    assert value(first, "SELECT pg_advisory_unlock(7)")
    assert value(second, "SELECT pg_try_advisory_lock(7)")
    second.close()
    wait_for(lambda: value(first, "SELECT pg_try_advisory_lock(7)"), "the lock's release")


def test_sequence_values(router):
    first, second = router.connect(), router.connect()
    first.execute("CREATE SEQUENCE ids")
    assert value(first, "SELECT nextval('ids')") == 1
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        second.execute("SELECT currval('ids')")
    assert value(second, "SELECT nextval('ids')") == 2
    assert first.execute("SELECT currval('ids'), lastval()").fetchone() == (1, 1)


def test_notifications(cluster, router):
    listener, other = wire.Client(router), wire.Client(router)
    listener.ok("LISTEN news")
    other.ok("BEGIN; NOTIFY news, 'lost'; ROLLBACK")
    assert "A" not in wire.kinds(other.exchange(wire.query("NOTIFY news, 'first'")))
    cluster.router.sql("UPDATE accounts SET balance = 1; SELECT pg_notify('news', 'second')")
    assert [listener.read()[1][4:] for _ in range(2)] == [b"news\0first\0", b"news\0second\0"]
    listener.ok("UNLISTEN *")
    other.ok("NOTIFY news")
    assert wire.kinds(listener.exchange(wire.query("SELECT 1"))) == "TDCZ"


def test_connections_are_pinned_only_while_state_needs_it(cluster, router):
    clients = [router.connect(user="clerk", password="clerk") for _ in range(20)]
    for n, client in enumerate(clients):
        client.execute(f"SET application_name = 'client {n}'; PREPARE p AS SELECT 1")
        client.execute("SELECT pg_advisory_lock(1); LISTEN news")
        client.execute("SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;")
    # A few beyond the pool's one serve shared reads.
    assert client_backends(cluster.home, "clerk") <= 6


def test_open_transactions_do_not_starve_other_clients(cluster, accounts):
    router = cluster.start_router(threads=1, pool_size=1)
    clients = [wire.Client(router) for _ in range(6)]
    for key, client in enumerate(clients, 1):
        client.ok(f"BEGIN; UPDATE accounts SET balance = 0 WHERE id = {key}")
    for client in clients:
        client.ok("COMMIT")
    assert router.value("SELECT sum(balance) FROM accounts") == 9400


def test_clients_queue_while_a_shard_is_full(cluster, accounts):
    cluster.router.sql("CREATE ROLE few LOGIN PASSWORD 'few'; GRANT ALL ON accounts TO few")
    router = cluster.start_router(threads=1, pool_timeout=1)
    holder, waiter = (wire.Client(router, user="few", password="few") for _ in range(2))
    cluster.router.sql("ALTER ROLE few CONNECTION LIMIT 1")
    update = "UPDATE accounts SET balance = balance + 1 WHERE id = 1 RETURNING balance"
    holder.ok(f"BEGIN; {update}")
    assert wire.error(waiter.exchange(wire.query(update)))["C"] == "53300"
    waiter.send(wire.query(update))
    holder.ok("COMMIT")
    assert wire.rows(waiter.read_until()) == [(b"102",)]


def test_idle_connections_close(cluster, router):
    client = cluster.start_router(idle_timeout=1).connect(user="clerk", password="clerk")
    assert value(client, "SELECT count(*) FROM accounts") == 100
    wait_for(lambda: client_backends(cluster.shards[1], "clerk") == 0, "the pool to empty")
    assert value(client, "SELECT count(*) FROM accounts") == 100


SETTINGS = (
    "SELECT current_setting('work_mem'), current_setting('app.tenant', true), current_user,"
    " current_setting('transaction_read_only') FROM customers"
)
SET_AWAY_FROM_HOME = "SELECT set_config('work_mem', '9MB', false) FROM customers WHERE id = {key}"

# Each line is a query. SETTINGS follows the last.
SCRIPTS = {
    "pinned by currval": f"SELECT nextval('ids'), currval('ids')\n{SET_AWAY_FROM_HOME}",
    "set_config undone by a savepoint": f"""BEGIN; {SET_AWAY_FROM_HOME}; SAVEPOINT a
        SELECT set_config('work_mem', '7MB', false); ROLLBACK TO a; COMMIT""",
    "another encoding": f"""SET app.tenant = 'é'; SET client_encoding = latin1
        {SETTINGS}
        RESET client_encoding""",
    "a setting that the role may not change": f"""SET session_replication_role = replica
        SET ROLE clerk; {SETTINGS}
        RESET ROLE; RESET session_replication_role; SET ROLE clerk""",
    "chained modes": "BEGIN; SET TRANSACTION READ ONLY; COMMIT AND CHAIN",
    "read only by set_config": "BEGIN; SELECT set_config('transaction_read_only', 'on', true)",
    "discarded sequences": "SELECT nextval('ids')\nDISCARD ALL\nSELECT lastval()",
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_session_state_is_as_on_one_server(cluster, shop, script):
    shop.ok("CREATE SEQUENCE ids; CREATE ROLE clerk; GRANT SELECT ON customers TO clerk")
    for sql in SCRIPTS[script].format(key=cluster.keys("customers")[2]).splitlines():
        shop.same(wire.query(sql))
    shop.ok(SETTINGS)


def test_temp_buffers_can_be_set_after_another_client_had_temporary_tables(router):
    first, second = router.connect(), router.connect()
    first.execute("CREATE TEMP TABLE mine AS SELECT 1; DROP TABLE mine")
    second.execute("SET temp_buffers = '16MB'")
    assert value(second, "SHOW temp_buffers") == "16MB"


def test_an_argument_of_execute_leaks_no_setting(router):
    first, second = router.connect(), router.connect()
    fresh = states(second)
    first.execute("PREPARE echo(text) AS SELECT $1")
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        first.execute("EXECUTE echo(set_config('work_mem', '9MB', false))")
    assert states(second) == fresh


def test_many_notifications_wait_for_the_end_of_a_transaction(router):
    listener, other = wire.Client(router), wire.Client(router)
    listener.ok("LISTEN news")
    listener.ok("BEGIN")
    other.ok("SELECT count(pg_notify('news', lpad(n::text, 4000))) FROM generate_series(1, 500) n")
    listener.send(wire.query("COMMIT"))
    received = [int(listener.read_until("A")[-1][1][9:-1]) for _ in range(500)]
    assert received == list(range(1, 501))


def test_set_config_cannot_pass_unseen_as_a_function_call(router):
    call = wire.function_call(2078, ["work_mem", "9MB", "f"])
    assert wire.error(wire.Client(router).exchange(call))["C"] == "0A000"


def test_updating_pg_settings_is_like_set(router):
    first, second = router.connect(), router.connect()
    default = value(second, "SHOW work_mem")
    first.execute("UPDATE pg_settings SET setting = '7MB' WHERE name = 'work_mem'")
    assert value(second, "SHOW work_mem") == default
    assert value(first, "SHOW work_mem") == "7MB"


def test_a_seed_stays_with_its_client(router):
    first, second = router.connect(), router.connect()
    first.execute("SET seed = 0.5")
    expected = value(first, "SELECT random()")
    first.execute("SET seed = 0.5")
    assert value(second, "SELECT random()") != expected
    assert value(first, "SELECT random()") == expected
