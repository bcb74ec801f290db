"""The shard-side SQL: administration, guards, reference copies and recovery."""

import psycopg
import pytest
from psycopg import errors

from harness.process import wait_for

Unsupported = errors.FeatureNotSupported


def contents(server, table):
    return server.sql(f"SELECT t::text FROM {table} t ORDER BY 1")


def assert_identical(cluster, table, count):
    expected = contents(cluster.home, table)
    assert len(expected) == count
    for shard in cluster.shards[1:]:
        assert contents(shard, table) == expected


def replicated(db, table, columns):
    db.execute(f"CREATE TABLE {table} ({columns})")
    db.execute(f"SELECT shoal.replicate('{table}')")


def distributed(db, table, columns, clauses=""):
    db.execute(f"CREATE TABLE {table} ({columns}) {clauses}")
    db.execute(f"SELECT shoal.distribute('{table}', 'k')")


def refused(run, statement, match=None):
    with pytest.raises(Unsupported, match=match) as caught:
        run(statement)
    assert caught.value.diag.message_hint


def test_slots_are_the_documented_ones(cluster):
    keys = ["0", "1", "-1", "42", "'a'", "'é日'", f"'{'0' * 32}'::uuid", "NULL::int"]
    slots = cluster.shards[1].sql("SELECT " + ", ".join(f"shoal.slot({key})" for key in keys))
    assert slots == [(3690, 13123, 14706, 7114, 3190, 13295, 10291, 0)]


@pytest.mark.parametrize(
    ("key_type", "keys"),
    [
        ("smallint", [str(n) for n in range(-8, 8)] + [" 007", None]),
        ("code", [f"{n}     " for n in range(16)]),
        ("uuid", [f"{{{n:032X}}}" for n in range(16)]),
    ],
)
def test_only_the_shard_named_by_shard_for_takes_a_row(cluster, db, key_type, keys):
    db.execute("CREATE DOMAIN code AS varchar(3)")
    distributed(db, "t", f"k {key_type}")
    for shard in cluster.shards:
        direct = shard.connect(options="-c session_replication_role=replica")
        for key in keys:
            if direct.execute("SELECT shoal.shard_for('t', %s)", [key]).fetchone() == (shard.name,):
                direct.execute("INSERT INTO t VALUES (%s)", [key])
            else:
                with pytest.raises(Unsupported, match="does not belong"):
                    direct.execute("INSERT INTO t VALUES (%s)", [key])
    assert sum(len(contents(shard, "t")) for shard in cluster.shards) == len(keys)


def test_the_row_guard_survives_renames_and_disabling(cluster, db):
    distributed(db, "t", "k int")
    db.execute("ALTER TABLE t RENAME k TO id")
    db.execute("ALTER TABLE t RENAME TO u")
    db.execute("ALTER TABLE u DISABLE TRIGGER ALL")
    db.execute("SELECT shoal.distribute('u', 'id')")
    keys, shard = cluster.keys("u"), cluster.shards[1]
    shard.sql(f"INSERT INTO u VALUES ({keys[1]})")
    refused(shard.sql, f"UPDATE u SET id = {keys[2]}")
    assert shard.sql("SELECT name, key::text[] FROM shoal.tables") == [("u", ["id"])]


def test_any_change_restores_guards_that_were_removed_directly(cluster, db):
    distributed(db, "t", "k int")
    db.execute("CREATE TABLE at_home (id serial)")
    shard, stranger = cluster.shards[1], cluster.keys("t")[2]
    [(read_guard,)] = shard.sql("SELECT stxname FROM pg_statistic_ext")
    for removal, guarded in [
        ('DROP TRIGGER "A_shoal_owned" ON t', f"INSERT INTO t VALUES ({stranger})"),
        ("ALTER TABLE t DISABLE TRIGGER ALL", f"INSERT INTO t VALUES ({stranger})"),
        (f"DROP STATISTICS shoal.{read_guard}", "TABLE at_home"),
    ]:
        shard.sql(removal)
        db.execute("COMMENT ON TABLE t IS 'changed'")
        refused(shard.sql, guarded)


