"""No statement sees half of a commit across shards."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import wire
from harness.observe import wait_for_event
from harness.process import wait_for

TOTAL = 10_000
ALL = "SELECT balance FROM accounts"
SORTED = f"{ALL} ORDER BY balance"
JOINED = "SELECT a.balance FROM accounts a JOIN accounts b ON b.id = 101 - a.id"
KEYED = f"{ALL} WHERE id IN ({', '.join(map(str, range(1, 101)))})"


def query(*statements):
    """Runs them in turn, and gives the first values of all their rows."""
    return lambda client: [row[0] for sql in statements for row in client.ok(sql)]


def in_block(*statements, begin="BEGIN"):
    return query(begin, *statements, "ROLLBACK")


def exchange(*messages):
    def read(client):
        replies = client.exchange(*messages)
        assert not wire.error(replies)
        return [*(row[0] for row in wire.rows(replies)), *(b for k, b in replies if k == "d")]

    return read


def in_parts(sql):
    parts = [wire.execute("p", 30)] * 4
    return exchange(wire.parse(sql), wire.bind(portal="p"), *parts, wire.SYNC)


def cursor(sql, options=""):
    return in_block(f"DECLARE c {options} CURSOR FOR {sql}", "FETCH 30 FROM c", "FETCH ALL FROM c")


def repeatable(*first):
    halves = [f"SELECT sum(balance) FROM accounts WHERE id {half}" for half in ["<= 50", "> 50"]]
    modes = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    return in_block(modes, *first, *halves)


READS = {
    "concatenation": query(ALL),
    "extended": exchange(wire.extended(ALL), wire.SYNC),
    "sum": query("SELECT sum(balance) FROM accounts"),
    "merge": query(SORTED),
    "groups": query("SELECT sum(balance) FROM accounts GROUP BY id % 7"),
    "join": query(JOINED),
    "narrowed join": query(f"{JOINED} WHERE b.note IS NULL"),
    "shared concatenation": query(KEYED),
    "shared merge": query(f"{ALL} ORDER BY id LIMIT 100"),
    "portal": in_parts(ALL),
    "merged portal": in_parts(SORTED),
    "cursor": cursor(ALL),
    "merged cursor": cursor(SORTED),
    "gathered cursor": cursor(SORTED, "SCROLL"),
    "held cursor": query(f"DECLARE h CURSOR WITH HOLD FOR {ALL}", "FETCH ALL FROM h", "CLOSE h"),
    "locking read": query(f"{ALL} FOR KEY SHARE"),
    "copy table": exchange(wire.query("COPY accounts (balance) TO STDOUT")),
    "copy query": exchange(wire.query(f"COPY ({ALL}) TO STDOUT")),
    "create table as": in_block(f"CREATE TEMP TABLE copied AS {ALL}", "TABLE copied"),
    "refresh": query("REFRESH MATERIALIZED VIEW balances", "TABLE balances"),
    "insert select": in_block("INSERT INTO log SELECT balance, 0 FROM accounts RETURNING n"),
    "co-located insert": in_block("INSERT INTO log SELECT id, balance FROM accounts RETURNING k"),
    "after a write": query("BEGIN", "UPDATE log SET k = k", ALL, "COMMIT"),
    "repeatable read": repeatable(),
    "repeatable read under a savepoint": repeatable("SAVEPOINT s"),
    "repeatable read after a lock": repeatable("LOCK accounts IN ACCESS SHARE MODE"),
    "repeatable read by default": query(
        "SET default_transaction_isolation = 'repeatable read'", ALL, "RESET ALL"
    ),
}
# These lock many rows in no set order, so among transfers they would deadlock on one server too.
WRITES = {
    "update": in_block("UPDATE accounts SET note = 'x' RETURNING balance"),
    "extended update": exchange(
        wire.extended("UPDATE accounts SET note = NULL RETURNING balance"), wire.SYNC
    ),
    "delete": in_block("DELETE FROM accounts RETURNING balance"),
    "delete under a savepoint": in_block("SAVEPOINT s", "DELETE FROM accounts RETURNING balance"),
    "delete in a CTE": in_block(
        "WITH gone AS (DELETE FROM accounts RETURNING balance) SELECT sum(balance) FROM gone"
    ),
    "co-located update": in_block(
        "UPDATE copies SET k = balance FROM accounts WHERE n = id RETURNING k"
    ),
    "co-located merge": in_block(
        "MERGE INTO copies USING accounts ON n = id WHEN MATCHED THEN UPDATE SET k = balance",
        "SELECT k FROM copies",
    ),
}


@pytest.fixture
def bank(cluster, db, accounts):
    db.execute("CREATE TABLE log (n int, k int)")
    db.execute("SELECT shoal.distribute('log', 'n')")
    db.execute("INSERT INTO log SELECT generate_series(1, 20), 0")
    db.execute("CREATE TABLE copies (n int, k int) PARTITION BY RANGE (n)")
    db.execute("CREATE TABLE all_copies PARTITION OF copies DEFAULT")
    db.execute("SELECT shoal.distribute('copies', 'n')")
    db.execute("INSERT INTO copies SELECT generate_series(1, 100), 0")
    db.execute(f"CREATE MATERIALIZED VIEW balances AS {ALL}")
    db.execute("CREATE ROLE teller LOGIN PASSWORD 'till'")
    db.execute("GRANT ALL ON accounts, log, copies TO teller")
    db.execute("ALTER MATERIALIZED VIEW balances OWNER TO teller")
    return accounts


def teller(router):
    return wire.Client(router, user="teller", password="till")


@contextlib.contextmanager
def half_a_commit(cluster, keys):
    """A transfer that shard 1 has committed and shard 2 has only prepared. Gives what ends it."""
    mark = "SELECT shoal.add_mark(secret, 7, %s, 12345) FROM shoal.cluster"
    decider, other = cluster.shards[1].connect(), cluster.shards[2].connect()
    for shard, key, amount, peer in [(other, keys[2], 1, "{1}"), (decider, keys[1], -1, "{2}")]:
        shard.execute("BEGIN")
        shard.execute("UPDATE accounts SET balance = balance + %s WHERE id = %s", [amount, key])
        shard.execute(mark, [peer])
    decider.execute("COMMIT")
    try:
        yield other
    finally:
        other.execute("COMMIT")


def raised_barriers(cluster):
    return cluster.shards[3].value(
        "SELECT count(*) FROM pg_locks WHERE relation = 'shoal.barrier'::regclass"
        " AND mode = 'ShareLock'"
    )


def test_every_kind_of_statement_waits_for_the_rest_of_a_commit(cluster, bank):
    client = teller(cluster.router)
    with ThreadPoolExecutor() as pool:
        for name, read in (READS | WRITES).items():
            read(client)  # A plan is shared only once it is cached.
            wait_for(lambda: not raised_barriers(cluster), "the last barrier to fall")
            with half_a_commit(cluster, bank):
                balances = pool.submit(read, client)
                wait_for(lambda b=balances: b.done() or raised_barriers(cluster), "a barrier")
            assert sum(map(int, balances.result())) == TOTAL, name


def transfer_until(stop, router):
    client, count = teller(router), 0
    while not stop.is_set():
        low, high = sorted(random.sample(range(1, 101), 2))
        amount = random.randint(1, 9)
        client.ok(
            f"UPDATE accounts SET balance = balance + CASE id WHEN {low} THEN {amount}"
            f" ELSE -{amount} END WHERE id IN ({low}, {high})"
        )
        count += 1
    return count


def audit(router):
    client = teller(router)
    for name, read in [*READS.items()] * 5:
        assert sum(map(int, read(client))) == TOTAL, name


def test_a_bank_balances_through_two_routers(cluster, bank):
    routers, stop = [cluster.router, cluster.start_router()], threading.Event()
    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(transfer_until, stop, router) for router in routers * 2]
        try:
            list(pool.map(audit, routers))
        finally:
            stop.set()
    assert all(writer.result() for writer in writers)


def test_a_waiting_write_sees_no_commit_that_came_after_its_start(cluster, db, accounts):
    writer = wire.Client(cluster.router)
    db.execute("BEGIN")
    db.execute("UPDATE accounts SET note = 'old' WHERE id = %s", [accounts[0]])
    writer.send(wire.query("DELETE FROM accounts RETURNING id"))
    wait_for_event([cluster.home], "transactionid")
    db.execute("INSERT INTO accounts SELECT generate_series(101, 120), 0")
    db.execute("COMMIT")
    assert sorted(int(id) for (id,) in wire.rows(writer.read_until())) == list(range(1, 101))
    locks = "SELECT FROM pg_locks WHERE locktype = 'advisory'"
    wait_for(lambda: not any(shard.sql(locks) for shard in cluster.shards), "the tickets to end")


def test_a_function_reads_home_tables_in_the_snapshot_of_its_query(cluster, db, accounts):
    db.execute("CREATE TABLE till AS SELECT 0 AS cash")
    db.execute("CREATE FUNCTION cash() RETURNS int LANGUAGE sql STABLE AS 'TABLE till'")
    transfer = "UPDATE accounts SET balance = 99 WHERE id = {}; UPDATE till SET cash = 1"
    reader = wire.Client(cluster.router)
    with cluster.shards[3].connect(autocommit=False) as holder:
        holder.execute("LOCK accounts")
        reader.send(wire.query("SELECT sum(balance) + cash() FROM accounts"))
        wait_for_event([cluster.shards[3]], "relation")
        db.execute(transfer.format(accounts[0]))
    assert [int(total) for (total,) in wire.rows(reader.read_until())] == [TOTAL]


@pytest.mark.parametrize("others", [[1], [1, 2, 3]])
def test_a_job_at_home_shows_after_the_rows_that_came_with_it(cluster, db, accounts, others):
    db.execute("CREATE TABLE jobs (id int)")
    shards = [cluster.shards[shard].connect() for shard in [0, *others]]
    keys = ", ".join(str(accounts[shard]) for shard in others)

    def enqueue():
        for job in range(101, 141):
            db.execute(
                f"INSERT INTO jobs SELECT {job} FROM pg_sleep(0.002);"
                f"UPDATE accounts SET balance = {job} WHERE id IN ({keys})"
            )

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(enqueue)
        while not writer.done():
            (job,) = shards[0].execute("SELECT coalesce(max(id), 0) FROM jobs").fetchone()
            for shard in shards[:0:-1]:
                assert shard.execute("SELECT max(balance) FROM accounts").fetchone()[0] >= job
    writer.result()


def test_a_write_without_a_connection_to_spare_is_checked(cluster, db, accounts):
    db.execute(
        "CREATE ROLE lone LOGIN PASSWORD 'x' CONNECTION LIMIT 1; GRANT ALL ON accounts TO lone"
    )
    writer = wire.Client(cluster.start_router(threads=1), user="lone", password="x")
    update = "UPDATE accounts SET note = 'x' RETURNING id"
    assert len(writer.ok(update)) == 100
    with half_a_commit(cluster, accounts):
        torn = writer.exchange(wire.query("DELETE FROM accounts WHERE balance < 100"))
    assert wire.error(torn)["C"] == "40001"


def test_a_write_that_loses_its_turn_stays_whole(cluster, db, accounts):
    writer = wire.Client(cluster.router)
    with db.transaction():
        db.execute("UPDATE accounts SET note = 'old' WHERE id = %s", [accounts[0]])
        writer.send(wire.query("DELETE FROM accounts"))
        wait_for_event([cluster.home], "transactionid")
        cluster.shards[2].sql(
            "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity"
            " WHERE query ~ '^SELECT shoal.usher' AND state = 'idle'"
        )
    # The two locks of a ticket end a moment apart, and in between the write may pass.
    failure = (wire.error(writer.read_until()) or {}).get("C")
    left = len(writer.ok("DELETE FROM accounts RETURNING id"))
    assert (failure, left) in [("40001", 100), (None, 0)]


def test_a_read_waits_for_recovery_and_blocks_no_writer(cluster, db, accounts):
    with half_a_commit(cluster, accounts) as other:
        cluster.shards[1].sql("SELECT shoal.decide(secret, 'shoal:1:orphan') FROM shoal.cluster")
        other.execute("PREPARE TRANSACTION 'shoal:1:orphan'")
    reader = wire.Client(cluster.router)
    reader.send(wire.query("SELECT sum(balance) FROM accounts"))
    db.execute("UPDATE accounts SET note = 'x' WHERE id IN (%s, %s)", [accounts[0], accounts[3]])
    assert [int(total) for (total,) in wire.rows(reader.read_until())] == [TOTAL]


def test_a_waiting_read_times_out_and_spares_other_shards(cluster, db, accounts):
    db.execute("SET statement_timeout = '300ms'")
    with half_a_commit(cluster, accounts):
        with pytest.raises(errors.QueryCanceled):
            db.execute(ALL)
        db.execute("RESET statement_timeout")
        assert db.execute(f"{ALL} WHERE id IN (%s, %s)", accounts[:2]).rowcount == 2
    assert db.execute(ALL).rowcount == 100


def test_a_commit_waits_at_the_barrier_whatever_its_lock_timeout(cluster, accounts):
    writer = wire.Client(cluster.router)
    writer.ok("SET lock_timeout = '1ms'")
    with cluster.home.connect(autocommit=False) as holder:
        holder.execute("SELECT shoal.raise_barrier(secret) FROM shoal.cluster")
        writer.send(wire.query("UPDATE accounts SET balance = 0"))
        wait_for_event([cluster.home], "relation")
        assert cluster.router.value("SELECT sum(balance) FROM accounts") == TOTAL
    assert not wire.error(writer.read_until())


def test_the_tallies_of_closed_connections_are_folded(cluster, db, accounts):
    shard = cluster.shards[1]
    writers = "SELECT pid FROM shoal.tally WHERE writer <> 0"
    others = set(shard.sql(writers))
    cluster.start_router().sql("UPDATE accounts SET balance = 1")
    (own,) = set(shard.sql(writers)) - others
    cluster.stop_extra_routers()
    wait_for(lambda: own not in shard.sql("SELECT pid FROM pg_stat_activity"), "its backend to end")
    cluster.start_router()
    wait_for(lambda: own not in shard.sql(writers), "a new router to fold its rows")
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (100,)


def test_a_connection_has_one_row_for_sixteen_peers(cluster):
    mark = "SELECT shoal.add_mark(secret, 7, %s, %s) FROM shoal.cluster"
    with cluster.home.connect() as home, home.transaction(force_rollback=True):
        home.execute("DELETE FROM shoal.tally")
        home.execute(mark, ["{17, 3, 15, 1023, 16}", -5])
        home.execute(mark, ["{15, 31}", 6])
        tallies = dict(home.execute("SELECT * FROM shoal.peer_tally WHERE marks <> 0").fetchall())
        assert tallies == {3: -5, 15: -5 ^ 6, 16: -5, 17: -5, 31: 6, 1023: -5}
        assert home.execute("SELECT length(shoal.read_tallies())").fetchone() == (3 * 134,)


def test_emptying_the_tallies_mends_a_lost_commit(cluster, db, accounts):
    with half_a_commit(cluster, accounts) as other:
        other.execute("ROLLBACK")
    for shard in cluster.shards:
        shard.sql("DELETE FROM shoal.tally")
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (TOTAL - 1,)


@pytest.mark.parametrize("first", ["query", "parse"])
def test_repeatable_read_ignores_later_commits_on_every_shard(cluster, db, accounts, first):
    client = wire.Client(cluster.router)
    client.ok("BEGIN ISOLATION LEVEL REPEATABLE READ")
    sql = f"{ALL} WHERE id = {accounts[1]}"
    client.exchange(wire.query(sql) if first == "query" else wire.parse(sql, "s") + wire.SYNC)
    db.execute("UPDATE accounts SET balance = 0")
    assert sum(int(balance) for (balance,) in client.ok(ALL)) == TOTAL
    update = wire.query(f"UPDATE accounts SET balance = 1 WHERE id = {accounts[3]}")
    assert wire.error(client.exchange(update))["C"] == "40001"


@pytest.mark.parametrize(
    "second", [ALL, ALL + " WHERE id = {other}", "INSERT INTO rates VALUES (1)"]
)
def test_serializable_keeps_to_one_shard(db, accounts, second):
    db.execute("CREATE TABLE rates (id int PRIMARY KEY)")
    db.execute("SELECT shoal.replicate('rates')")
    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    db.execute("UPDATE accounts SET balance = 0 WHERE id = %s", [accounts[0]])
    with pytest.raises(errors.FeatureNotSupported, match="second shard"):
        db.execute(second.format(other=accounts[1]))


def test_serializable_counts_only_the_shards_whose_rows_it_uses(cluster, db, accounts):
    db.execute("CREATE TABLE rates AS SELECT 1 AS id; SELECT shoal.replicate('rates')")
    db.execute("CREATE UNIQUE INDEX ON accounts (note)")
    db.execute("UPDATE accounts SET note = id")
    rows = [f"{ALL} WHERE id = {accounts[2]}", f"{ALL} WHERE note = '{accounts[2]}' FOR UPDATE"]
    others = [
        "SELECT 1",
        "SELECT set_config('app.tenant', '1', true)",
        "SELECT pg_advisory_xact_lock(1)",
        "SELECT FROM pg_class WHERE oid = 1259",
        "TABLE rates",
    ]
    for other in others:
        for own in rows:
            db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
            assert [db.execute(sql).rowcount for sql in [other, own, other, own]] == [1] * 4
            with pytest.raises(errors.FeatureNotSupported, match="second shard"):
                db.execute(f"{ALL} WHERE note = '{accounts[1]}'")
            db.execute("ROLLBACK")
    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert db.execute(f"UPDATE accounts SET note = 'x' WHERE note = '{accounts[3]}'").rowcount == 1
    db.execute("COMMIT")
    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE rates")
    cluster.router.sql("UPDATE rates SET id = 2")
    assert db.execute(f"SELECT r.id FROM rates r, ({rows[0]}) a").fetchall() == [(1,)]


def test_serializable_may_check_uniqueness_on_other_shards(db, accounts):
    db.execute("CREATE UNIQUE INDEX ON accounts (note)")
    db.execute("SET default_transaction_isolation = serializable")
    rename = "UPDATE accounts SET note = %s WHERE id = %s"
    for note in "abcdefgh":
        db.execute(rename, [note, accounts[1]])
        with pytest.raises(errors.UniqueViolation):
            db.execute(rename, [note, accounts[2]])


def test_serializable_may_check_a_foreign_key_elsewhere_but_not_cascade(cluster, db, accounts):
    db.execute(
        "CREATE TABLE cards (id bigint PRIMARY KEY,"
        " account bigint REFERENCES accounts ON DELETE CASCADE)"
    )
    db.execute("SELECT shoal.distribute('cards', 'id')")
    db.execute("SET default_transaction_isolation = serializable")
    db.execute("INSERT INTO cards VALUES (%s, %s)", accounts[1:3])
    with pytest.raises(errors.FeatureNotSupported, match="second shard|SERIALIZABLE"):
        db.execute("DELETE FROM accounts WHERE id = %s", [accounts[2]])
    assert cluster.router.value("SELECT count(*) FROM cards") == 1
