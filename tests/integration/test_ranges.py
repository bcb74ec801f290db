"""Range keyspaces: locators, the shards that a statement visits, and COPY."""

import datetime
import random
import uuid

import psycopg
import pytest

from harness import sql_file, wire
from harness.observe import assert_placed


@pytest.fixture
def ranges(twins):
    assert not sql_file.run(twins, sql_file.FOLDER / "include/ranges.sql")
    return twins


def create(twins, table, columns, key, keyspace):
    twins.ok(f"CREATE TABLE {table} ({columns})")
    twins.cluster.client.ok(f"SELECT shoal.distribute('{table}', '{key}', '{keyspace}')")


def explained(db, sql, parameters=None, options=""):
    [([plan],)] = db.execute(f"EXPLAIN (FORMAT JSON {options}) {sql}", parameters)
    return plan


def visited(db, sql, parameters=None):
    return " ".join(explained(db, sql, parameters)["Route"]["Shards"])


def moment(dice, zone):
    year = dice.choice([dice.randint(1, 99999), dice.randint(1998, 2002)])
    era = " BC" if year < 4000 and dice.random() < 0.2 else ""
    day = f"{year:04}-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}"
    time = f"{dice.randint(0, 23):02}:{dice.randint(0, 59):02}:{dice.uniform(0, 59):09.6f}"
    return f"{day} {time}{zone}{era}"


RANDOM_KEYS = {
    "bigint": lambda dice: str(dice.randint(-(2**63), 2**63 - 1) >> dice.randint(0, 63)),
    "text": lambda dice: "".join(dice.choices("\x01 aB'\\é日", k=dice.randint(0, 4))),
    "uuid": lambda dice: str(uuid.UUID(int=dice.getrandbits(128) >> dice.choice([0, 120]))),
    "date": lambda dice: moment(dice, ""),
    "timestamp": lambda dice: moment(dice, dice.choice(["", "+03"])),
    "timestamptz": lambda dice: moment(dice, dice.choice(["Z", "-03:30", "+1245", "+00:19:32"])),
}


@pytest.mark.parametrize("kind", RANDOM_KEYS)
def test_locators_keep_order_and_agree_with_the_router(cluster, db, kind):
    dice = random.Random(kind)
    keys = [RANDOM_KEYS[kind](dice) for _ in range(80)]
    keys += ["infinity", "-infinity"] if kind.startswith(("date", "time")) else []
    rules = 'COLLATE "C"' if kind == "text" else ""
    space = f"random_{kind}"
    db.execute("SELECT shoal.create_keyspace(%s, %s, 'range')", [space, kind])
    # Neighbours lie apart, so a locator that is off by anything leads to a shard that refuses it.
    db.execute(
        f"SELECT shoal.split(%s, k, 's' || dense_rank() OVER (ORDER BY k::{kind} {rules}) %% 4) "
        "FROM unnest(%s::text[]) k",
        [space, keys[::2]],
    )
    db.execute(f"CREATE TABLE t (k {kind} {rules})")
    db.execute("SELECT shoal.distribute('t', 'k', %s)", [space])
    db.execute("INSERT INTO t VALUES " + ", ".join(["(%s)"] * len(keys)), keys)
    assert_placed(cluster, "t", "k")
    for shard in cluster.shards:
        assert shard.value("SELECT count(*) FROM t") > 0

    assert cluster.home.sql(
        f"""SELECT bool_and(by_key = by_locator),
                   bool_and((shoal.decode_bound(%s, locator)).listed = ARRAY[k::text])
            FROM (SELECT k, locator, rank() OVER (ORDER BY k {rules} NULLS FIRST) AS by_key,
                         rank() OVER (ORDER BY locator) AS by_locator
                  FROM unnest(%s::{kind}[]) k, shoal.key_locator(k) AS locator) AS ranked""",
        [kind.replace("bigint", "integer"), [*keys, None]],
    ) == [(True, True)]
    found = db.execute(f"SELECT k::text FROM t WHERE k = ANY (%s::{kind}[])", [keys[:3]]).fetchall()
    assert len(found) >= 3
    scanned = db.execute("SELECT k::text FROM t ORDER BY t.k DESC LIMIT 1000").fetchall()
    assert scanned == cluster.home.sql(
        f"SELECT k::text FROM unnest(%s::{kind}[]) u (k) ORDER BY u.k {rules} DESC", [keys]
    )


