"""`shoal advise`: its sizing, its verdicts, its outputs, and that a cluster agrees with it."""

import contextlib
import gzip
import json
import re
import threading
from html.parser import HTMLParser

import psycopg
import pytest

from harness import tpch
from harness.postgres import FAST_SETTINGS, PASSWORD, PROGRAMS, Server
from harness.process import REPOSITORY, SHOAL, run, wait_for

SHOP = (REPOSITORY / "examples/shop.sql").read_text()
ODD_TABLE = '"Odd S"."<b>it\'s\x1b"'
ODD = f"""
CREATE SCHEMA "Odd S";
CREATE DOMAIN account AS bigint;
CREATE TABLE {ODD_TABLE} ("k""é" account, tag text, body jsonb);
INSERT INTO {ODD_TABLE} SELECT hashint4(n) % 900, '<script>', '1' FROM generate_series(1, 5000) n;
"""
# What the shop's application sends, and where that goes once orders lie with their users.
ROUTES = {
    "SELECT * FROM orders\nWHERE user_id = 7": "one_shard",
    "SELECT * FROM users u JOIN orders o ON o.user_id = u.id WHERE u.id = 7": "one_shard",
    "SELECT name FROM items JOIN products ON id = product_id WHERE user_id = 7": "one_shard",
    "UPDATE orders SET is_paid = NOT is_paid WHERE user_id = 7": "one_shard",
    "SELECT * FROM users WHERE email = '7;é, \"x\"@example.com'": "lookup",
    "SELECT * FROM orders WHERE user_id IN (1, 2, 3, 4, 5, 6)": "few_shards",
    "SELECT count(*) FROM orders WHERE created_at > now() - interval '1 day'": "fan_out",
    "SELECT ctid FROM orders": "refused",
}
CALLS = {statement: 4 if route == "one_shard" else 1 for statement, route in ROUTES.items()}
STATEMENTS = [statement for statement, calls in CALLS.items() for _ in range(calls)]
SCRIPT = "".join(f"{statement};\n" for statement in STATEMENTS)


def call(*arguments, check=True):
    return run([SHOAL, "advise", *arguments], {"PGPASSWORD": PASSWORD}, check=check)


def advise(*arguments):
    return json.loads(call(*arguments, "--json").stdout)


