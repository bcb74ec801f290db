"""EXPLAIN shows the route above the shards' own plans."""

import json
import re

import psycopg
import pytest

from harness import wire

ALL = ["s0", "s1", "s2", "s3"]
# Each query's tier, method and rows.
QUERIES = {
    "SELECT * FROM accounts WHERE id = %(n)s": (1, "one shard", 1),
    "SELECT * FROM accounts WHERE balance > %(n)s": (2, "concatenated", 100),
    "SELECT count(*) FROM accounts WHERE balance > %(n)s": (2, "added", 1),
    "SELECT * FROM accounts ORDER BY id LIMIT %(n)s": (2, "merged", 7),
    "SELECT balance, avg(id) FROM accounts WHERE id > %(n)s GROUP BY 1": (3, "partial", 1),
    "SELECT * FROM accounts a JOIN accounts b ON a.balance = b.id WHERE a.id <= %(n)s": (
        4,
        "gathered",
        7,
    ),
}


def text(db, sql, parameters=None):
    return "\n".join(line for (line,) in db.execute(sql, parameters))


def document(db, sql, options="", parameters=None):
    [([whole],)] = db.execute(f"EXPLAIN (FORMAT JSON {options}) {sql}", parameters)
    return whole


def rows_by_shard(step):
    return {visit["Shard"]: visit["Actual Rows"] for visit in step["Shards"]}


def counts(cluster):
    return {shard.name: shard.value("SELECT count(*) FROM accounts") for shard in cluster.shards}


def test_each_tier(cluster, db, accounts):
    db.execute("ANALYZE accounts")
    for sql, (tier, method, rows) in QUERIES.items():
        shards = [cluster.shard_for("accounts", 7).name] if tier == 1 else ALL
        for query, parameters in (sql % {"n": 7}, None), (sql, {"n": 7}):
            for command in "EXPLAIN", "EXPLAIN ANALYZE VERBOSE":
                shown = text(db, f"{command} {query}", parameters)
                assert re.match(rf"Tier {tier}: .*{method}", shown), shown
                assert f"Shards: {', '.join(shards)}\n" in shown
                assert re.search(r"Scan.* on (public\.)?accounts", shown)
                assert ("Reason: " in shown) == (tier > 2 or method == "merged")
                assert ("->  Finish" in shown) == (tier > 2)
                timed = re.findall(r"Shard (s\d) .*\(actual time=[\d.]+ rows=\d+\)", shown)
                assert sorted(set(timed)) == (shards if "ANALYZE" in command else [])
                assert shown.count("\nExecution Time") <= 1
            planned = document(db, query, "", parameters)
            assert (planned["Route"]["Tier"], planned["Route"]["Shards"]) == (tier, shards)
            assert planned["Plan"]["Plan Rows"] == rows or tier > 2
            assert planned["Plan"]["Plan Rows"] >= 1
            run = document(db, query, ", ANALYZE, BUFFERS", parameters)
            assert run["Plan"]["Actual Rows"] == rows
            assert run["Execution Time"] >= 0


def test_each_shards_rows(cluster, db, accounts):
    for sql in [
        "SELECT * FROM accounts",
        "SELECT * FROM accounts ORDER BY id",
        "SELECT rank() OVER (ORDER BY id) FROM accounts",
        "UPDATE accounts SET note = 'x'",
    ]:
        assert rows_by_shard(document(db, sql, ", ANALYZE")["Route"]["Steps"][0]) == counts(cluster)
        shown = re.findall(r"Shard (s\d) .* rows=(\d+)\)\n", text(db, f"EXPLAIN ANALYZE {sql}"))
        assert {shard: int(rows) for shard, rows in shown[:4]} == counts(cluster)


def test_analyze_runs_once_and_explain_never(cluster, db, accounts):
    db.execute("CREATE TABLE log (id serial, n int); SELECT shoal.distribute('log', 'id')")
    totals = "SELECT count(*), sum(balance), (SELECT max(id) FROM log) FROM accounts"
    for sql, after in [
        ("UPDATE accounts SET balance = balance + 1 RETURNING id", (100, 10100, None)),
        ("DELETE FROM accounts WHERE id = 1", (99, 9999, None)),
        ("INSERT INTO accounts VALUES (1, 1)", (100, 10000, None)),
        (
            "INSERT INTO accounts VALUES (101, 1), (102, 1), (103, 1), (104, 1) RETURNING *",
            (104, 10004, None),
        ),
        ("INSERT INTO log (n) VALUES (1), (2), (3)", (104, 10004, 3)),
    ]:
        before = db.execute(totals).fetchone()
        assert "Insert on" in text(db, f"EXPLAIN {sql}") or not sql.startswith("INSERT")
        with db.transaction(force_rollback=True):
            document(db, sql)
        assert db.execute(totals).fetchone() == before
        assert text(db, f"EXPLAIN ANALYZE {sql}").startswith("Tier")
        assert db.execute(totals).fetchone() == after


def test_writes_and_locks_across_shards(cluster, db, accounts):
    db.execute("CREATE TABLE log (id bigint, n int); SELECT shoal.distribute('log', 'id')")
    totals = "SELECT count(*), sum(n) FROM log"
    for sql, rows, after in [
        ("INSERT INTO log SELECT id + 1, 1 FROM accounts", 100, (100, 100)),
        ("UPDATE log SET n = n + 1 FROM accounts a WHERE a.id + 50 = log.id", 51, (100, 151)),
        ("WITH d AS (DELETE FROM log WHERE n = 2 RETURNING id) SELECT max(id) FROM d", 1, (49, 49)),
        ("SELECT * FROM accounts ORDER BY id LIMIT 3 FOR UPDATE", 3, (49, 49)),
    ]:
        before = db.execute(totals).fetchone()
        assert document(db, sql)["Plan"]["Plan Rows"] >= 1
        assert db.execute(totals).fetchone() == before
        run = document(db, sql, ", ANALYZE")
        assert (run["Plan"]["Actual Rows"], sorted(run["Route"]["Shards"])) == (rows, ALL)
        assert db.execute(totals).fetchone() == after