def test_only_overlapping_shards_are_visited(ranges, db):
    create(ranges, "n", "k int, v int", "k", "numbers")
    create(ranges, "m", "k bigint", "k", "numbers")
    create(ranges, "w", 'k text COLLATE "C"', "k", "words")
    create(ranges, "icu", 'k text COLLATE "en-x-icu"', "k", "words")
    create(ranges, "i", "k timestamptz", "k", "instants")
    create(ranges, "r", "sensor int, at timestamptz", "sensor, at", "series")
    db.execute("SET TimeZone = 'Europe/Berlin'")
    for rest, shards in {
        "n WHERE k = 10": "s1",
        "n WHERE k IS NULL": "s0",
        "n WHERE k < 10": "s0 s2",
        "n WHERE k <= 10 AND k >= 10": "s1",
        "n WHERE 20 <= k": "s2 s3",
        "n WHERE k > 19": "s2 s3",
        "n WHERE k BETWEEN 10 AND 19 OR k < -5": "s0 s1",
        "n WHERE k < 0 OR v = 1": "s0 s1 s2 s3",
        "n JOIN m USING (k) WHERE m.k >= 30": "s2",
        "(SELECT k, count(*) FROM n GROUP BY k) AS counted WHERE k >= 30": "s2",
        "w WHERE k >= 'b' AND k < 'c'": "s1",
        "icu WHERE k >= 'b' AND k < 'c'": "s0 s1 s2 s3",
        "icu WHERE k = 'b'": "s1",
        "i WHERE k >= '2024-02-01 01:00+01'": "s3",
        "i WHERE k >= '2024-02-01 01:00'": "s2 s3",
        "i WHERE k >= date '2024-02-03'": "s3",
        "i WHERE k >= '02/03/2024'": "s0 s1 s2 s3",
        "r WHERE sensor = 1": "s0",
        "r WHERE sensor = 2": "s1 s2 s3",
        "r WHERE sensor = 2 AND at < '2024-01-02 00:00Z'": "s1",
        "r WHERE sensor IN (2, 3) AND at >= '2024-01-03 00:00Z'": "s3",
        "r WHERE at < '2024-01-01'": "s0 s1 s2 s3",
    }.items():
        assert visited(db, f"SELECT * FROM {rest}") == shards, rest
    assert visited(db, "UPDATE n SET v = 0 WHERE k >= %s AND k < %b", [10, 20]) == "s1"
    noon = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)
    assert (
        visited(db, "SELECT * FROM i WHERE k >= %b AND k < %t", [noon, noon.replace(day=9)]) == "s2"
    )
    db.execute("SET TimeZone = 'UTC'")
    assert visited(db, "SELECT * FROM i WHERE k >= '2024-02-01'") == "s3"
    joined = explained(db, "SELECT * FROM r a JOIN r b USING (at, sensor)")
    assert joined["Route"]["Tier"] == 2


def test_a_parameter_may_take_its_type_from_another_use(ranges):
    create(ranges, "c", "k timestamp, day date", "k", "clocks")
    ranges.ok("INSERT INTO c VALUES ('2024-01-01 01:00', '2024-01-01')")
    request = wire.extended("SELECT * FROM c WHERE day = $1 AND k >= $1", ["2024-01-01 23:00"])
    assert len(wire.rows(ranges.same(request, wire.SYNC))) == 1