def refusal(*arguments, status=1):
    done = call(*arguments, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    return done.stderr


def keys_of(report):
    return {key["column"]: key for key in report["keys"]}


def actions_of(report):
    return {table["table"]: table["key"] or table["action"] for table in report["tables"]}


def routes_of(report):
    return sorted((row["route"], row["calls"]) for row in report["workload"]["statements"])


def expected_routes(rounds):
    return sorted((route, rounds * CALLS[statement]) for statement, route in ROUTES.items())


def apply_advice(cluster, *options):
    """Advises on the home shard, and sends the SQL as a user would. Gives the report."""
    report = advise(cluster.home.url, *options)
    run([PROGRAMS / "psql", "-X", "-v", "ON_ERROR_STOP=1"], cluster.router.env, report["sql"])
    again = advise(cluster.home.url, *options)["sql"]
    assert not set(re.findall(r"distribute\(('.*?'),", report["sql"])) & set(
        re.findall("'.*?'", again)
    )
    return report


@pytest.fixture(scope="module")
def shop(workspace):
    """A plain server that has run STATEMENTS twice, and has recorded that in every format."""
    settings = {
        **FAST_SETTINGS,
        "shared_preload_libraries": "pg_stat_statements",
        "logging_collector": "on",
        "log_destination": "stderr,csvlog,jsonlog",
        "log_filename": "shop.log",
    }
    with contextlib.closing(Server(workspace, "shop", settings)) as server:
        server.sql(SHOP)
        server.buyers = server.value("SELECT count(DISTINCT user_id) FROM orders")
        server.sql("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()")
        with server.connect(options="-c log_min_duration_statement=0") as connection:
            for prepare in [False, True]:
                for statement in STATEMENTS:
                    connection.execute(statement, prepare=prepare)
            connection.execute("SELECT 'the end'")
        server.logs = server.folder / "data/log"
        wait_for(
            lambda: all(b"the end" in log.read_bytes() for log in server.logs.iterdir()), "logs"
        )
        yield server


@pytest.mark.parametrize(
    ("figures", "verdict", "needed", "in_a_year"),
    [
        ("--size 8TB --writes 30000 --shard-size 1TB --shard-writes 5000", "now", 8, None),
        ("--size 1.5TB --writes 30001", "now", 7, None),
        ("--size 500GB --growth 200GB", "soon", 1, 3),
        ("--size 50GB --writes 100 --growth 1GB", "not_yet", 1, 1),
    ],
)
def test_sizing_from_figures(figures, verdict, needed, in_a_year):
    sizing = advise(*figures.split())["sizing"]
    found = sizing["verdict"], sizing["shards_needed"], sizing["shards_in_a_year"]
    assert found == (verdict, needed, in_a_year)
    fixes = [fix["fix"] for fix in sizing["cheaper_fixes"]]
    assert fixes == ["Indexes", "A bigger machine", "Replicas", "Archiving"]


def test_chance_of_a_slow_shard():
    first = advise("--size", "1GB", "--shards", 100)["fan_out"]["chances"][0]
    assert first == {"shards": 100, "chance": pytest.approx(0.634, abs=0.001)}


def test_writes_and_growth_are_measured(plain):
    plain.sql("CREATE TABLE events AS SELECT n FROM generate_series(1, 1000) n")
    assert advise(plain.url)["sizing"]["writes_per_second"] is None
    done = threading.Event()

    def write():
        while not done.wait(0.02):
            plain.sql("INSERT INTO events SELECT generate_series(1, 100)")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        sizing = advise(plain.url, "--watch", 2, "--shard-writes", 1)["sizing"]
    finally:
        done.set()
        writer.join()
    assert sizing["growth_bytes_per_month"] > sizing["size_bytes"] > 0
    assert sizing["shards_needed"] == sizing["shards_for_writes"] > 1


def test_what_was_not_judged_is_said(plain, tmp_path):
    assert advise("--writes", 100)["sizing"]["summary"].startswith("Not for its writes")
    assert call(plain.url, "--sql").stdout.endswith("-- No table is worth distributing.\n")
    plain.sql("CREATE TABLE t AS SELECT n % 997 AS user_id, n FROM generate_series(1, 9999) n")
    assert "Skipped test: statements" in call(plain.url).stdout
    assert "-- The statements test was skipped" in call(plain.url, "--sql").stdout
    (tmp_path / "log").write_text("SELECT * FROM t WHERE n BETWEEN :low AND :high LIMIT :n;")
    assert routes_of(advise(plain.url, "--log", tmp_path / "log")) == [("fan_out", 1)]


def test_verdicts_on_orders(shop):
    report = advise(shop.url, "--table", "orders")
    keys = keys_of(report)
    assert report["keys"][0]["column"] == "user_id"
    assert {column: key["verdict"] for column, key in keys.items()} == {
        "user_id": "good",
        "id": "weak",
        "country": "weak",
        "is_paid": "bad",
        "created_at": "bad",
    }
    assert all(test["result"] == "good" for test in keys["user_id"]["tests"])
    assert keys["user_id"]["one_shard_share"] == 12 / 15
    assert keys["user_id"]["distinct_values"] == shop.buyers
    assert keys["country"]["busiest_shard_share"] > 0.6
    assert "'c0' alone has 60%" in " ".join(keys["country"]["reasons"])
    assert keys["is_paid"]["busiest_shard_share"] == 0.5
    assert "always get larger values" in keys["created_at"]["reasons"][0]


def test_a_large_table_is_sampled(plain):
    """Each tenant's rows share a few pages, so a sample sees all of them or none."""
    plain.sql("""
        CREATE TABLE visits WITH (fillfactor = 10) AS
        SELECT hashint4(n / 20) AS tenant_id, CASE WHEN n <= 96000 THEN 0 ELSE n END AS region
        FROM generate_series(1, 160000) n; ANALYZE visits""")
    report = advise(plain.url, "--table", "visits", "--shards", 8)
    keys = keys_of(report)
    assert report["sampled_rows"] < 0.8 * 160_000
    assert report["rows"] == pytest.approx(160_000, rel=0.05)
    assert (keys["tenant_id"]["verdict"], keys["region"]["verdict"]) == ("good", "weak")
    assert keys["tenant_id"]["distinct_values"] == pytest.approx(8000, rel=0.25)
    assert keys["region"]["busiest_shard_share"] == pytest.approx(0.65, abs=0.03)
    assert "statements test was skipped" in keys["tenant_id"]["reasons"][-1]


def test_rows_that_cannot_be_read_make_no_key_good(plain):
    plain.sql(f"""
        CREATE TABLE empty (user_id int);
        CREATE TABLE locked AS SELECT hashint4(n) AS user_id FROM generate_series(1, 2000) n;
        CREATE TABLE secret AS TABLE locked; CREATE TABLE fenced AS TABLE locked;
        ALTER TABLE fenced ENABLE ROW LEVEL SECURITY;
        CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT ON empty, locked, fenced TO reader""")
    url = plain.url.replace("postgres@", "reader@")
    assert advise(url, "--table", "locked")["keys"][0]["verdict"] == "good"
    holder = plain.connect(autocommit=False)
    holder.execute("LOCK locked")
    causes = {"empty": "empty", "locked": "locked", "secret": "may not", "fenced": "row security"}
    for table, cause in causes.items():
        [key] = advise(url, "--table", table)["keys"]
        assert key["verdict"] == "weak"
        assert cause in key["reasons"][0]


def test_a_standby_will_do(shop, workspace):
    with contextlib.closing(Server(workspace, "standby", FAST_SETTINGS, shop)) as standby:
        report = advise(standby.url, "--table", "orders")
    assert report["keys"][0]["column"] == "user_id"
    assert any("standby" in note for note in report["notes"])


@pytest.mark.parametrize("log", [None, "shop.log", "shop.csv", "shop.json"])
def test_sources_of_statements(shop, log):
    report = advise(shop.url, *(["--log", shop.logs / log] if log else []))
    assert routes_of(report) == expected_routes(rounds=2)
    assert "example.com" not in json.dumps(report)


def test_logs_as_people_save_them(shop, tmp_path):
    logs = [(shop.logs / name).read_text() for name in ("shop.log", "shop.csv", "shop.json")]
    # Without the server's start, so that the mark comes just before a statement.
    logs = [log[log.rindex("\n", 0, log.index("statement: ")) + 1 :] for log in logs]
    texts = ["\ufeff" + text.replace("\n", "\r\n") for text in [SCRIPT * 2, *logs]]
    texts += [logs[0].expandtabs().rstrip(), "db-1 | " + logs[0].replace("\n", "\ndb-1 | ")]
    for text in texts:
        (tmp_path / "log").write_bytes(text.encode())
        report = advise(shop.url, "--table", "orders", "--log", tmp_path / "log")
        assert keys_of(report)["user_id"]["one_shard_share"] == 12 / 15, text
        assert report["workload"]["calls"] == 30, text


def test_what_is_left_out_of_a_log_is_counted(shop, tmp_path):
    entries = [{"error_severity": "LOG", "message": f"statement: {s}"} for s in STATEMENTS]
    entries.append({"error_severity": "LOG", "message": "statement: SELECT * FORM orders"})
    (tmp_path / "log").write_text("".join(json.dumps(entry) + "\n" for entry in entries) + '{"cut')
    notes = " ".join(advise(shop.url, "--table", "orders", "--log", tmp_path / "log")["notes"])
    assert f"1 line not in the log's format, from line {len(entries) + 1}" in notes
    assert '1 call that Shoal could not parse (syntax error at or near "FORM")' in notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SCRIPT.encode("utf-16"), "UTF-16"),
        (gzip.compress(SCRIPT.encode(), mtime=0), "compressed"),
        (SCRIPT.replace("\n", "\r").encode(), "carriage return"),
        (SCRIPT.replace(";\n", "\n").encode(), "semicolon"),
        (b"SELECT * FROM elsewhere;", "uses a table of database postgres"),
        (b"2024-01-01 LOG:  Anweisung: SELECT 1", "in English"),
        (b"", "no statement"),
        (b"x" * (17 << 20), "16 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_log_of_no_use_is_refused(shop, tmp_path, content, cause):
    (tmp_path / "log").write_bytes(content)
    assert cause in refusal(shop.url, "--log", tmp_path / "log")


def test_mistakes(shop, tmp_path):
    assert "has no table order." in refusal(shop.url, "--table", "order")
    assert "No such file" in refusal(shop.url, "--log", tmp_path / "absent")
    assert "No such file" in refusal("--size", "1TB", "--html", tmp_path / "absent/report")
    assert "does not exist" in refusal(shop.url + "x")
    assert "--size" in refusal(status=2)
    for option, value in [("--size", "8XB"), ("--writes", "nan"), ("--shards", 1025)]:
        assert option in refusal("--growth", "1GB", option, value, status=2)


def test_what_if(shop):
    steps = advise(shop.url)["what_if"]["steps"]
    moved = {step["placement"]: step["keys_moved"] for step in steps if step["shards"] == 5}
    least = {"balanced": 0.2, "ring": 0.2, "rendezvous": 0.2, "modulo": 0.8}
    assert moved == pytest.approx(least, abs=0.02)
    assert all(1 <= step["busiest_shard_share"] * step["shards"] < 1.3 for step in steps)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_outputs_keep_names_and_values_as_text(plain, tmp_path):
    plain.sql(ODD)
    text = call(plain.url, "--table", ODD_TABLE, "--html", tmp_path / "report.html").stdout
    page = Page((tmp_path / "report.html").read_text())
    for shown in (text, page.text):
        assert "'<script>' alone has 100%" in " ".join(shown.split())
        assert '"Odd S"."<b>it\'s\\u001B"' in shown
        assert "\x1b" not in shown
    assert re.search(r'^k"é +good +1,\d{3} +2\d%$', text, re.MULTILINE)
    assert {"svg", "rect", "table"} <= page.tags
    assert not page.tags & {"script", "link", "img"}
    assert not page.attributes & {"src", "href"}


def test_the_cluster_does_as_the_advice_says(cluster, db, tmp_path):
    db.execute(SHOP)
    db.execute(ODD)
    (tmp_path / "log").write_text(SCRIPT)
    report = apply_advice(cluster, "--log", tmp_path / "log")
    assert actions_of(report) == {
        **{"users": "id", "orders": "user_id", "items": "user_id"},
        **{"countries": "replicate", "products": "replicate", "migrations": "leave"},
        ODD_TABLE: 'k"é',
    }
    assert {row["constraint"]: row["becomes"] for row in report["constraints"]} == {
        "users_email_key": "global_index",
        "items_pkey": "global_index",
        "orders_pkey": "global_id",
        "items_order_id_fkey": "tenant_local",
    }
    placed = dict(db.execute("SELECT distribution, count(*) FROM shoal.tables GROUP BY 1"))
    assert placed == {"sharded": 4, "reference": 2, "home": 1}
    assert db.execute("SELECT count(*) FROM items JOIN products ON id = product_id").fetchone() == (
        10_000,
    )

    [orders] = [table for table in report["tables"] if table["table"] == "orders"]
    shares = [shard_share(db, shard.name) for shard in cluster.shards]
    assert keys_of(orders)["user_id"]["shard_shares"] == pytest.approx(shares, abs=1e-5)

    assert routes_of(report) == expected_routes(rounds=1)
    for statement, route in ROUTES.items():
        assert real_route(db, statement) == route.replace("few_shards", "fan_out"), statement


def shard_share(db, name):
    users = db.execute("SELECT array_agg(user_id::text) FROM orders").fetchone()[0]
    query = "SELECT avg((shoal.shard_for('orders', k) = %s)::int)::float FROM unnest(%s::text[]) k"
    return db.execute(query, [name, users]).fetchone()[0]


def real_route(db, statement):
    try:
        [([plan],)] = db.execute(f"EXPLAIN (FORMAT JSON) {statement}")
    except psycopg.errors.FeatureNotSupported:
        return "refused"
    if "look-up" in plan["Route"]["Method"]:
        return "lookup"
    return "one_shard" if len(plan["Route"]["Shards"]) == 1 else "fan_out"


def test_rows_that_cross_tenants_keep_their_foreign_key(cluster, db):
    db.execute(SHOP)
    db.execute("UPDATE items SET user_id = 1 + user_id % 2000 WHERE order_id = 5000")
    report = apply_advice(cluster)
    fates = {row["constraint"]: row["becomes"] for row in report["constraints"]}
    assert fates["items_order_id_fkey"] == "across_shards"
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db.execute("DELETE FROM orders WHERE id = 5000")


def test_tpch_keeps_orders_with_their_lines(plain):
    data = tpch.dataset("colocated", 0.002)
    plain.sql(f"{data.create_tables}; {data.insert_rows}; {data.create_indexes}")
    report = advise(plain.url, "--log", tpch.FOLDER / "queries.sql")
    actions = actions_of(report)
    assert (actions["orders"], actions["lineitem"]) == ("o_orderkey", "l_orderkey")
    assert actions["nation"] == "replicate"
    assert (report["workload"]["calls"], report["workload"]["shares"]["refused"]) == (22, 0)
