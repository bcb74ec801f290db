"""Where rows are stored: distribute, replicate, add_shard, the guards, and several routers."""

import struct

import psycopg
import pytest

from harness import wire
from harness.observe import assert_placed, stored_rows, wait_for_event
from harness.postgres import Server


def test_rows_spread_over_all_shards(cluster, accounts):
    counts = [len(rows) for rows in stored_rows(cluster, "TABLE accounts")]
    assert sum(counts) == 100 and min(counts) >= 10
    assert_placed(cluster, "accounts", "id")


def test_a_keyed_statement_needs_only_its_shard(cluster, db, accounts):
    with cluster.shards[2].connect(autocommit=False) as blocker:
        blocker.execute("SET shoal.broadcast = on; LOCK accounts")
        db.execute("SET lock_timeout = '1s'")
        for condition in (
            "id = {1}",
            "id IN ({0}, {1})",
            "id = {1} OR id = {3}",
            "id = ANY('{{{3}}}')",
        ):
            where = condition.format(*accounts)
            assert db.execute(f"SELECT * FROM accounts WHERE {where}").rowcount > 0
            assert db.execute(f"UPDATE accounts SET balance = 1 WHERE {where}").rowcount > 0


@pytest.mark.parametrize(
    "definition",
    ["k float8", "k int, email text UNIQUE DEFERRABLE", "other int"],
    ids=["key type", "deferrable without the key", "no such column"],
)
def test_a_table_that_cannot_be_distributed_stays_whole(cluster, db, definition):
    db.execute(f"CREATE TABLE t ({definition})")
    with pytest.raises((psycopg.NotSupportedError, psycopg.ProgrammingError)):
        db.execute("SELECT shoal.distribute('t', 'k')")
    db.execute("INSERT INTO t VALUES (0), (1), (42)")
    assert len(cluster.home.sql("TABLE t")) == 3


def test_distribute_rolls_back(cluster, db):
    db.execute("CREATE TABLE t (k int)")
    with db.transaction(force_rollback=True):
        db.execute("SELECT shoal.distribute('t', 'k')")
    db.execute("INSERT INTO t SELECT generate_series(1, 20)")
    assert len(cluster.home.sql("TABLE t")) == 20


def test_copies_of_volatile_values_are_identical(cluster, db):
    db.execute(
        "CREATE TABLE rates (id serial PRIMARY KEY, at timestamptz DEFAULT clock_timestamp(),"
        " token uuid DEFAULT gen_random_uuid(), rate float8)"
    )
    db.execute("SELECT shoal.replicate('rates')")
    db.execute("SET extra_float_digits = -5; SET datestyle = 'SQL, DMY'")
    for change in [
        "INSERT INTO rates (rate) SELECT random() FROM generate_series(1, 50)",
        "UPDATE rates SET rate = random(), at = now(), id = id + 1000 WHERE random() < 0.5",
        "DELETE FROM rates WHERE random() < 0.2",
        "DO $$ BEGIN INSERT INTO rates (rate) VALUES (random()); END $$",
    ]:
        db.execute(change)
        first, *others = stored_rows(cluster, "TABLE rates")
        assert first and others == [first] * 3, change


@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO home VALUES (2)",
        "DELETE FROM home",
        "NEW.balance := (SELECT count(*) FROM home)",
        "EXECUTE 'SELECT count(*) FROM ho' || 'me' INTO NEW.balance",
        "INSERT INTO copied VALUES (2)",
        "INSERT INTO accounts SELECT generate_series(200, 220), 0",
    ],
)
def test_a_trigger_cannot_use_what_its_shard_lacks(cluster, db, accounts, body):
    db.execute("CREATE TABLE home AS SELECT 1 AS n; CREATE TABLE copied (n int PRIMARY KEY)")
    db.execute("SELECT shoal.replicate('copied')")
    with pytest.raises(psycopg.DatabaseError) as failure:
        db.execute(
            f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
            f" AS $$ BEGIN {body}; RETURN NEW; END $$;"
            "CREATE TRIGGER t BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION f()"
        )
        db.execute("UPDATE accounts SET balance = 5 WHERE id = %s", [accounts[2]])
    assert failure.value.diag.message_hint
    assert db.execute("SELECT count(*), sum(balance) FROM accounts").fetchone() == (100, 10000)
    assert stored_rows(cluster, "TABLE copied") == [[]] * 4


def test_a_direct_connection_cannot_misplace_a_row(cluster, db, accounts):
    db.execute("DELETE FROM accounts")
    insert = "INSERT INTO accounts VALUES (%s, 0)"
    with pytest.raises(psycopg.DatabaseError):
        cluster.shards[1].sql(insert, [accounts[2]])
    cluster.shards[2].sql(insert, [accounts[2]])
    assert db.execute("SELECT id FROM accounts").fetchall() == [(accounts[2],)]


def test_another_router_follows_each_change_at_once(cluster, db):
    other = cluster.start_router().connect()
    insert = "INSERT INTO t VALUES " + ", ".join(f"({k})" for k in range(20))
    db.execute("CREATE TABLE t (k int)")
    other.execute(f"{insert}; DELETE FROM t")
    assert other.execute("SELECT * FROM t WHERE k = 1").fetchall() == []
    db.execute("SELECT shoal.distribute('t', 'k')")
    other.execute(insert)
    assert_placed(cluster, "t", "k")
    other.execute("ALTER TABLE t ADD v int DEFAULT 7")
    for connection in db, other:
        assert connection.execute("SELECT * FROM t WHERE k = 1").fetchall() == [(1, 7)]