def test_partitions_are_sharded_whenever_they_come_and_after_they_go(cluster, db):
    distributed(db, "t", "k int, day int", "PARTITION BY LIST (day)")
    db.execute("CREATE TABLE monday PARTITION OF t FOR VALUES IN (1)")
    db.execute("CREATE TABLE tuesday (day int, k int)")
    db.execute("ALTER TABLE t ATTACH PARTITION tuesday FOR VALUES IN (2)")
    db.execute("ALTER TABLE t DETACH PARTITION monday")
    keys, shard = cluster.keys("t"), cluster.shards[1]
    shard.sql(f"INSERT INTO t VALUES ({keys[1]}, 2)")
    refused(shard.sql, f"INSERT INTO t VALUES ({keys[2]}, 2)", "does not belong")
    refused(shard.sql, f"INSERT INTO monday VALUES ({keys[2]}, 1)", "does not belong")

    db.execute("CREATE TABLE wednesday (k int, day int)")
    db.execute(f"INSERT INTO wednesday VALUES ({keys[1]}, 3)")
    refused(db.execute, "ALTER TABLE t ATTACH PARTITION wednesday FOR VALUES IN (3)", "holds rows")


@pytest.mark.parametrize(
    "schema",
    [
        ["CREATE TABLE t (k char(3))"],
        ["CREATE EXTENSION citext", "CREATE TABLE t (k citext)"],
        [
            "CREATE COLLATION loose (provider = icu, locale = 'und', deterministic = false)",
            "CREATE TABLE t (k text COLLATE loose)",
        ],
        ["CREATE TABLE t (n int, k int GENERATED ALWAYS AS (n) STORED)"],
        ["CREATE TABLE t (k int)", "CREATE TABLE child () INHERITS (t)"],
        ["CREATE TABLE t (k int)", "CREATE RULE r AS ON DELETE TO t DO INSTEAD NOTHING"],
        ["CREATE TABLE t (k int, id int PRIMARY KEY DEFERRABLE)"],
        ["CREATE TABLE t (k int, flags bit(8), UNIQUE (flags) INCLUDE (k))"],
        ["CREATE TABLE t (k int, span int4range, EXCLUDE USING gist (span WITH &&))"],
        [
            "CREATE TABLE t (k int)",
            "CREATE VIEW v AS TABLE t",
            "CREATE MATERIALIZED VIEW m AS TABLE v WITH NO DATA",
            "CREATE VIEW above AS TABLE m",
        ],
    ],
    ids=lambda schema: schema[-1],
)
def test_distribute_refuses_what_shards_cannot_enforce(cluster, db, schema):
    for statement in schema:
        db.execute(statement)
    refused(db.execute, "SELECT shoal.distribute('t', 'k')")
    assert cluster.home.sql("SELECT FROM shoal.tables WHERE distribution <> 'home'") == []


def test_related_tables_are_judged_together_at_commit(cluster, db):
    db.execute("CREATE EXTENSION btree_gist")
    db.execute("CREATE TABLE p (k int PRIMARY KEY)")
    db.execute(
        "CREATE TABLE c (k bigint REFERENCES p, other int, span int4range,"
        " EXCLUDE USING gist (k WITH =, span WITH &&))"
    )
    db.execute("BEGIN")
    db.execute("SELECT shoal.distribute('c', 'k')")
    db.execute("SELECT shoal.wait(shoal.distribute('p', 'k'))")
    db.execute("COMMIT")
    assert cluster.home.sql("SELECT keyspace FROM shoal.tables") == [("integer",)] * 2
    refused(db.execute, "ALTER TABLE c ADD UNIQUE (other) DEFERRABLE")
    refused(db.execute, "ALTER TABLE c DROP k CASCADE")
    refused(db.execute, "SELECT shoal.distribute('c', 'other')", "exclusion constraint")


