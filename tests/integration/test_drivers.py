"""Real drivers and tools. Those in other languages run the programs in tests/drivers."""

import asyncio
import datetime
import decimal

import asyncpg
import psycopg
import pytest
from psycopg.types.enum import EnumInfo, register_enum
from psycopg.types.numeric import Int2, Int4, Int8

from harness.postgres import PROGRAMS
from harness.process import REPOSITORY, run

DRIVERS = REPOSITORY / "tests/drivers"
JDBC_JAR = "/usr/share/java/postgresql.jar"
IDS = list(range(1, 101))


@pytest.fixture
def moods(db, accounts):
    """Gives accounts a column whose type has another OID on each shard."""
    db.execute("CREATE TYPE mood AS ENUM ('sad', 'glad'); ALTER TABLE accounts ADD moods mood[]")


def psql(endpoint, script):
    return run([PROGRAMS / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1"], endpoint.env, script).stdout


def test_psql(cluster, plain, shop):
    script = r"""
\d+ notes
\dt
\d customers_pkey
\copy customers (id, name) FROM STDIN CSV
100,Copied
101,"Copied, too"
\.
SELECT id AS found FROM customers WHERE name = 'Copied, too' \gset
\set ON_ERROR_ROLLBACK on
\set ON_ERROR_STOP off
BEGIN;
DELETE FROM customers WHERE id = 100;
INSERT INTO customers VALUES (1, 'again');
COMMIT;
SELECT count(*) FROM customers;
SELECT name, id FROM customers WHERE id = :found \gdesc
\set FETCH_COUNT 2
SELECT name FROM customers WHERE id = :found;
"""
    output = psql(cluster.router, script)
    assert output == psql(plain, script)
    assert output.endswith("Copied, too\n")


def test_pg_dump_restores_on_a_plain_server(cluster, plain, db, accounts):
    db.execute("CREATE SEQUENCE ids; SELECT setval('ids', 41)")
    dump = [PROGRAMS / "pg_dump", "--table=public.ids", "--table=public.accounts"]
    dump += ["--section=pre-data", "--section=data"]
    psql(plain, run(dump, cluster.router.env).stdout)
    assert plain.sql("SELECT count(*), nextval('ids') FROM accounts") == [(100, 42)]


def test_psycopg_keys_of_every_type(db, accounts):
    for key in accounts:
        for value in Int2(key), Int4(key), Int8(key), decimal.Decimal(key), float(key):
            for placeholder in "%b", "%t":
                found = db.execute(f"SELECT id FROM accounts WHERE id = {placeholder}", [value])
                assert found.fetchall() == [(key,)]
    assert db.execute("SELECT id FROM accounts WHERE id = %b", [2**70]).fetchall() == []


def test_psycopg_pipeline_is_one_transaction(db, accounts):
    insert = "INSERT INTO accounts VALUES (%s, 0)"
    with pytest.raises(psycopg.errors.UniqueViolation), db.pipeline():
        for key in [*range(200, 220), 1]:
            db.execute(insert, [key])
    db.cursor().executemany(insert, [[key] for key in range(200, 230)])
    assert db.execute("SELECT count(*) FROM accounts").fetchone() == (130,)


def test_psycopg_nested_transactions_and_cursors(db, accounts):
    with db.transaction():
        db.execute("UPDATE accounts SET balance = 1")
        with db.transaction(force_rollback=True):
            db.execute("DELETE FROM accounts")
    with db.cursor("held", withhold=True) as cursor:
        cursor.execute("SELECT balance FROM accounts WHERE id = %s", [accounts[3]])
        assert list(cursor) == [(1,)]


def test_psycopg_binary_enum_arrays(db, moods):
    info = EnumInfo.fetch(db, "mood")
    register_enum(info, db)
    value = [info.enum.glad, info.enum.sad]
    assert db.execute("UPDATE accounts SET moods = %b", [value]).rowcount == 100
    assert db.execute("SELECT moods FROM accounts", binary=True).fetchall() == [(value,)] * 100


def with_asyncpg(router, body):
    async def main():
        options = {"password": router.password, "min_size": 1, "max_size": 8}
        async with asyncpg.create_pool(router.url, **options) as pool:
            await body(pool)

    asyncio.run(main())


def test_asyncpg_pool(cluster, accounts):
    async def body(pool):
        find = "SELECT id FROM accounts WHERE id = $1"
        assert await asyncio.gather(*(pool.fetchval(find, key) for key in IDS)) == IDS
        rows = await pool.fetch("SELECT id FROM accounts WHERE id = ANY($1)", IDS[:30])
        assert sorted(row["id"] for row in rows) == IDS[:30]
        span = datetime.timedelta(days=1)
        assert (
            await pool.fetchval("SELECT $2::interval FROM accounts WHERE id = $1", 1, span) == span
        )

    with_asyncpg(cluster.router, body)


def test_asyncpg_writes_and_cursors(cluster, moods):
    async def body(pool):
        async with pool.acquire() as db, db.transaction():
            await db.execute("DELETE FROM accounts")
            insert = "INSERT INTO accounts (id, balance, moods) VALUES ($1, 1, $2)"
            await db.executemany(insert, [(key, ["glad"]) for key in IDS[:50]])
            records = [(key, 1, None, ["glad"]) for key in IDS[50:]]
            assert await db.copy_records_to_table("accounts", records=records) == "COPY 50"
            cursor = db.cursor("SELECT id, moods FROM accounts", prefetch=7)
            assert sorted([tuple(row) async for row in cursor]) == [(key, ["glad"]) for key in IDS]

    with_asyncpg(cluster.router, body)


def test_asyncpg_insert_from_arrays_is_right_or_refused(cluster, accounts):
    async def body(pool):
        insert = "INSERT INTO accounts SELECT * FROM unnest($1::bigint[], $2::int[])"
        try:
            await pool.execute(insert, list(range(200, 220)), [1] * 20)
        except asyncpg.FeatureNotSupportedError as refusal:
            assert refusal.hint
        else:
            for key in range(200, 220):
                assert await pool.fetchval("SELECT balance FROM accounts WHERE id = $1", key) == 1

    with_asyncpg(cluster.router, body)


def test_jdbc(cluster, db, accounts):
    # The driver refuses the administrator's cheap verifier.
    db.execute(f"CREATE ROLE java SUPERUSER LOGIN PASSWORD '{cluster.router.password}'")
    env = cluster.router.env | {"PGUSER": "java"}
    run(["java", "-cp", JDBC_JAR, DRIVERS / "JdbcCheck.java"], env)
    assert db.execute("SELECT count(*), sum(balance) FROM accounts").fetchone() == (300, 10200)


def test_node_postgres(cluster, db, accounts):
    run(["node", DRIVERS / "node-postgres.mjs"], cluster.router.env)
    assert db.execute("SELECT count(*), sum(balance) FROM accounts").fetchone() == (102, 10003)
