"""shoal.route_function itself. tests/sql/functions.sql has the calls."""

import psycopg
import pytest

BALANCE = """CREATE FUNCTION balance(who bigint, at date DEFAULT NULL) RETURNS int LANGUAGE sql
             AS 'SELECT balance FROM accounts WHERE id = who'"""
ROUTE = "SELECT shoal.route_function('balance(bigint, date)', 'who')"


def test_every_router_routes_by_a_parameter(cluster, db, accounts):
    other = cluster.start_router().connect()
    db.execute("UPDATE accounts SET balance = id")
    db.execute(BALANCE)
    with db.transaction(force_rollback=True):
        db.execute(ROUTE)
        assert db.execute("SELECT balance(7)").fetchone() == (7,)
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        other.execute("SELECT balance(7)")
    db.execute(ROUTE)
    for key in accounts:
        for query in "SELECT * FROM balance(%s)", "SELECT balance(who => %b)":
            assert other.execute(query, [key]).fetchone() == (key,)
    plan = str(other.execute(f"EXPLAIN SELECT balance({accounts[2]})").fetchall())
    assert "s2" in plan and "s1" not in plan
    assert db.execute("SELECT argument, keyspace FROM shoal.functions").fetchall() == [
        ("who", "integer")
    ]
    db.execute("DROP FUNCTION balance")
    assert db.execute("TABLE shoal.functions").fetchall() == []


def test_bad_declarations_keep_the_route(db, accounts):
    db.execute(BALANCE)
    db.execute(ROUTE)
    for arguments, sqlstate in {
        "NULL, 'who'": "42809",
        "'abs(int)', '$1'": "42809",
        "'balance(bigint, date)', 'whom'": "42703",
        "'balance(bigint, date)', '$2'": "0A000",
        "'balance(bigint, date)', 'who', 'nowhere'": "42704",
    }.items():
        with pytest.raises(psycopg.DatabaseError) as failure:
            db.execute(f"SELECT shoal.route_function({arguments})")
        assert (failure.value.sqlstate, bool(failure.value.diag.message_hint)) == (sqlstate, True)
    db.execute("CREATE ROLE visitor; GRANT SELECT ON accounts TO visitor; SET ROLE visitor")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute(ROUTE)
    assert db.execute("SELECT balance(%s)", [accounts[3]]).fetchone() == (100,)


def test_a_refusal_names_the_table(db, accounts):
    db.execute(BALANCE.replace("id = who", "id = who + 1"))
    db.execute(ROUTE)
    with pytest.raises(psycopg.errors.FeatureNotSupported) as failure:
        db.execute("SELECT balance(1)")
    assert '"accounts"' in failure.value.diag.message_detail
