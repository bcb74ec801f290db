"""Unique indexes without the shard key, under races and bulk loads."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.process import wait_for

RACERS = 6
SIGN_UP = "INSERT INTO users (tenant, email) VALUES (%s, %s)"


@pytest.fixture
def tenants(cluster, db):
    db.execute(
        "CREATE TABLE users (id bigserial PRIMARY KEY, tenant int, email text UNIQUE,"
        " visits int DEFAULT 1)"
    )
    db.execute("SELECT shoal.distribute('users', 'tenant')")
    return cluster.keys("users")


def race(cluster, tenants, statement, rounds, in_block=False):
    """Has clients of two routers run it at once for each of some emails. Gives the SQLSTATEs."""
    routers = [cluster.router, cluster.start_router()]
    start = threading.Barrier(RACERS)

    def client(number):
        outcomes = []
        with routers[number % 2].connect() as connection:
            for turn in range(rounds):
                start.wait(20)
                try:
                    with connection.transaction() if in_block else contextlib.nullcontext():
                        connection.execute(statement, [tenants[number % len(tenants)], f"{turn}@x"])
                    outcomes.append("ok")
                except psycopg.Error as error:
                    outcomes.append(error.sqlstate)
        return outcomes

    with ThreadPoolExecutor(RACERS) as pool:
        return [sorted(turn) for turn in zip(*pool.map(client, range(RACERS)), strict=True)]


def entries(cluster, table="unique_entry"):
    return sum(shard.value(f"SELECT count(*) FROM shoal.{table}") for shard in cluster.shards)


def test_racing_sign_ups_leave_one_row(cluster, db, tenants):
    assert race(cluster, tenants, SIGN_UP, 25) == [["23505"] * (RACERS - 1) + ["ok"]] * 25
    assert db.execute("SELECT count(*), count(DISTINCT email) FROM users").fetchone() == (25, 25)


def test_racing_sign_ups_claim_two_values_in_one_order(cluster, db, tenants):
    db.execute("ALTER TABLE users ADD name text GENERATED ALWAYS AS ('n' || email) STORED UNIQUE")
    # A lone statement would hide a deadlock by beginning again.
    outcomes = race(cluster, tenants, SIGN_UP, 15, in_block=True)
    assert outcomes == [["23505"] * (RACERS - 1) + ["ok"]] * 15


def test_an_old_snapshot_finds_rows_by_two_entries(cluster, db, tenants):
    db.execute(SIGN_UP, [tenants[0], "a"])
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    cluster.router.sql("UPDATE users SET email = 'b'")
    db.execute(SIGN_UP, [tenants[1], "a"])
    assert len(db.execute("SELECT id FROM users WHERE email = 'a'").fetchall()) == 2


def test_racing_upserts_all_count(cluster, db, tenants):
    upsert = SIGN_UP + " ON CONFLICT (email) DO UPDATE SET visits = users.visits + 1"
    assert race(cluster, tenants, upsert, 10) == [["ok"] * RACERS] * 10
    assert db.execute("SELECT visits FROM users").fetchall() == [(RACERS,)] * 10


def test_racing_upserts_by_id_all_count(cluster, db, tenants):
    upsert = (
        "INSERT INTO users (tenant, id) VALUES (%s, -hashtext(%s))"
        " ON CONFLICT (id) DO UPDATE SET visits = users.visits + 1"
    )
    assert race(cluster, tenants, upsert, 6) == [["ok"] * RACERS] * 6
    assert db.execute("SELECT visits FROM users").fetchall() == [(RACERS,)] * 6


def test_a_lone_write_begins_again_when_its_check_deadlocks(cluster, db, tenants):
    db.execute(SIGN_UP, [tenants[1], "b"])
    db.execute("BEGIN")
    db.execute("INSERT INTO users (id, tenant) VALUES (9, %s)", [tenants[0]])
    update = (
        f"UPDATE users SET id = 9, visits = visits + 1 WHERE tenant = {tenants[1]} RETURNING visits"
    )
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(cluster.router.sql, update)
        waits = "SELECT pid FROM pg_locks WHERE NOT granted"
        wait_for(lambda: any(shard.sql(waits) for shard in cluster.shards), "a lock wait")
        db.execute("UPDATE users SET visits = 10 WHERE tenant = %s", [tenants[1]])
        db.execute("ROLLBACK")
        assert second.result() == [(2,)]


def test_code_that_cannot_commit_is_told_why(db, tenants):
    db.execute(
        "CREATE PROCEDURE add(t int) LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO users (tenant) VALUES (t); COMMIT; END';"
        "SELECT shoal.route_function('add(int)', 't')"
    )
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot end a transaction"):
        db.execute("CALL add(1)")


def test_an_upsert_whose_snapshot_shows_a_lost_conflict_can_be_run_again(cluster, db, tenants):
    db.execute(SIGN_UP, [tenants[0], "a"])
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    cluster.router.sql("UPDATE users SET email = 'b'")
    with pytest.raises(psycopg.errors.SerializationFailure):
        db.execute(SIGN_UP + " ON CONFLICT (email) DO NOTHING", [tenants[1], "a"])


@pytest.mark.parametrize("column", ["email", "id"])
@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_a_second_writer_waits_for_the_first(cluster, db, tenants, column, ending):
    insert = f"INSERT INTO users (tenant, {column}) VALUES (%s, '1000')"
    db.execute("BEGIN")
    db.execute(insert, [tenants[0]])
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(cluster.router.connect().execute, insert, [tenants[1]])
        waits = "SELECT pid FROM pg_locks WHERE NOT granted"
        wait_for(lambda: any(shard.sql(waits) for shard in cluster.shards), "a lock wait")
        db.execute(ending)
        is_refused = isinstance(second.exception(), psycopg.errors.UniqueViolation)
    assert is_refused == (ending == "COMMIT")
    assert db.execute("SELECT count(*) FROM users").fetchone() == (1,)


@pytest.mark.parametrize(
    ("tail", "error"),
    [("", "23505"), (" ON CONFLICT (email) DO NOTHING", "40001")],
    ids=["insert", "upsert"],
)
def test_a_row_that_the_snapshot_hides_still_conflicts(cluster, db, tenants, tail, error):
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    db.execute("TABLE users")
    cluster.router.sql(SIGN_UP, [tenants[0], "a"])
    with pytest.raises(psycopg.Error) as raised:
        db.execute(SIGN_UP + tail, [tenants[1], "a"])
    assert raised.value.sqlstate == error


def test_copy_is_checked_and_leaves_no_stray_entries(cluster, db, tenants):
    def load(rows):
        with db.cursor().copy("COPY users (id, tenant, email) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    # Wide enough for the errands to need several trips.
    load((n, n, f"{n:2000}") for n in range(3000))
    for duplicate in [(5000, tenants[0], f"{1:2000}"), (0, tenants[1], "new")]:
        with pytest.raises(psycopg.errors.UniqueViolation):
            load([(6000, 1, "other"), duplicate])
    assert entries(cluster) == 3000
    db.execute("DELETE FROM users WHERE id >= 100")
    assert entries(cluster) == 100
    db.execute("ALTER TABLE users DROP CONSTRAINT users_email_key")
    assert entries(cluster) == 0


def test_a_direct_connection_cannot_pass_the_index_by(cluster, tenants):
    with pytest.raises(psycopg.Error, match="concerns other shards"):
        cluster.home.sql(SIGN_UP, [tenants[0], "a"])


def test_a_non_unique_index_follows_its_rows(cluster, db, tenants):
    db.execute("INSERT INTO users (tenant) SELECT generate_series(1, 20)")
    db.execute("SELECT shoal.create_index('users', 'visits')")
    assert entries(cluster, "lookup_entry") == 20
    db.execute("UPDATE users SET visits = NULL WHERE tenant <= 5")
    db.execute("ALTER TABLE users ALTER visits TYPE text")
    db.execute("DELETE FROM users WHERE tenant > 15")
    assert entries(cluster, "lookup_entry") == 10
    db.execute("SELECT shoal.drop_index('users', 'visits')")
    assert entries(cluster, "lookup_entry") == 0


def test_a_new_shard_keeps_the_indexes(new_cluster, new_server):
    cluster = new_cluster(2)
    db = cluster.router.connect()
    db.execute("CREATE TABLE users (id serial PRIMARY KEY, tenant int, email text UNIQUE)")
    db.execute("SELECT shoal.distribute('users', 'tenant')")
    db.execute("SELECT shoal.add_shard('late', %s)", [new_server().url])
    for tenant in range(12):
        db.execute(SIGN_UP, [tenant, f"{tenant}@x"])
    for tenant in range(12):
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.execute("INSERT INTO users VALUES (99, %s, %s)", [tenant + 1, f"{tenant}@x"])
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.execute("INSERT INTO users VALUES (%s, %s)", [tenant + 1, tenant + 1])


OVERLOAD = """
CREATE FUNCTION {name}(text[]) RETURNS {result} LANGUAGE plpgsql AS $$
BEGIN RAISE 'ran as %', current_user; END $$
"""


def test_no_role_overloads_what_runs_as_the_owner(db, tenants):
    db.execute("CREATE ROLE clerk; GRANT CREATE ON SCHEMA public TO clerk")
    db.execute("SET ROLE clerk")
    db.execute(OVERLOAD.format(name="unnest", result="SETOF text"))
    db.execute("RESET ROLE; REVOKE CREATE ON SCHEMA public FROM clerk")
    assert db.execute(SIGN_UP, [tenants[0], "a"]).rowcount == 1


@pytest.mark.parametrize("placing", ["distribute('t', 'k')", "replicate('t')"])
def test_no_owner_chooses_the_administrators_search_path(db, placing):
    db.execute("CREATE ROLE keeper; CREATE SCHEMA own AUTHORIZATION keeper")
    db.execute("GRANT CREATE ON SCHEMA public TO keeper; SET ROLE keeper")
    db.execute(OVERLOAD.format(name="own.cardinality", result="int"))
    db.execute(
        "CREATE FUNCTION turn(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$"
        " BEGIN PERFORM set_config('search_path', 'own', false); RETURN $1; END $$;"
        "CREATE TABLE t (k int, v int); CREATE UNIQUE INDEX ON t (turn(v)); RESET ROLE"
    )
    db.execute(f"SELECT shoal.{placing}")
    with pytest.raises(psycopg.NotSupportedError, match="cannot set search_path"):
        db.execute("INSERT INTO t VALUES (1, 1)")


@pytest.mark.parametrize("columns", ["visits", "tenant, visits"])
def test_an_index_that_failed_on_one_shard_is_not_taken_for_built(db, tenants, columns):
    db.execute("INSERT INTO users (tenant) VALUES (%s), (%s)", [tenants[2]] * 2)
    build = f"CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS late ON users ({columns})"
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute(build)
    db.execute("DELETE FROM users")
    db.execute(build)
    with pytest.raises(psycopg.errors.UniqueViolation, match="late"):
        db.execute("INSERT INTO users (tenant) VALUES (%s), (%s)", [tenants[2]] * 2)