@pytest.mark.parametrize("opening", ["SELECT", "BEGIN"])
def test_an_ordered_scan_leaves_later_shards_unread(ranges, cluster, db, opening):
    create(ranges, "n", "k int PRIMARY KEY, zero int", "k", "numbers")
    # Reading a row past 9 fails.
    ranges.ok("INSERT INTO n SELECT k, (k BETWEEN -5 AND 9)::int FROM generate_series(-5, 39) k")
    db.execute(opening)
    page = db.execute("SELECT k, 1 / zero FROM n WHERE k < 30 ORDER BY k LIMIT 8").fetchall()
    assert [k for k, _ in page] == list(range(-5, 3))
    for sql, order, read in [
        ("ORDER BY k LIMIT 3", "s0 s2 s1 s3", "s0"),
        ("ORDER BY k LIMIT 17", "s0 s2 s1 s3", "s0 s2 s1"),
        ("WHERE k < 30 ORDER BY k DESC LIMIT 10", "s3 s1 s2 s0", "s3"),
    ]:
        plan = explained(db, f"SELECT * FROM n {sql}", options=", ANALYZE")["Route"]
        assert plan["Method"] == "read in the order of their ranges"
        assert " ".join(plan["Shards"]) == order
        visits = plan["Steps"][0]["Shards"]
        assert " ".join(v["Shard"] for v in visits if v.get("Actual Rows")) == read, sql


COPIES = {
    "iso": ("", b"1\t2024-01-01 05:00+00\n2\t2024-01-02 00:00+00\n2\t\\N\n\\N\t2030-01-01\n"),
    "local": (
        "",
        b"2\t2024-01-02 05:00\n2\t2024-01-02 06:00\n2\t03/01/2024 12:00\n3\tepoch\n\\.\n",
    ),
    "csv": ("(FORMAT csv, HEADER, FORCE_NULL (at))", b'h,h\n2,"Jan 2, 2024 PST"\n2,""\n'),
    "long": (
        "",
        b"".join(b"2\t0%d/01/2024 00:00:00.%06d\n" % (1 + n % 4, n) for n in range(12000)),
    ),
    "bad": ("", b'2\t02/01/2024\n2\t04/01/2024\n2\t"soon\\\\\n2\t01/01/2024\n'),
}


@pytest.mark.parametrize("name", COPIES)
def test_copy_reads_keys_as_the_session_does(ranges, name):
    create(ranges, "r", "id serial, sensor int, at timestamptz", "sensor, at", "series")
    options, data = COPIES[name]
    for columns in ("sensor, at", "id, sensor, at"):
        ranges.ok("BEGIN; SET LOCAL TimeZone = 'Asia/Kolkata'; SET LOCAL DateStyle = 'SQL, DMY'")
        if columns.startswith("id"):
            mark = b"0," if "csv" in options else b"0\t"
            data = b"".join(
                (b"" if line == b"\\.\n" else mark) + line for line in data.splitlines(True)
            )
        pieces = [wire.message("d", data[at : at + 5000]) for at in range(0, len(data), 5000)]
        copy = wire.query(f"COPY r ({columns}) FROM STDIN {options}")
        replies = ranges.same(copy, *pieces, wire.COPY_DONE)
        assert bool(wire.error(replies)) == (name == "bad")
        ranges.ok("COMMIT")
    ranges.ok("SELECT * FROM r")


