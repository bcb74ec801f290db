"""now() is one value in a transaction. tests/sql/clock.sql covers the forms that it can take."""

import contextlib

import psycopg
import pytest

KEYS = range(1, 25)


@pytest.fixture
def events(cluster, db):
    """Makes a sharded table and a home table with defaults. Gives one key of each shard."""
    db.execute("CREATE TABLE events (k int, at timestamptz DEFAULT now(), note text)")
    db.execute("CREATE TABLE log (LIKE events INCLUDING DEFAULTS)")
    db.execute("SELECT shoal.distribute('events', 'k')")
    return cluster.keys("events")


def values(db, query, parameters=None, **options):
    return {value for row in db.execute(query, parameters, **options) for value in row}


def fill(db):
    db.execute("INSERT INTO events (k) VALUES " + ", ".join(f"({k})" for k in KEYS))


def test_a_lone_statement_has_one_time(db, events):
    fill(db)
    [written] = values(db, "SELECT at FROM events")
    [read] = values(db, "SELECT now(), statement_timestamp(), 'now'::timestamptz FROM events")
    [updated] = values(db, "UPDATE events SET at = DEFAULT RETURNING at")
    assert written < read < updated


@pytest.mark.parametrize("first", range(4))
def test_each_transaction_has_its_own_time(db, events, first):
    times = []
    for _ in range(3):
        with db.transaction():
            seen = set()
            for key in events[first:] + events[:first]:
                insert = "INSERT INTO events (k) VALUES (%s) RETURNING at, now()"
                seen |= values(db, insert, [key], prepare=True)
            seen |= values(db, "INSERT INTO log (k) VALUES (1) RETURNING at", prepare=True)
            [time] = seen | values(db, "SELECT now()")
        times.append(time)
    assert times == sorted(set(times))


def test_the_statement_time_moves_on(db, events):
    fill(db)
    with db.transaction():
        [start] = values(db, "SELECT now() FROM events")
        [first] = values(db, "SELECT statement_timestamp() FROM events")
        [second] = values(db, "SELECT statement_timestamp() FROM events")
        assert start < first < second
        assert values(db, "SELECT now() FROM events") == {start}


@pytest.mark.parametrize("clock", ["now()", "statement_timestamp()", "'now'::timestamptz"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT {clock} FROM events ORDER BY k LIMIT 20",
        "SELECT min({clock}), max({clock}), {clock} FROM events",
        "SELECT DISTINCT {clock} FROM events UNION SELECT {clock} FROM log",
        "SELECT * FROM (SELECT max({clock}) FROM events WHERE k = {key}) one,"
        " (SELECT {clock} FROM log) home",
    ],
)
def test_a_gathered_statement_has_one_time(db, events, clock, query):
    fill(db)
    db.execute("INSERT INTO log DEFAULT VALUES")
    times = []
    for block in (contextlib.nullcontext, db.transaction) * 2:
        with block():
            [time] = values(db, query.format(clock=clock, key=events[1]))
        times.append(time)
    assert times == sorted(set(times))


@pytest.mark.parametrize(
    "write",
    [
        "INSERT INTO events (k) SELECT k + 1 FROM events WHERE now() IS NOT NULL",
        "INSERT INTO events SELECT k FROM generate_series(1, 24) k",
        "INSERT INTO events (k, note) SELECT 1, max(k) FROM events",
        "INSERT INTO log (k) SELECT k FROM events",
        "UPDATE events SET at = DEFAULT WHERE k > (SELECT min(k) FROM events)",
    ],
)
def test_a_gathered_write_has_one_time(db, events, write):
    fill(db)
    assert len(values(db, write + " RETURNING at, now()")) == 1
    with db.transaction():
        first = values(db, f"SELECT now() FROM events WHERE k = {events[1]}")
        assert values(db, write + " RETURNING at, now()") == first


def test_a_literal_in_a_cached_shape(db, events):
    with db.transaction():
        fill(db)
        query = "SELECT count(*) FROM events WHERE at = '{}'::timestamptz"
        assert values(db, query.format("epoch")) == {0}
        assert values(db, query.format("now")) == {len(KEYS)}


def test_a_key_computed_from_the_time(db, events):
    microsecond = "extract(microseconds FROM now())"
    db.execute(f"INSERT INTO events (k) VALUES ({microsecond})")
    assert values(db, "SELECT k = extract(microseconds FROM at) FROM events") == {True}


