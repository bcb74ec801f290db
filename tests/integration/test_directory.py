"""Directory and geo keyspaces."""

import concurrent.futures

import pytest
from psycopg import errors

from harness.jobs import clean_up, finish, start
from harness.observe import assert_placed, stored_rows, wait_for_event
from harness.process import wait_for

TENANTS = 12000  # More than a router reads at once.


def unassigned(key):
    return pytest.raises(errors.CheckViolation, match=f"key {key} is not assigned")


@pytest.mark.timeout(180)
def test_a_directory(new_cluster):
    cluster = new_cluster(2)
    db = cluster.router.connect()
    other = cluster.start_router().connect()
    db.execute("SELECT shoal.create_keyspace('tenants', 'bigint', 'directory')")
    db.execute("CREATE TABLE t (k bigint, email text UNIQUE)")
    db.execute("SELECT shoal.distribute('t', 'k', 'tenants')")
    db.execute(
        "SELECT count(shoal.assign('tenants', g::text, 's' || g %% 2))"
        " FROM generate_series(1, %s::int) g",
        [TENANTS],
    )
    other.execute(f"INSERT INTO t SELECT g, g FROM generate_series(1, {TENANTS}, 101) g")
    assert stored_rows(cluster, "SELECT DISTINCT k % 2 FROM t") == [[(0,)], [(1,)]]
    count = db.execute("SELECT count(*) FROM t").fetchone()

    for write in ["INSERT INTO t VALUES (1), (-5)", "UPDATE t SET k = -5 WHERE k = 102"]:
        with unassigned("'-5'"):
            db.execute(write)
    with unassigned("NULL"), db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write_row((None, "a"))
    assert db.execute("SELECT * FROM t WHERE k = -5").fetchall() == []
    assert db.execute("SELECT shoal.shard_for('t', '-5')").fetchone() == (None,)

    # 2^32 has the hash of 1.
    with unassigned(f"'{2**32}'"):
        db.execute("INSERT INTO t VALUES (%s)", [2**32])
    with pytest.raises(errors.FeatureNotSupported, match="same hash"):
        start(db, f"assign('tenants', '{2**32}', 's0')")
    assert start(db, f"assign('tenants', '{2**32}', 's1')") is None
    db.execute("INSERT INTO t VALUES (%s)", [2**32])

    with db.transaction():
        with db.transaction(force_rollback=True):
            start(db, "assign('tenants', '-1', 's0')")
            db.execute("INSERT INTO t VALUES (-1)")
        start(db, "assign('tenants', ' -01', 's1')")
        db.execute("INSERT INTO t VALUES (-1)")
    assert other.execute("DELETE FROM t WHERE k IN (-1, %s)", [2**32]).rowcount == 2

    cluster.add_shard(cluster.start_server())
    assert cluster.shards[2].value("SELECT count(*) FROM shoal.assignments") == TENANTS + 2
    late = cluster.start_router().connect()
    start(db, "assign('tenants', '-2', 's2')")
    assert late.execute("UPDATE t SET k = -2 WHERE k = 102").rowcount == 1
    assert cluster.shards[2].sql("SELECT k FROM t") == [(-2,)]

    jobs = db.execute(
        "SELECT DISTINCT shoal.assign('tenants', k, 's2') FROM unnest('{203, 304}'::text[]) k"
    ).fetchall()
    assert len(jobs) == 1
    finish(cluster.router, "drain_shard('s1')")
    clean_up(cluster)
    assert cluster.shards[1].sql("TABLE t") == []
    assert_placed(cluster, "t", "k")
    for client in [db, other, late]:
        assert client.execute("SELECT count(*) FROM t").fetchone() == count
        for key in [1, 203, 304, 405]:
            assert client.execute("SELECT k FROM t WHERE k = %s", [key]).fetchall() == [(key,)]


def assert_gathers_make_no_files(cluster):
    """Each statement would make one on home, where the rows of all regions meet."""
    db = cluster.router.connect()
    wide = "SELECT k || repeat('x', 100) || g AS w FROM t, generate_series(1, 200) g"
    ranked = f"SELECT w, rank() OVER (ORDER BY w) FROM ({wide}) AS wide"
    db.execute("SET work_mem = '64kB'; SET log_temp_files = 0")
    for statement in [
        ranked,
        f"EXPLAIN ANALYZE {ranked}",
        f"UPDATE t SET email = NULL WHERE k IN (SELECT w FROM ({ranked}) r WHERE rank = 1)",
        f"INSERT INTO t SELECT w FROM ({ranked}) r WHERE rank = 0",
        f"DECLARE held CURSOR WITH HOLD FOR {ranked}",
        f"BEGIN; DECLARE c SCROLL CURSOR FOR {ranked}; {ranked}; FETCH ALL FROM c; COMMIT",
    ]:
        db.execute(statement)
    with db.transaction():
        db.execute(ranked)
        settings = "SELECT current_setting('work_mem'), current_setting('temp_file_limit')"
        assert db.execute(settings).fetchone() == ("64kB", "-1")
    assert "temporary file" not in cluster.home.log.read_text()

    db.execute("SET shoal.gather_limit = '1MB'")
    with pytest.raises(errors.ProgramLimitExceeded, match="temporary files"):
        db.execute(
            "SELECT rank() OVER (ORDER BY concat(a, b, c, repeat('x', 99))) FROM t a, t b, t c"
        )