def test_binary_copy(ranges, cluster, db):
    create(ranges, "r", "at timestamptz, note text, sensor int", "sensor, at", "series")
    with db.cursor().copy("COPY r FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["timestamptz", "text", "int4"])
        for day in (1, 2, 3):
            copy.write_row([datetime.datetime(2024, 1, day, tzinfo=datetime.UTC), None, 2])
        copy.write_row([None, "no time", 4])
    assert [shard.value("SELECT count(*) FROM r") for shard in cluster.shards] == [1, 1, 1, 1]


def test_guards_keep_rows_on_their_shards(ranges, cluster):
    create(ranges, "r", "sensor int, at timestamptz", "sensor, at", "series")
    create(ranges, "w", "k varchar(8)", "k", "words")
    for table, row, key, owner in [
        ("r", "2, NULL", "2", 1),
        ("r", "NULL, now()", None, 0),
        ("r", "2, '2024-01-02 00:00Z'", "2, 2024-01-02 00:00Z", 2),
        ("r", "3, '-infinity'", "(3, -infinity)", 3),
        ("w", "'m''\\'", "m'\\", 2),
        ("w", "'Z'", "Z", 0),
    ]:
        assert cluster.router.value("SELECT shoal.shard_for(%s, %s)", [table, key]) == f"s{owner}"
        for shard in cluster.shards:
            insert = f"INSERT INTO {table} VALUES ({row})"
            if shard is cluster.shards[owner]:
                shard.sql(insert)
            else:
                with pytest.raises(psycopg.errors.FeatureNotSupported):
                    shard.sql(insert)


def test_index_entries_do_not_depend_on_the_time_zone(ranges, cluster, db):
    create(ranges, "i", "k timestamptz, code text UNIQUE, tag int", "k", "instants")
    db.execute("SELECT shoal.wait(shoal.create_index('i', 'tag'))")
    db.execute("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German")
    db.execute("INSERT INTO i VALUES ('2024-01-01 21:00', 'a', 1)")
    db.execute("SET TimeZone = 'America/Lima'; SET DateStyle = SQL")
    assert db.execute("SELECT code FROM i WHERE tag = 1").fetchall() == [("a",)]
    db.execute("DELETE FROM i WHERE code = 'a'")
    for shard in cluster.shards:
        assert not shard.sql("SELECT key FROM shoal.lookup_entry")
        assert not shard.sql("SELECT unnest(keys) FROM shoal.unique_entry")


def test_bounds_are_shown_and_merged(db):
    def shown():
        return db.execute(
            "SELECT shard, lower_bound, upper_bound FROM shoal.placements WHERE keyspace = 'shown'"
        ).fetchall()

    db.execute("SELECT shoal.create_keyspace('shown', 'text, date', strategy => 'range')")
    assert shown() == [("s0", None, None)]
    for at, shard in [("m", "s1"), ('"a, b", 2024-02-29', "s2"), ("x", "s1")]:
        assert db.execute("SELECT shoal.split('shown', %s, %s)", [at, shard]).fetchone() == (None,)
    middle = '"a, b", 2024-02-29'
    assert shown() == [
        ("s0", None, middle),
        ("s2", middle, "m"),
        ("s1", "m", "x"),
        ("s1", "x", None),
    ]
    db.execute("SELECT shoal.merge('shown', 'm')")
    db.execute("SELECT shoal.merge('shown', %s, 's3')", [middle])
    assert shown() == [("s3", None, "x"), ("s1", "x", None)]


def test_bad_input(ranges, db):
    db.execute("CREATE TABLE t (a int, b date, c timestamptz, f float8)")
    before = db.execute("TABLE shoal.placements").fetchall()
    for call, state in {
        "create_keyspace('x', 'float8', 'range')": "0A000",
        "create_keyspace('x', 'int, nothing', 'range')": "42704",
        "create_keyspace('x', 'int,', 'range')": "42601",
        "create_keyspace('x', 'date')": "0A000",
        "create_keyspace('days', 'timestamp', 'range')": "42710",
        "distribute('t', 'b')": "0A000",
        "distribute('t', 'a, c')": "0A000",
        "distribute('t', 'a, b', 'series')": "42804",
        "distribute('t', 'a', 'series')": "42804",
        "distribute('t', 'f', 'numbers')": "42804",
        "distribute('t', 'a, z', 'series')": "42703",
        "distribute('t', 'a, a', 'series')": "42701",
        "split('nowhere', '1', 's1')": "42704",
        "split('shoal_index', '1', 's1')": "42809",
        "split('numbers', 'one', 's1')": "22P02",
        "split('numbers', NULL, 's1')": "22004",
        "split('numbers', '5', 's9')": "42704",
        "split('numbers', '5', 's1', max_rate => 0)": "22023",
        "split('series', '1, 2024-01-01, 3', 's1')": "22023",
        "merge('numbers', '5')": "22023",
        "auto_split('numbers', '1kB')": "22023",
        "auto_split('numbers', 'large')": "22023",
    }.items():
        with pytest.raises(psycopg.Error) as caught:
            db.execute(f"SELECT shoal.{call}")
        assert caught.value.sqlstate == state, call
    assert db.execute("TABLE shoal.placements").fetchall() == before