def test_administration_needs_a_router_and_an_administrator(cluster, db):
    db.execute("CREATE TABLE t (k int)")
    db.execute("CREATE ROLE visitor")
    refused(cluster.home.sql, "SELECT shoal.replicate('t')", "through a router")
    with pytest.raises(errors.UndefinedObject):
        cluster.home.sql("SELECT shoal.wait(-1)")
    visitor = cluster.home.connect(options="-c role=visitor")
    for statement in [
        "SELECT shoal.distribute('t', 'k')",
        "SELECT shoal.catalog('guess')",
        "SELECT shoal.decide(NULL, 'shoal:0:x')",
        "SELECT shoal.find_login('postgres')",
        "SELECT shoal.next_identity('t', 'k')",
        "TABLE shoal.cluster",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            visitor.execute(statement)
    unpinned = "SELECT proname FROM pg_proc WHERE prosecdef AND proconfig::text !~ 'search_path'"
    assert cluster.home.sql(unpinned + " OR prosecdef AND proconfig IS NULL") == []


def test_a_home_table_cannot_be_used_on_other_shards(cluster, db):
    db.execute("CREATE TABLE t (a int PRIMARY KEY, b int)")
    db.execute("CREATE TABLE twin (LIKE t INCLUDING ALL)")
    db.execute("CREATE TABLE parted (a int) PARTITION BY LIST (a)")
    db.execute("ALTER TABLE t ALTER b TYPE bigint")
    db.execute("ALTER TABLE t DROP b")
    shard = cluster.shards[1]
    for statement in [
        "SELECT count(*) FROM t",
        "TABLE parted",
        "INSERT INTO t VALUES (1)",
        "DELETE FROM t",
        "TRUNCATE t",
        "DO $$ BEGIN PERFORM FROM twin; END $$",
    ]:
        refused(shard.sql, statement, "lives on the home shard")
    for statement in ["ANALYZE t", "VACUUM FULL t", "REINDEX TABLE t"]:
        shard.sql(statement)
    db.execute("SELECT shoal.distribute('twin', 'a')")
    assert contents(shard, "twin") == []


@pytest.mark.parametrize(
    "change",
    [
        "ALTER SEQUENCE s RESTART",
        "ALTER SEQUENCE s AS integer INCREMENT 2 CYCLE",
        "ALTER SEQUENCE s INCREMENT -1 MINVALUE -100",
        "TRUNCATE t RESTART IDENTITY",
    ],
)
def test_sequences_give_no_values_on_other_shards(cluster, db, change):
    db.execute("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY)")
    db.execute("CREATE SEQUENCE s OWNED BY t.id")
    db.execute(change)
    for sequence in ["s", "t_id_seq"]:
        with pytest.raises(errors.SequenceGeneratorLimitExceeded):
            cluster.shards[1].sql(f"SELECT nextval('{sequence}')")
    assert cluster.home.value("SELECT shoal.next_identity('t', 'id')") == 1


def test_no_copy_of_a_reference_table_can_be_changed_alone(cluster, db):
    replicated(db, "r", "id int")
    db.execute("INSERT INTO r VALUES (1)")
    for shard in cluster.shards[:2]:
        for statement in [
            "INSERT INTO r VALUES (2)",
            "SET session_replication_role = replica; UPDATE r SET id = 3",
            "SET shoal.broadcast = on; DELETE FROM r",
            "TRUNCATE r",
        ]:
            refused(shard.sql, statement, "reference table")
    assert_identical(cluster, "r", 1)


def test_copies_are_exact_whatever_the_settings(cluster, db):
    db.execute("CREATE TYPE mood AS ENUM ('ok')")
    db.execute(
        "CREATE TABLE r (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int,"
        " twice int GENERATED ALWAYS AS (id * 2) STORED, f float8 DEFAULT random(),"
        " at timestamptz DEFAULT clock_timestamp(), span interval DEFAULT '-1 day +2 s',"
        " j json DEFAULT '{ \"a\" :1}', b bytea DEFAULT '\\x00ff', t text DEFAULT 'é\\\"(,',"
        " moods mood[] DEFAULT '[2:3]={ok,NULL}', p point DEFAULT point(random(), 1))"
    )
    db.execute("ALTER TABLE r DROP gone")
    db.execute("INSERT INTO r DEFAULT VALUES")
    db.execute("SELECT shoal.replicate('r')")
    for setting in [
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Kolkata'",
        "extra_float_digits = -5",
        "array_nulls = off",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
    ]:
        db.execute(f"SET {setting}")
    db.execute("INSERT INTO r (t) VALUES (''), (NULL), (DEFAULT)")
    db.execute("UPDATE r SET id = DEFAULT, f = random() WHERE id <> 2")
    db.execute("DELETE FROM r WHERE id = 2")
    assert_identical(cluster, "r", 3)


@pytest.mark.parametrize("key", ["", "PRIMARY KEY DEFERRABLE"])
def test_copies_follow_bulk_changes_with_or_without_a_key(cluster, db, key):
    replicated(db, "r", f"id int {key}, pad text")
    db.execute("INSERT INTO r SELECT n, repeat('x', 900) FROM generate_series(1, 1500) n")
    db.execute("UPDATE r SET id = id + 1")
    db.execute("DELETE FROM r WHERE id > 1001")
    assert_identical(cluster, "r", 1000)


def test_copies_keep_count_of_equal_rows(cluster, db):
    replicated(db, "r", "n int")
    db.execute("INSERT INTO r VALUES (1), (1), (1), (NULL), (NULL), (NULL)")
    db.execute("UPDATE r SET n = 2 WHERE ctid IN (SELECT ctid FROM r WHERE n = 1 LIMIT 2)")
    db.execute("DELETE FROM r WHERE ctid = (SELECT min(ctid) FROM r WHERE n IS NULL)")
    assert_identical(cluster, "r", 5)


def test_triggers_and_cascades_among_reference_tables_run_once(cluster, db):
    replicated(db, "r", "id int PRIMARY KEY, up int REFERENCES r ON DELETE CASCADE, n int")
    db.execute("CREATE TABLE at_home (id int REFERENCES r ON DELETE CASCADE)")
    db.execute(
        "CREATE FUNCTION count_all() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN UPDATE r SET n = n + 1; RETURN NULL; END'"
    )
    db.execute("CREATE TRIGGER a AFTER INSERT ON r FOR EACH ROW EXECUTE FUNCTION count_all()")
    db.execute("INSERT INTO r VALUES (1, 2, 0), (2, 1, 0), (3, NULL, 0)")
    db.execute("DELETE FROM r WHERE id = 1")
    assert_identical(cluster, "r", 1)
    assert contents(cluster.home, "r") == [("(3,,3)",)]


def test_foreign_keys_of_sharded_tables_act_on_every_shard(cluster, db):
    db.execute("CREATE ROLE keeper")
    replicated(db, "r", "id int PRIMARY KEY")
    db.execute("ALTER TABLE r OWNER TO keeper, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    distributed(db, "t", "k int, soft int REFERENCES r ON UPDATE CASCADE, hard int REFERENCES r")
    db.execute("INSERT INTO r VALUES (1), (2)")
    key, shard = cluster.keys("t")[1], cluster.shards[1]
    shard.sql(f"INSERT INTO t VALUES ({key}, 1, 2)")
    db.execute("UPDATE r SET id = 5 WHERE id = 1")
    assert shard.sql("SELECT soft FROM t") == [(5,)]
    with pytest.raises(errors.ForeignKeyViolation):
        db.execute("DELETE FROM r WHERE id = 2")
    db.execute("ALTER TABLE r ADD price int DEFAULT random() * 1e9")
    assert_identical(cluster, "r", 2)


def test_a_table_owners_code_does_not_run_as_the_administrator(cluster, db):
    db.execute("CREATE ROLE keeper")
    db.execute("CREATE FUNCTION who() RETURNS text IMMUTABLE RETURN current_user")
    replicated(db, "r", "id int, writer text GENERATED ALWAYS AS (who()) STORED")
    db.execute("ALTER TABLE r OWNER TO keeper")
    db.execute("INSERT INTO r VALUES (1)")
    assert cluster.shards[1].value("SELECT writer FROM r") == "keeper"


def test_copies_agree_after_ddl_that_computes_values(cluster, db):
    replicated(db, "r", "id int PRIMARY KEY")
    distributed(db, "t", "k int, r int REFERENCES r ON DELETE CASCADE")
    db.execute("INSERT INTO r VALUES (1), (2)")
    shard = cluster.shards[1]
    shard.sql(f"INSERT INTO t VALUES ({cluster.keys('t')[1]}, 1)")
    for change in [
        "ADD at timestamptz DEFAULT now()",
        "ADD n serial",
        "ALTER n TYPE float8 USING random()",
    ]:
        db.execute(f"ALTER TABLE r {change}")
        assert_identical(cluster, "r", 2)
    assert len(contents(shard, "t")) == 1
    refused(db.execute, "ALTER TABLE t ADD n serial")


def test_an_open_migration_does_not_hold_up_other_ddl(cluster, db):
    db.execute("CREATE TABLE busy (a int DEFAULT 1 CHECK (a > 0), id serial)")
    db.execute("CREATE VIEW v AS TABLE busy")
    holder = cluster.router.connect()
    holder.execute("BEGIN")
    holder.execute("ALTER TABLE busy ADD b int")
    db.execute("CREATE TABLE other (a int)")
    holder.execute("COMMIT")
    refused(cluster.shards[1].sql, "TABLE other")


def test_add_shard_names_what_is_wrong_with_a_server(new_cluster, new_server):
    cluster, server = new_cluster(1), new_server()
    server.sql("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    server.sql("CREATE TABLE stray ()")
    member = new_cluster(1).home
    unprepared = new_server(max_prepared_transactions=0)
    for url, cause in [
        (cluster.home.url, "already runs shard"),
        (server.url, "not empty: it has table public.stray"),
        (f"host=127.0.0.1 port={server.port} dbname=latin", "encoding"),
        (f"host=127.0.0.1 port={server.port} dbname=absent password='hunter 2'", "absent"),
        (unprepared.url, "max_prepared_transactions"),
        (member.url, "already part of a cluster"),
        ("postgresql://u:hunter2@[", "not a valid"),
        ("dbname=postgres", "one host"),
    ]:
        with pytest.raises(psycopg.Error, match=cause) as caught:
            cluster.router.sql("SELECT shoal.add_shard('s1', %s)", [url])
        assert caught.value.diag.message_hint
        assert "hunter" not in str(caught.value)
    assert cluster.home.sql("SELECT name FROM shoal.shards") == [("s0",)]


def test_add_shard_copies_the_cluster_even_after_a_rolled_back_attempt(new_cluster):
    cluster = new_cluster(2)
    db = cluster.router.connect()
    db.execute("CREATE ROLE app LOGIN PASSWORD 'secret' IN ROLE pg_monitor")
    db.execute("ALTER ROLE app SET search_path = '$user', 'a, b', public")
    db.execute("ALTER DATABASE postgres SET work_mem = '5MB'")
    db.execute("REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC")
    db.execute("CREATE EXTENSION citext")
    replicated(db, "r", "id serial, name citext PRIMARY KEY")
    distributed(db, "filled", "k int, name citext REFERENCES r")
    distributed(db, "vacant", "k text")
    db.execute("INSERT INTO r (name) VALUES ('a'), ('b')")
    cluster.shards[1].sql(f"INSERT INTO filled VALUES ({cluster.keys('filled')[1]})")

    server = cluster.start_server()
    add = f"SELECT shoal.add_shard('s2', '{server.url.replace('@', ':hunter2@')}')"
    db.execute("BEGIN")
    db.execute("CREATE ROLE unseen")
    refused(db.execute, add, "after other changes")
    db.execute("ROLLBACK")
    for end in ["ROLLBACK", "COMMIT"]:
        db.execute("BEGIN")
        db.execute(add)
        db.execute(end)

    db.execute("UPDATE r SET id = 9 WHERE name = 'A'")
    assert_identical(cluster, "r", 2)
    for query in [
        "SELECT rolname, rolpassword, rolcanlogin FROM pg_authid ORDER BY 1",
        "SELECT pg_has_role('app', 'pg_monitor', 'USAGE')",
        "SELECT has_database_privilege('app', 'postgres', 'TEMP')",
        "SELECT setconfig FROM pg_db_role_setting ORDER BY 1",
    ]:
        assert server.sql(query) == cluster.home.sql(query)
    assert server.value("SELECT url FROM shoal.shards WHERE name = 's2'") == server.url
    assert server.sql(
        """SELECT keyspace, shard, first_slot, last_slot, slots FROM shoal.placements
           WHERE keyspace <> 'shoal_index' ORDER BY 1, 3"""
    ) == [
        ("integer", "s0", 0, 8191, 8192),
        ("integer", "s1", 8192, 16383, 8192),
        ("text", "s0", 0, 5461, 5462),
        ("text", "s2", 5462, 8191, 2730),
        ("text", "s1", 8192, 13652, 5461),
        ("text", "s2", 13653, 16383, 2731),
    ]


def test_the_password_file_serves_until_the_administrator_is_aligned(
    new_cluster, monkeypatch, tmp_path
):
    file = tmp_path / "pgpass"
    file.touch(0o600)
    monkeypatch.setenv("PGPASSFILE", str(file))
    cluster = new_cluster(1)
    server = cluster.start_server()
    server.sql("ALTER ROLE postgres PASSWORD 'another'")
    file.write_text(f"*:{server.port}:*:*:another\n")
    cluster.add_shard(server)
    wait_for(lambda: server.sql("TABLE shoal.routers"), "a heartbeat under home's password")


def test_shards_can_be_added_together_in_a_migration(new_cluster):
    cluster = new_cluster(1)
    db = cluster.router.connect()
    replicated(db, "r", "id int")
    distributed(db, "t", "k int")
    db.execute("INSERT INTO r VALUES (1)")
    db.execute("BEGIN")
    for server in [cluster.start_server(), cluster.start_server()]:
        db.execute(f"SELECT shoal.add_shard('{server.name}', '{server.url}')")
    db.execute("ALTER TABLE r ADD note text")
    db.execute("COMMIT")
    assert_identical(cluster, "r", 1)
    assert len(set(cluster.keys("t"))) == 3


def test_recovery_follows_the_decider(cluster, db):
    distributed(db, "t", "k int, outcome text")
    key, participant, decider = cluster.keys("t")[1], *cluster.shards[1:3]
    decide = "SELECT shoal.decide(secret, %s) FROM shoal.cluster"
    slow = decider.connect()
    slow.execute("BEGIN")
    slow.execute(decide, ["shoal:2:slow"])
    decider.sql(decide, ["shoal:2:decided"])
    for outcome in ["slow", "decided", "abandoned"]:
        participant.sql(
            f"BEGIN; INSERT INTO t VALUES ({key}, '{outcome}');"
            f" PREPARE TRANSACTION 'shoal:2:{outcome}'"
        )

    def prepared():
        return participant.sql("SELECT gid FROM pg_prepared_xacts")

    wait_for(lambda: prepared() == [("shoal:2:slow",)], "recovery to pass the live decider by")
    slow.execute("COMMIT")
    wait_for(lambda: not prepared(), "the slow commit to be finished")
    assert participant.sql("SELECT outcome FROM t ORDER BY 1") == [("decided",), ("slow",)]
    with pytest.raises(errors.SerializationFailure):
        decider.sql(decide, ["shoal:2:abandoned"])


def test_decisions_are_forgotten_once_no_shard_needs_them(cluster):
    decider = cluster.shards[2]
    decider.sql(
        "INSERT INTO shoal.decision (gid, committed, made_at)"
        " SELECT unnest('{shoal:2:needed, shoal:2:spent}'::text[]), true, '2000-01-01'"
    )
    old = "SELECT gid FROM shoal.decision WHERE made_at < '2001-01-01'"
    decider.sql("SELECT shoal.forget_decisions(pg_current_snapshot(), '{shoal:2:needed}')")
    assert decider.sql(old) == [("shoal:2:needed",)]
    cluster.start_router()
    wait_for(lambda: not decider.sql(old), "a new router to clean up")


def test_the_backends_of_a_silent_router_are_terminated(cluster):
    shard = cluster.shards[1]
    silent, bystander = shard.connect(), shard.connect()
    for connection in [silent, bystander]:
        connection.execute("SELECT shoal.attach(secret, 'silent') FROM shoal.cluster")
    pid = silent.info.backend_pid
    shard.sql(
        "UPDATE shoal.backend SET started_at = '2000-01-01' WHERE pid = %s",
        [bystander.info.backend_pid],
    )
    wait_for(
        lambda: not shard.sql("SELECT FROM pg_stat_activity WHERE pid = %s", [pid]),
        "the backend to be terminated",
    )
    assert bystander.execute("SELECT 1").fetchone() == (1,)
