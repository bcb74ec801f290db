"""Hash keyspaces: placements, weights, pins, and the jobs that follow from them."""

import pytest
from psycopg import errors

from harness.jobs import clean_up, finish, start
from harness.observe import assert_placed

MOVED_PERCENT = {"balanced": 20, "ring": 20, "rendezvous": 20, "modulo": 80}
KEYS = 1000
ROW_BYTES = 435  # With its header.


def add_table(db, name, placement="balanced"):
    """A table in a keyspace of the same name."""
    db.execute("SELECT shoal.create_keyspace(%s, 'bigint', placement => %s)", [name, placement])
    db.execute(f"CREATE TABLE {name} (k bigint PRIMARY KEY, note text)")
    db.execute("SELECT shoal.distribute(%s, 'k', %s)", [name, name])


def fill(db, name):
    db.execute(f"INSERT INTO {name} SELECT g, repeat('x', 400) FROM generate_series(1, {KEYS}) g")


def owners(db, table):
    query = f"SELECT k, shoal.shard_for(%s, k::text) FROM generate_series(1, {KEYS}) k"
    return dict(db.execute(query, [table]).fetchall())


def slots(db, keyspace):
    query = "SELECT shard, sum(slots) FROM shoal.placements WHERE keyspace = %s GROUP BY shard"
    return dict(db.execute(query, [keyspace]).fetchall())


def assert_whole(db, table):
    assert db.execute(f"SELECT count(*), count(DISTINCT k) FROM {table}").fetchone() == (KEYS, KEYS)


@pytest.mark.timeout(180)
def test_a_fifth_shard_takes_a_fifth_of_the_keys_except_by_modulo(new_cluster):
    cluster = new_cluster(4)
    db = cluster.router.connect()
    with db.transaction():
        for placement in MOVED_PERCENT:
            add_table(db, placement, placement)
    before = {table: owners(db, table) for table in MOVED_PERCENT}
    for table, owner_of in before.items():
        stranger = next(key for key, owner in owner_of.items() if owner != "s1")
        with pytest.raises(errors.FeatureNotSupported, match="does not belong"):
            cluster.shards[1].sql(f"INSERT INTO {table} VALUES ({stranger})")
    # The other two spread at once, which is quicker.
    filled = ["balanced", "ring"]
    for table in filled:
        fill(db, table)
    cluster.add_shard(cluster.start_server())

    plan = db.execute(
        f"SELECT keyspace, sum(percent), 100 * sum(bytes) / {KEYS * ROW_BYTES}"
        " FROM shoal.rebalance_plan() GROUP BY keyspace ORDER BY keyspace"
    ).fetchall()
    assert plan == [(name, pytest.approx(20, abs=1), pytest.approx(20, abs=3)) for name in filled]

    finish(cluster.router, "rebalance()")
    for table, percent in MOVED_PERCENT.items():
        moved = [owner for key, owner in owners(db, table).items() if owner != before[table][key]]
        assert 100 * len(moved) / KEYS == pytest.approx(percent, abs=4)
        assert table == "modulo" or set(moved) == {"s4"}
        if table not in filled:
            fill(db, table)
        assert cluster.shards[4].value(f"SELECT count(*) FROM {table}") == moved.count("s4")
        assert_whole(db, table)