def test_the_keeper_gets_the_text_as_it_is(db, events):
    fill(db)
    query = "SELECT current_query(), now() FROM events WHERE k = {}"
    with db.transaction():
        keeper, other = (query.format(key) for key in events[1:3])
        assert db.execute(keeper).fetchone()[0] == keeper
        assert "shoal.now(" in db.execute(other).fetchone()[0]
    assert db.execute(other).fetchone()[0] == other


@pytest.mark.parametrize("table", ["events", "log"])
@pytest.mark.parametrize(
    "options", ["FORMAT text", "DELIMITER '-'", "FORMAT csv, HEADER MATCH", "FORMAT binary"]
)
def test_copy(db, events, table, options):
    db.execute(f"ALTER TABLE {table} ADD day text DEFAULT CURRENT_DATE || E'\"\\\\,\\n'")
    db.execute(f"ALTER TABLE {table} ADD nothing date DEFAULT nullif(CURRENT_DATE, CURRENT_DATE)")
    with db.transaction():
        [time] = values(db, f"INSERT INTO events (k) VALUES ({events[1]}) RETURNING at")
        with db.cursor().copy(f"COPY {table} (k) FROM STDIN ({options})") as copy:
            if "binary" in options:
                copy.set_types(["int4"])
                for key in KEYS:
                    copy.write_row([key])
            else:
                data = "k\n" * ("HEADER" in options) + "\n".join(map(str, KEYS))
                for character in data:
                    copy.write(character)
    assert values(db, f"SELECT k FROM {table}") == set(KEYS)
    rows = set(db.execute(f"SELECT at, day, nothing FROM {table}"))
    assert rows == {(time, f'{time.date()}"\\,\n', None)}


@pytest.mark.parametrize("row", ["{}", "{}\ta\tb"])
def test_a_bad_row_in_copy_keeps_its_error(db, events, row):
    def failure(table):
        with (
            pytest.raises(psycopg.errors.BadCopyFileFormat) as caught,
            db.cursor().copy(f"COPY {table} (k, note) FROM STDIN") as copy,
        ):
            copy.write(f"1\tgood\n{row.format(events[2])}\n")
        return caught.value.diag.message_primary, caught.value.diag.context.replace(table, "")

    assert failure("events") == failure("log")


def test_the_time_survives_any_datestyle(cluster, db, events):
    """This zone is written CST, which reads back as a zone in America."""
    client = cluster.router.connect(options="-c DateStyle=SQL,DMY -c TimeZone=Asia/Shanghai")
    with client.transaction():
        fill(client)
        with client.cursor().copy("COPY events (k) FROM STDIN") as copy:
            for key in KEYS:
                copy.write_row([key])
    assert len(values(db, "SELECT at FROM events")) == 1


def test_rights_are_kept(db, events):
    fill(db)
    db.execute("CREATE VIEW timed AS SELECT now() FROM events; CREATE ROLE reader")
    db.execute("GRANT SELECT ON timed TO reader; GRANT INSERT (k) ON events TO reader")

    def as_reader(action):
        with db.transaction():
            db.execute("SET LOCAL ROLE reader")
            return action()

    def read():
        return values(db, "TABLE timed")

    for action in (read, lambda: fill(db)):
        with pytest.raises(psycopg.errors.FeatureNotSupported) as caught:
            as_reader(action)
        assert caught.value.diag.message_hint
    db.execute("GRANT SELECT, INSERT (at) ON events TO reader")
    as_reader(lambda: fill(db))
    assert len(as_reader(read)) == 1
    db.execute("ALTER TABLE events ENABLE ROW LEVEL SECURITY")
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        as_reader(read)
    db.execute("ALTER VIEW timed SET (security_invoker)")
    assert as_reader(read) == set()


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM recent",
        "INSERT INTO log SELECT * FROM generate_series(1, 2)",
        "COPY jittered (k) FROM STDIN",
    ],
)
def test_refusals(db, events, statement):
    db.execute("CREATE VIEW recent AS SELECT * FROM log WHERE at < now()")
    db.execute("CREATE TABLE jittered (k int, at date DEFAULT CURRENT_DATE + (9 * random())::int)")
    with pytest.raises(psycopg.errors.FeatureNotSupported) as caught, db.transaction():
        db.execute(f"INSERT INTO events (k) VALUES ({events[1]})")
        db.execute(statement)
    assert "the transaction's time" in caught.value.diag.message_primary