def assert_ids_are_unique_and_rows_stay(cluster):
    db, rival = cluster.router.connect(), cluster.router.connect()
    db.execute("CREATE TABLE u (k text, name text NOT NULL, UNIQUE (k, name))")
    db.execute("ALTER TABLE u ADD id serial PRIMARY KEY")
    db.execute("SELECT shoal.distribute('u', 'k', 'people')")
    duplicate = r'constraint "u_pkey"\nDETAIL:  Key \(id\)=\(%d\) already exists'
    # The first time, the shard that is asked has no row to show.
    for taken in 1, 2:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            with rival.transaction():
                rival.execute(f"INSERT INTO u VALUES ('us1', 'american {taken}')")
                late = pool.submit(db.execute, f"INSERT INTO u VALUES ('eu1', 'european', {taken})")
                wait_for_event(cluster.shards, "relation" if taken == 1 else "transactionid")
            with pytest.raises(errors.UniqueViolation, match=duplicate % taken):
                late.result()
    with rival.transaction():
        rival.execute("INSERT INTO u VALUES ('us1', 'american 3')")
        db.execute("INSERT INTO u VALUES ('eu1', 'european', 4), ('eu1', 'european too', 5)")
    with pytest.raises(errors.UniqueViolation, match=duplicate % 3):
        db.execute("UPDATE u SET id = 3 WHERE k = 'eu1' AND id = 4")
    db.execute("UPDATE u SET id = id + 10 WHERE k = 'eu1'")
    assert db.execute("SELECT array_agg(id ORDER BY id) FROM u").fetchone() == ([1, 2, 3, 14, 15],)
    # This check refuses an id with the values of any other row.
    db.execute("ALTER TABLE u ADD twin int CHECK (twin = id); UPDATE u SET twin = id")
    db.execute("UPDATE u SET id = 20, twin = 20 WHERE k = 'eu1' AND id = 14")
    with pytest.raises(errors.UniqueViolation, match=duplicate % 3):
        db.execute("UPDATE u SET id = 3, twin = 3 WHERE k = 'eu1' AND id = 15")
    for shard, foreign in zip(cluster.shards, [b"european", b"american", b"european"], strict=True):
        shard.sql("CHECKPOINT")
        assert foreign not in shard.value("SELECT pg_read_binary_file(pg_relation_filepath('u'))")
    db.execute("DROP TABLE u")


@pytest.mark.timeout(180)
def test_geo_rows_stay_in_their_regions(new_cluster):
    cluster = new_cluster(3)
    db = cluster.router.connect()
    for shard, region in [("s0", "us"), ("s1", "eu"), ("s2", "us")]:
        db.execute("SELECT shoal.alter_shard(%s, region => %s)", [shard, region])
    db.execute("SELECT shoal.create_keyspace('people', 'text', 'geo')")
    db.execute("CREATE TABLE t (k text PRIMARY KEY, email text); CREATE VIEW v AS TABLE t")
    db.execute("SELECT shoal.distribute('t', 'k', 'people')")
    keys = "(SELECT r || g, r FROM unnest('{eu, us}'::text[]) r, generate_series(1, 20) g) p (k, r)"
    db.execute(f"SELECT shoal.assign('people', k, r) FROM {keys}")
    db.execute(f"INSERT INTO t SELECT k FROM {keys}")

    def regions():
        return ["".join(r for (r,) in rows) for rows in stored_rows(cluster, held)]

    held = "SELECT DISTINCT left(k, 2) FROM t"
    assert regions() == ["us", "eu", "us"]
    assert start(db, "assign('people', 'us1', 'us')") is None

    db.execute("CREATE MATERIALIZED VIEW m AS TABLE v WITH NO DATA")
    for statement, sqlstate in [
        ("SELECT shoal.move_key('t', 'eu1', 's0')", "0A000"),
        ("SELECT shoal.drain_shard('s1')", "55000"),
        ("SELECT shoal.alter_shard('s1', region => 'us')", "55000"),
        ("SELECT shoal.assign('people', 'x', 'asia')", "42704"),
        ("SELECT shoal.create_index('t', 'email')", "0A000"),
        ("CREATE UNIQUE INDEX ON t (email)", "0A000"),
        ("CREATE TABLE c AS TABLE v", "0A000"),
        ("REFRESH MATERIALIZED VIEW m", "0A000"),
    ]:
        with pytest.raises(errors.lookup(sqlstate), match="region|geo"):
            db.execute(statement)

    assert_gathers_make_no_files(cluster)
    assert_ids_are_unique_and_rows_stay(cluster)

    server = cluster.start_server()
    db.execute("SELECT shoal.add_shard('s3', %s, region => 'eu')", [server.url])
    growth = finish(cluster.router, "rebalance()")
    assert regions() == ["us", "eu", "us", "eu"]

    # No copy stays behind, neither this job's nor the one that the rebalance has kept.
    key = server.value("SELECT min(k) FROM t")

    def await_holder(*wanted):
        def holders():
            return [s.name for s in cluster.shards if s.sql("SELECT k FROM t WHERE k = %s", [key])]

        wait_for(lambda: " ".join(holders()) in wanted, "the clean-up")

    job = finish(cluster.router, f"assign('people', '{key}', 'us')")
    await_holder("s0", "s2")
    db.execute("UPDATE t SET email = 'moved' WHERE k = %s", [key])
    finish(cluster.router, f"revert({growth})")
    await_holder("s0", "s2")
    finish(cluster.router, f"revert({job})")
    await_holder("s3")
    assert db.execute("SELECT count(*), max(email) FROM t").fetchone() == (40, "moved")

    # These moves are admitted only because the key is to be in that region by then.
    with db.transaction():
        job = start(db, f"assign('people', '{key}', 'us')")
        moves = [start(db, f"move_key('t', '{key}', '{shard}')") for shard in ["s0", "s2"]]
        start(db, f"revert({job})")
    with pytest.raises(errors.FeatureNotSupported, match='out of region "eu"'):
        db.execute("SELECT shoal.wait(%s)", [moves[1]])
    await_holder("s3")
