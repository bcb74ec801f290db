"""Sizes and counts of whole tables."""

import psycopg
import pytest

from harness import wire
from harness.postgres import PROGRAMS
from harness.process import run


@pytest.fixture
def filled(db):
    db.execute(
        'CREATE TABLE "Notés" (id bigint PRIMARY KEY, body text);'
        "CREATE TABLE events (id bigint, day int) PARTITION BY RANGE (day);"
        "CREATE TABLE early PARTITION OF events DEFAULT; CREATE INDEX ON events (day);"
        "CREATE TABLE colors (id int PRIMARY KEY); CREATE TABLE at_home (id int);"
        """SELECT shoal.distribute('"Notés"', 'id'), shoal.distribute('events', 'id');"""
        "SELECT shoal.replicate('colors')"
    )
    db.execute('ALTER TABLE "Notés" ALTER body SET STORAGE EXTERNAL')
    db.execute("""INSERT INTO "Notés" SELECT g, repeat('x', 3000) FROM generate_series(1, 200) g""")
    for table in "events", "colors", "at_home":
        db.execute(f"INSERT INTO {table} SELECT generate_series(1, 2000)")
    db.execute("VACUUM ANALYZE")


def summed(cluster, sql):
    return sum(shard.value(sql) for shard in cluster.shards)


def test_size_functions_add_up_the_shards(cluster, db, filled):
    for sql in [
        """SELECT pg_relation_size('"Notés"')""",
        """SELECT pg_relation_size('"Notés"', 'fsm')""",
        """SELECT pg_catalog.pg_table_size('public."Notés"'::regclass)""",
        """SELECT pg_indexes_size('"Notés"') + pg_total_relation_size('early')""",
        """SELECT * FROM pg_relation_size('"Notés_pkey"')""",
        "SELECT pg_total_relation_size(reltoastrelid) FROM pg_class WHERE relname = 'Notés'",
        "SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree('events_day_idx')",
        "SELECT reltuples FROM pg_class WHERE oid = 'early'::regclass",
        "SELECT c.relpages FROM pg_catalog.pg_class c WHERE relname = 'early_day_idx'",
    ]:
        assert db.execute(sql).fetchone() == (summed(cluster, sql),), sql
        assert db.execute(sql, prepare=True).fetchone() == (summed(cluster, sql),), sql
    size = "pg_relation_size('early')"
    stored = db.execute(f'INSERT INTO "Notés" VALUES (0, {size}) RETURNING body::bigint')
    assert stored.fetchone() == (summed(cluster, f"SELECT {size}"),)
    for table in "colors", "at_home":
        sql = f"SELECT pg_table_size('{table}'), pg_table_size(NULL), pg_table_size(0)"
        assert db.execute(sql).fetchall() == cluster.home.sql(sql)

    whole = summed(cluster, "SELECT pg_table_size('early')")
    oid = db.execute("SELECT 'early'::regclass::oid").fetchone()[0]
    for argument in "early", str(oid), oid:
        cursor = db.execute("SELECT pg_table_size(%s)", [argument])
        assert (cursor.description[0].name, cursor.fetchone()) == ("pg_table_size", (whole,))
    mixed = "SELECT count(*), pg_table_size('early'), now() = now() FROM events"
    assert db.execute(mixed).fetchone() == (2000, whole, True)

    sql = "SELECT pg_database_size(current_database())"
    assert db.execute(sql).fetchone()[0] == pytest.approx(summed(cluster, sql), rel=0.02)
    sql = "SELECT pg_database_size('template1')"
    assert db.execute(sql).fetchall() == cluster.home.sql(sql)


def test_psql_and_statistics_show_whole_tables(cluster, db, filled):
    db.execute("CREATE ROLE clerk LOGIN PASSWORD 'secret'")
    environment = cluster.router.env | {"PGUSER": "clerk", "PGPASSWORD": "secret"}
    for command, size in [
        (r"\dt+ early", "pg_table_size('early')"),
        (r"\d+", """pg_table_size('"Notés"')"""),
        (r"\di+", "pg_table_size('early_day_idx')"),
    ]:
        pretty = cluster.home.value(
            "SELECT pg_size_pretty(%s::int8)", [summed(cluster, f"SELECT {size}")]
        )
        assert f"|{pretty}|" in run([PROGRAMS / "psql", "-XAtc", command], environment).stdout
    listed = run([PROGRAMS / "psql", "-XAtc", r"\l+ postgres"], environment).stdout
    megabytes = summed(cluster, "SELECT pg_database_size('postgres')") / 2**20
    assert int(listed.split(" MB")[0].split("|")[-1]) == pytest.approx(megabytes, abs=2)

    sql = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'early'"
    least = summed(cluster, sql)
    assert least <= db.execute(sql).fetchone()[0] <= summed(cluster, sql)
    sql = "SELECT n_live_tup FROM pg_stat_user_tables WHERE relname = 'early'"
    assert db.execute(sql).fetchone()[0] >= 2000


def test_errors_point_at_the_clients_text(cluster, plain, filled):
    for sql in "SELECT pg_table_size('missing')", "SELECT pg_table_size(oid), nope FROM pg_trigger":
        ours, theirs = (wire.Client(e).exchange(wire.query(sql)) for e in (cluster.router, plain))
        assert wire.error(ours) == wire.error(theirs)
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        cluster.router.sql("SELECT pg_relation_size('early', 'spoon')")


def test_a_size_that_would_be_one_shards_is_refused(db, filled):
    db.execute("CREATE VIEW sizes AS SELECT relname, pg_table_size(oid) AS bytes FROM pg_class")
    db.execute("CREATE FUNCTION most() RETURNS int8 LANGUAGE sql AS 'SELECT max(bytes) FROM sizes'")
    for sql in "TABLE sizes", "SELECT most()", "DO 'BEGIN PERFORM pg_table_size(1); END'":
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot measure whole tables"):
            db.execute(sql)
    assert db.execute("SELECT count(*) AS sizes FROM at_home").fetchone() == (2000,)


def test_a_named_table_is_measured_while_another_is_locked(cluster, db, filled):
    cluster.router.connect().execute("BEGIN; LOCK events")
    assert db.execute("""SELECT pg_table_size('"Notés"') > 0""").fetchone() == (True,)