@pytest.mark.timeout(180)
def test_weights_pins_and_drains(new_cluster):
    cluster = new_cluster(3)
    db = cluster.router.connect()
    add_table(db, "t")
    fill(db, "t")
    giant = next(key for key, owner in owners(db, "t").items() if owner == "s0")
    assert start(db, f"move_key('t', '{giant}', 's0')") is None

    # A shard without weight is left to the keys that are put there by hand.
    db.execute("SELECT shoal.alter_shard('s1', weight => 3), shoal.alter_shard('s2', weight => 0)")
    with db.transaction():
        db.execute("SELECT shoal.move_key('t', %s, 's2')", [str(giant)])
        job = start(db, "rebalance()")
        assert start(db, "rebalance()") is None
    db.execute("SELECT shoal.wait(%s)", [job])
    clean_up(cluster)
    assert slots(db, "t") == {"s0": 4096, "s1": 12288}
    assert cluster.shards[2].sql("SELECT k FROM t") == [(giant,)]
    assert db.execute("TABLE shoal.pins").fetchall() == [("t", str(giant), "s2")]
    assert db.execute("UPDATE t SET note = 'y' WHERE k = %s", [giant]).rowcount == 1
    assert_placed(cluster, "t", "k")
    assert_whole(db, "t")

    assert start(db, "rebalance()") is None
    db.execute("SELECT shoal.unpin_key('t', %s)", [str(giant)])
    assert db.execute("SELECT source, target FROM shoal.rebalance_plan()").fetchall() == [
        ("s2", "s0")
    ]
    assert start(db, f"move_key('t', '{giant}', 's2')") is None

    job = finish(cluster.router, "drain_shard('s1')")
    assert slots(db, "t") == slots(db, "shoal_index") == {"s0": 16384}
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="draining"):
        db.execute("SELECT shoal.move_key('t', '1', 's1')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no shard would be left"):
        db.execute("SELECT shoal.drain_shard('s0')")
    finish(cluster.router, f"revert({job})")
    assert slots(db, "t") == {"s0": 4096, "s1": 12288}
    assert start(db, "rebalance()") is None


def test_the_plan_of_a_job_weighs_each_key(cluster, db):
    db.execute("CREATE TABLE t (k int, note text); SELECT shoal.distribute('t', 'k')")
    fill(db, "t")
    giant = cluster.keys("t")[3]
    db.execute(f"INSERT INTO t SELECT {giant}, repeat('x', 400) FROM generate_series(1, {KEYS})")
    held = cluster.shards[3].value("SELECT count(*) FROM t")
    for call, percent, rows in [
        ("drain_shard('s3')", 25, held),
        (f"move_key('t', '{giant}', 's1')", 0, KEYS),
    ]:
        with db.transaction(force_rollback=True):
            plan = db.execute(
                "SELECT source, sum(percent)::float8, sum(bytes)::float8"
                " FROM shoal.rebalance_plan(%s) WHERE keyspace = 'integer' GROUP BY source",
                [start(db, call)],
            ).fetchall()
        assert plan == [
            ("s3", pytest.approx(percent, abs=1), pytest.approx(rows * ROW_BYTES, rel=0.03))
        ]
    assert db.execute("SELECT count(*) FROM shoal.shards WHERE is_draining").fetchone() == (0,)


def test_bad_calls_are_refused(db, accounts):
    db.execute("CREATE TABLE plain (k int); CREATE ROLE clerk")
    for call, sqlstate in [
        ("create_keyspace('k', 'bigint', 'random')", "22023"),
        ("create_keyspace('k', 'bigint', placement => 'x''y')", "22023"),
        ("create_keyspace('k', 'bigint', 'directory', 'ring')", "22023"),
        ("create_keyspace('k', 'point')", "0A000"),
        ("create_keyspace(NULL, 'text')", "42602"),
        ("create_keyspace('integer', 'bigint', placement => 'ring')", "42710"),
        ("move_key('accounts', 'one', 's1')", "22P02"),
        ("move_key('accounts', NULL, 's1')", "22004"),
        ("move_key('accounts', '1', 's9')", "42704"),
        ("move_key('plain', '1', 's1')", "42809"),
        ("assign('integer', '1', 's1')", "42809"),
        ("assign('none', '1', 's1')", "42704"),
        ("drain_shard('s9')", "42704"),
        ("alter_shard('s1', weight => -1)", "22023"),
        ("rebalance(max_rate => 0)", "22023"),
        ("rebalance_plan(-1)", "42704"),
    ]:
        with pytest.raises(errors.lookup(sqlstate)):
            db.execute(f"SELECT shoal.{call}")
    db.execute("SET ROLE clerk")
    for call in [
        "rebalance()",
        "rebalance_plan()",
        "measure('{rebalance_plan}', NULL)",
        "assign('k', '1', 's1')",
        "alter_shard('s1')",
        "create_keyspace('k', 'text')",
        "drain_shard('s1')",
        "remove_shard('s1')",
        "move_key('accounts', '1', 's1')",
        "unpin_key('accounts', '1')",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            db.execute(f"SELECT shoal.{call}")