@pytest.mark.parametrize("repeats", [1, 40_000], ids=["few bytes", "too many to print"])
def test_gathered_values_are_not_shown(db, accounts, repeats):
    db.execute("UPDATE accounts SET note = id || repeat('it''s }''private', %s)", [repeats])
    sql = "SELECT DISTINCT note FROM accounts"
    run = document(db, sql, ", ANALYZE, VERBOSE")
    assert rows_by_shard(run["Route"]["Steps"][-1]) == {"s0": 100}
    for shown in json.dumps(run), text(db, f"EXPLAIN ANALYZE {sql}"):
        assert "unnest('{...}'::text[])" in shown
        assert "private" not in shown


def test_a_failed_write_is_undone_everywhere(db, accounts):
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute(f"EXPLAIN ANALYZE UPDATE accounts SET balance = 1 / (id - {accounts[3]})")
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (10000,)


def test_a_read_is_run_once(db, accounts):
    db.execute(
        "CREATE FUNCTION noisy(n bigint) RETURNS bigint STABLE LANGUAGE plpgsql"
        " AS $$BEGIN RAISE NOTICE 'called'; RETURN n; END$$"
    )
    notices = []
    db.add_notice_handler(notices.append)
    for sql in (
        "noisy(id) FROM accounts",
        "noisy(id) FROM accounts ORDER BY id",
        "noisy(max(noisy(id))) FROM accounts",
    ):
        notices.clear()
        db.execute(f"SELECT {sql}")
        calls = len(notices)
        db.execute(f"EXPLAIN SELECT {sql}")
        db.execute(f"EXPLAIN ANALYZE SELECT {sql}")
        assert len(notices) == 2 * calls >= 200


def test_options(db, accounts):
    query = "SELECT avg(id) FROM accounts"
    assert not re.search("cost=|rows=", text(db, f"EXPLAIN (COSTS 0) {query}"))
    quiet = text(db, f"EXPLAIN (ANALYZE, TIMING off, SUMMARY false, WAL) {query}")
    assert "(actual rows=1)" in quiet
    assert not re.search("[Tt]ime", quiet)
    assert "Output:" in text(db, f"EXPLAIN VERBOSE ({query})")
    assert text(db, f"EXPLAIN ({query})") == text(db, f"EXPLAIN DECLARE c CURSOR FOR ({query})")
    with pytest.raises(psycopg.errors.SyntaxError, match="unrecognized EXPLAIN option"):
        db.execute("EXPLAIN (ANALYZE, COLOUR) DELETE FROM accounts")
    for name, start in ("XML", "<explain"), ("YAML", "- Plan"):
        assert text(db, f"EXPLAIN (FORMAT {name}) {query} WHERE id = 1").startswith(start)
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            db.execute(f"EXPLAIN (ANALYZE, FORMAT {name}) DELETE FROM accounts")
    assert db.execute("SELECT count(*) FROM accounts").fetchone() == (100,)


def test_other_tables_and_errors_are_as_on_one_server(twins):
    twins.ok("CREATE TABLE home (id int PRIMARY KEY); CREATE TABLE spread (id int)")
    twins.distribute("spread", "id")
    twins.ok("PREPARE at_home (int) AS SELECT * FROM home WHERE id = $1")
    for sql in [
        "EXPLAIN SELECT * FROM home WHERE id = 1",
        "EXPLAIN (FORMAT JSON) DELETE FROM home",
        "EXPLAIN EXECUTE at_home (1)",
        "EXPLAIN EXECUTE missing",
        "EXPLAIN ANALYZE SELECT missing FROM spread ORDER BY 1",
    ]:
        twins.same(wire.query(sql))


def test_execute(cluster, db, accounts):
    db.execute("PREPARE pay (bigint[]) AS UPDATE accounts SET balance = 0 WHERE id = ANY ($1)")
    assert document(db, f"EXECUTE pay (ARRAY{accounts[1:2]})")["Route"]["Shards"] == ["s1"]
    run = document(db, f"EXECUTE pay (ARRAY{accounts[2:]})", ", ANALYZE")
    assert rows_by_shard(run["Route"]["Steps"][0]) == {"s2": 1, "s3": 1}
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (9800,)


def test_portals_and_encodings(cluster, accounts):
    client = wire.Client(cluster.router, client_encoding="LATIN1")
    query = b"SELECT avg(id) FROM accounts WHERE note = 'caf\xe9'"
    [(value,)] = client.ok(b"EXPLAIN (FORMAT JSON) " + query)
    assert "café" in json.loads(value.decode("latin1"))[0]["Plan"]["Plans"][0]["Plans"][0]["Filter"]
    replies = client.exchange(
        wire.parse(b"EXPLAIN " + query, "named"),
        wire.bind(statement="named", results=[1]),
        wire.describe("P"),
        wire.execute(limit=2),
        wire.execute(),
        wire.SYNC,
    )
    assert wire.kinds(replies).startswith("12TDDsD")
    assert wire.rows(replies) == client.ok(b"EXPLAIN " + query)