def test_a_new_shard_gets_roles_schema_and_copies(new_cluster):
    cluster = new_cluster(1)
    db = cluster.router.connect()
    db.execute(
        "CREATE ROLE clerk LOGIN PASSWORD 'clerk'; CREATE TYPE mood AS ENUM ('sad', 'glad');"
        "CREATE TABLE moods (m mood PRIMARY KEY); CREATE TABLE t (k int, m mood REFERENCES moods);"
        "GRANT ALL ON t TO clerk"
    )
    db.execute("SELECT shoal.replicate('moods'), shoal.distribute('t', 'k')")
    db.execute("INSERT INTO moods VALUES ('glad')")
    second = cluster.start_server()
    second.sql(f"ALTER ROLE postgres PASSWORD '{second.password}'")  # Draws another salt.
    cluster.add_shard(second)

    clerk = cluster.router.connect(user="clerk", password="clerk")
    clerk.execute("INSERT INTO t VALUES " + ", ".join(f"({k}, 'glad')" for k in range(20)))
    assert all(stored_rows(cluster, "TABLE t"))
    assert db.execute("SELECT count(*) FROM t JOIN moods USING (m)").fetchone() == (20,)


def test_a_seed_belongs_to_its_session(cluster, db, plain):
    expected = plain.connect()
    for connection in db, expected:
        connection.execute("SELECT setseed(0.5)")
    for _ in range(5):
        cluster.router.sql("SELECT random()")
        draws = [connection.execute("SELECT random()").fetchone() for connection in (db, expected)]
        assert draws[0] == draws[1]


def test_arrays_as_parameters_are_split(cluster, db, accounts):
    ids = list(range(200, 240))
    returned = db.execute(
        "INSERT INTO accounts SELECT unnest(%b::bigint[]), %s, %s RETURNING id", [ids, "5", "new"]
    )
    assert [key for (key,) in returned] == ids
    assert_placed(cluster, "accounts", "id")


def check_non_ascii_names(cluster, client_encoding):
    db = cluster.router.connect(client_encoding=client_encoding)
    db.execute('CREATE TABLE café (clé text, "nº" serial)')
    db.execute("SELECT shoal.distribute('café', 'clé')")
    db.execute("CREATE VIEW thé AS SELECT * FROM café WHERE clé = 'é3'")
    keys = [f"é{n}" for n in range(20)]
    db.execute("INSERT INTO café (clé) VALUES " + ", ".join(f"('{key}')" for key in keys[:10]))
    with db.cursor().copy("COPY café FROM STDIN (FORMAT binary, ENCODING 'UTF8')") as copy:
        copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8))
        for key in (key.encode(client_encoding) for key in keys[10:]):
            copy.write(struct.pack(f"!hi{len(key)}sii", 2, len(key), key, 4, 0))
    for key in keys:
        assert db.execute("SELECT clé FROM café WHERE clé = %s", [key]).fetchall() == [(key,)]
    assert db.execute("SELECT count(*) FROM café").fetchone() == (20,)
    assert db.execute("TABLE thé").fetchall() == [("é3", 4)]
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        db.execute("DO $$ BEGIN DELETE FROM café; END $$")
    db.execute("DROP TABLE café CASCADE")


def test_a_latin1_client(cluster):
    check_non_ascii_names(cluster, "latin1")


def test_a_latin1_database(monkeypatch, new_cluster):
    start = Server.start

    def start_in_latin1(server):
        start(server)
        with server.connect(dbname="template1") as connection:
            connection.execute("DROP DATABASE postgres")
            connection.execute(
                "CREATE DATABASE postgres TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'"
            )

    monkeypatch.setattr(Server, "start", start_in_latin1)
    cluster = new_cluster(2)
    check_non_ascii_names(cluster, "latin1")
    check_non_ascii_names(cluster, "utf8")


def test_servers_that_cannot_be_shards(cluster, db, new_server):
    unprepared = new_server(max_prepared_transactions=0)
    for url, cause in (unprepared.url, "max_prepared_transactions"), (cluster.home.url, "shard"):
        with pytest.raises(psycopg.DatabaseError, match=cause):
            db.execute("SELECT shoal.add_shard('extra', %s)", [url])
    assert db.execute("SELECT count(*) FROM shoal.shards").fetchone() == (4,)


@pytest.mark.parametrize("ddl", ["ALTER TABLE accounts ADD extra int", "TRUNCATE accounts"])
def test_ddl_gives_way_to_a_transaction_that_crosses_shards(cluster, accounts, ddl):
    worker, migration = wire.Client(cluster.router), wire.Client(cluster.router)
    worker.ok(f"BEGIN; UPDATE accounts SET balance = 1 WHERE id = {accounts[2]}")
    migration.send(wire.query(f"{ddl}; SHOW lock_timeout"))
    wait_for_event([cluster.shards[2]], "Lock")
    worker.ok(f"UPDATE accounts SET balance = 1 WHERE id = {accounts[0]}; COMMIT")
    replies = migration.read_until()
    assert not wire.error(replies)
    assert wire.rows(replies) == [(b"0",)]


@pytest.mark.parametrize(
    "sql", ["BEGIN; LOCK accounts NOWAIT", "SET lock_timeout = 50; TRUNCATE accounts"]
)
def test_ddl_keeps_the_clients_limit_on_waiting(cluster, accounts, sql):
    worker = wire.Client(cluster.router)
    worker.ok(f"BEGIN; UPDATE accounts SET balance = 1 WHERE id = {accounts[2]}")
    assert wire.error(wire.Client(cluster.router).exchange(wire.query(sql)))["C"] == "55P03"
