"""Tables and materialized views that are filled from sharded tables: rights, guards and dumps."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness.postgres import PROGRAMS
from harness.process import run, wait_for

TOTAL = "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n, sum(balance) FROM accounts"


def total(db):
    return db.execute("TABLE total").fetchone()


@pytest.fixture
def clerk(cluster, db, accounts):
    db.execute("CREATE ROLE clerk LOGIN PASSWORD 'p'; GRANT CREATE ON SCHEMA public TO clerk")
    return cluster.router.connect(user="clerk", password="p")


@pytest.mark.parametrize("form", ["CREATE TABLE t AS {}", "CREATE TEMP TABLE t AS {}"])
@pytest.mark.parametrize("prepare", [False, True])
def test_parameters(cluster, plain, accounts, form, prepare):
    plain.sql("CREATE TABLE accounts AS SELECT generate_series(1::int8, 100) AS id, 100 AS balance")
    query = "SELECT id, balance * %s AS scaled, %s::varchar(4) AS tag FROM accounts WHERE id > %b"
    answers = []
    for connection in plain.connect(), cluster.router.connect():
        tag = connection.execute(form.format(query), [1.5, "it's", 90], prepare=prepare)
        rows = connection.execute("SELECT * FROM t ORDER BY id")
        answers.append((tag.statusmessage, repr(rows.description), rows.fetchall()))
    assert answers[0] == answers[1]
    assert answers[0][0] == "SELECT 10"


def test_other_shards_get_empty_shells(cluster, db, accounts):
    db.execute("CREATE TABLE copied AS TABLE accounts")
    db.execute(TOTAL)
    for shard in cluster.shards[1:]:
        assert shard.sql("SELECT pg_relation_size('copied')") == [(0,)]
        assert shard.sql("SELECT ispopulated FROM pg_matviews") == [(False,)]


def test_only_a_router_can_refresh(cluster, db, accounts):
    db.execute(TOTAL + "; CREATE UNIQUE INDEX ON total (n)")
    for refresh in "total", "CONCURRENTLY total":
        with pytest.raises(errors.FeatureNotSupported, match="only a router"):
            cluster.home.sql(f"REFRESH MATERIALIZED VIEW {refresh}")
    assert total(db) == (100, 10000)


def test_an_owner_cannot_supply_rows(db, clerk):
    db.execute("GRANT SELECT ON accounts TO clerk")
    clerk.execute(TOTAL)
    for attempt in (
        "SELECT shoal.offer_cursor('guess', 'mine')",
        "INSERT INTO shoal.offered_cursor (name) VALUES ('mine')",
        "SELECT shoal.begin_refresh('guess', 'total'::regclass)",
    ):
        with pytest.raises(errors.InsufficientPrivilege):
            clerk.execute(attempt)
    with clerk.transaction():
        clerk.execute("REFRESH MATERIALIZED VIEW total")
        assert clerk.execute("SELECT shoal.take_offered_cursor()").fetchone() == (None,)


def test_only_an_owner_can_refresh(db, clerk):
    db.execute(TOTAL + "; GRANT ALL ON total, accounts TO clerk")
    with pytest.raises(errors.InsufficientPrivilege, match="total"):
        clerk.execute("REFRESH MATERIALIZED VIEW total")


def test_a_refresh_reads_as_the_owner(db, clerk):
    db.execute(TOTAL + "; ALTER MATERIALIZED VIEW total OWNER TO clerk")
    for session in db, clerk:
        with pytest.raises(errors.InsufficientPrivilege, match="table accounts"):
            session.execute("REFRESH MATERIALIZED VIEW total")
    db.execute("GRANT SELECT ON accounts TO clerk; ALTER TABLE accounts ENABLE ROW LEVEL SECURITY")
    for session, limit in (db, 10), (clerk, 20):
        db.execute("DROP POLICY IF EXISTS few ON accounts")
        db.execute(f"CREATE POLICY few ON accounts USING (id <= {limit})")
        session.execute("REFRESH MATERIALIZED VIEW total")
        assert total(db) == (limit, 100 * limit)
    with db.transaction():
        db.execute("REFRESH MATERIALIZED VIEW total")
        seen = db.execute("SELECT current_user, count(*) FROM accounts GROUP BY 1").fetchall()
        assert seen == [("postgres", 100)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT own(id) FROM accounts",
        "TABLE own_view",
        "SELECT id::own_type FROM accounts",
        "SELECT set_config('application_name', 'x', true) FROM accounts",
    ],
)
def test_the_owners_code_does_not_run_in_a_stronger_session(db, clerk, query):
    db.execute("GRANT SELECT ON accounts TO clerk")
    clerk.execute(
        "CREATE FUNCTION own(bigint) RETURNS bigint LANGUAGE sql RETURN $1;"
        "CREATE VIEW own_view AS TABLE accounts; CREATE DOMAIN own_type AS bigint"
    )
    clerk.execute(f"CREATE MATERIALIZED VIEW m AS {query} WITH NO DATA")
    with pytest.raises(errors.FeatureNotSupported, match="for its owner"):
        db.execute("REFRESH MATERIALIZED VIEW m")
    if "set_config" not in query:
        clerk.execute("REFRESH MATERIALIZED VIEW m")
        assert clerk.execute("SELECT count(*) FROM m").fetchone() == (100,)


def test_a_weaker_role_cannot_overload_what_a_view_calls(db, clerk):
    db.execute(
        "GRANT SELECT ON accounts TO clerk; CREATE SCHEMA lib; GRANT USAGE ON SCHEMA lib TO clerk;"
        "CREATE FUNCTION lib.who(anyelement) RETURNS text LANGUAGE sql AS $$SELECT 'admin'$$;"
        "CREATE OPERATOR lib.! (FUNCTION = lib.who, RIGHTARG = anyelement);"
        "CREATE VIEW nested AS SELECT lib.who(id) FROM accounts; GRANT SELECT ON nested TO clerk;"
        "CREATE ROLE chief SUPERUSER; CREATE MATERIALIZED VIEW chiefs AS TABLE nested;"
        "ALTER MATERIALIZED VIEW chiefs OWNER TO chief"
    )
    clerk.execute(
        "CREATE MATERIALIZED VIEW called AS SELECT lib.who(id) FROM accounts;"
        "CREATE MATERIALIZED VIEW operated AS SELECT OPERATOR(lib.!) id FROM accounts;"
        "CREATE MATERIALIZED VIEW indirect AS TABLE nested; CREATE DOMAIN own_type AS bigint;"
        + TOTAL
    )
    views = "called", "operated", "indirect", "chiefs"
    for opening in (
        "GRANT CREATE ON SCHEMA lib TO clerk",
        "GRANT CREATE ON SCHEMA lib TO PUBLIC",
        "CREATE FUNCTION lib.who(int8) RETURNS text RETURN 'clerk';"
        "ALTER FUNCTION lib.who(int8) OWNER TO clerk",
        "CREATE DOMAIN lib.who AS int8; ALTER DOMAIN lib.who OWNER TO clerk",
        "CREATE FUNCTION lib.who(own_type) RETURNS text RETURN 'clerk'",
    ):
        with db.transaction(force_rollback=True):
            db.execute(opening)
            db.execute("REFRESH MATERIALIZED VIEW total")
            for view in views:
                with pytest.raises(errors.FeatureNotSupported, match="overload"), db.transaction():
                    db.execute(f"REFRESH MATERIALIZED VIEW {view}")
    for view in views:
        db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        assert db.execute(f"SELECT DISTINCT * FROM {view}").fetchall() == [("admin",)]


def test_another_caller_finds_the_types_and_collations_of_columns(db, clerk):
    db.execute(
        "GRANT SELECT ON accounts TO clerk; CREATE TYPE mood AS ENUM ('glad');"
        'CREATE COLLATION bytewise FROM "C"'
    )
    clerk.execute(
        "CREATE MATERIALIZED VIEW m AS SELECT id, 'glad'::mood, id::text COLLATE bytewise AS label "
        "FROM accounts WITH NO DATA"
    )
    db.execute("REFRESH MATERIALIZED VIEW m")
    assert db.execute("SELECT * FROM m WHERE id = 7").fetchall() == [(7, "glad", "7")]


@pytest.mark.parametrize(
    "view",
    ["TABLE t; CREATE INDEX ON m (own(k))", "SELECT k, '{1}'::own_type[] FROM t"],
)
def test_distribute_does_not_run_an_owners_code(db, clerk, view):
    clerk.execute(
        "CREATE TABLE t (k int); CREATE FUNCTION own(int) RETURNS int IMMUTABLE RETURN $1;"
        "CREATE DOMAIN own_type AS int CHECK (own(VALUE) > 0);"
        f"CREATE MATERIALIZED VIEW m AS {view}"
    )
    with pytest.raises(errors.FeatureNotSupported, match="materialized view public.m reads"):
        db.execute("SELECT shoal.distribute('t', 'k')")


def test_refreshes_take_turns_before_they_read(cluster, db, accounts):
    db.execute(TOTAL + "; CREATE UNIQUE INDEX ON total (n)")
    refresh = "REFRESH MATERIALIZED VIEW CONCURRENTLY total"
    second = cluster.router.connect()
    with ThreadPoolExecutor(1) as pool:
        with db.transaction():
            db.execute(refresh)
            waiting = pool.submit(second.execute, refresh)
            wait_for(lambda: cluster.home.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "a wait")
            cluster.router.sql("UPDATE accounts SET balance = 1")
            assert cluster.router.sql("TABLE total") == [(100, 10000)]
        waiting.result()
    assert total(db) == (100, 100)


def test_a_dump_restores_through_a_router(cluster, db, accounts):
    db.execute(TOTAL)
    dump = run([PROGRAMS / "pg_dump", "--table=public.total"], cluster.router.env).stdout
    assert "FROM public.accounts" in dump
    db.execute("DROP MATERIALIZED VIEW total")
    run([PROGRAMS / "psql", "-X", "-v", "ON_ERROR_STOP=1"], cluster.router.env, stdin=dump)
    assert total(db) == (100, 10000)


def test_views_survive_distribution_and_new_shards(new_cluster):
    cluster = new_cluster(1)
    db = cluster.router.connect()
    db.execute("CREATE TABLE accounts (id int, balance int); CREATE ROLE clerk")
    db.execute(TOTAL + "; ALTER MATERIALIZED VIEW total OWNER TO clerk")
    db.execute("GRANT SELECT ON accounts TO clerk; SELECT shoal.distribute('accounts', 'id')")
    db.execute("CREATE MATERIALIZED VIEW later AS SELECT max(id) FROM accounts")
    cluster.add_shard(cluster.start_server())
    db.execute("INSERT INTO accounts SELECT generate_series(1, 20), 5")
    assert cluster.shards[1].sql("SELECT id FROM accounts")
    assert total(db) == (0, None)
    db.execute("REFRESH MATERIALIZED VIEW total; REFRESH MATERIALIZED VIEW later")
    assert db.execute("SELECT * FROM total, later").fetchone() == (20, 100, 20)
    assert db.execute("SELECT matviewowner FROM pg_matviews ORDER BY 1").fetchall() == [
        ("clerk",),
        ("postgres",),
    ]
