"""Corners of the protocol in which a router could easily differ from one server."""

from harness import wire
from harness.wire import SYNC, bind, close, execute, extended, parse


def test_a_statement_is_complete_before_its_commit_fails(twins):
    twins.ok("CREATE TABLE parent (k int PRIMARY KEY)")
    twins.ok("CREATE TABLE child (k int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)")
    twins.ok("CREATE TABLE at_home (k int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    twins.cluster.client.ok(
        "SELECT shoal.distribute('parent', 'k'), shoal.distribute('child', 'k')"
    )
    for sql in [
        "INSERT INTO at_home VALUES (1), (1)",
        "INSERT INTO child VALUES (1)",
        "INSERT INTO child VALUES (1) RETURNING k",
        "INSERT INTO child VALUES (1), (2), (3), (4), (5), (6)",
    ]:
        expected, actual = (
            side.client.exchange(extended(sql), SYNC) for side in (twins.plain, twins.cluster)
        )
        assert wire.kinds(expected).endswith("CEZ")
        assert wire.kinds(actual) == wire.kinds(expected), sql
        assert dict(actual)["C"] == dict(expected)["C"]
        assert wire.error(actual).keys() <= wire.error(expected).keys()


def test_only_63_bytes_of_a_name_count(twins):
    name = "n" * 63
    twins.same(parse("SELECT 1", name + "a"), SYNC)
    assert wire.error(twins.same(parse("SELECT 2", name + "b"), SYNC))["C"] == "42P05"
    run = bind(statement=name + "c", portal=name + "d") + execute(name + "e")
    assert wire.rows(twins.same(run, close("S", name + "f"), SYNC)) == [(b"1",)]
    assert wire.error(twins.same(run, SYNC))["C"] == "26000"


def test_a_prepared_statement_keeps_the_times_that_it_was_parsed_with(twins):
    twins.ok("CREATE TABLE events (k int, at timestamptz, note text)")
    twins.distribute("events", "k")
    twins.ok("SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'")
    twins.ok(
        "INSERT INTO events SELECT i, timestamptz '2024-01-02' + i * interval '1 hour' "
        "FROM generate_series(1, 20) i"
    )
    statements = [
        "SELECT timestamptz '2024-01-02 03:00', '01/02/2024'::date, '12:00'::timetz, '01/02/2024'",
        "SELECT count(*), max(at) FROM events WHERE at < '2024-01-02 10:00'",
        "SELECT k FROM events WHERE at = ANY('{2024-01-02 05:00}') AND '1234' IS NOT NULL",
        "SELECT '2024-01-02 03:00'::text::timestamptz, interval '100 days'",
        "INSERT INTO events VALUES (99, '2025-03-04 05:00', '2025-03-04 05:00') RETURNING *",
    ]
    for number, sql in enumerate(statements):
        twins.same(parse(sql, f"s{number}"), SYNC)
        twins.ok(f"PREPARE p{number} AS {sql}")

    twins.ok("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German, DMY'")
    for number in range(len(statements)):
        assert wire.rows(twins.same(bind(statement=f"s{number}"), execute(), SYNC))
    twins.ok("BEGIN ISOLATION LEVEL REPEATABLE READ")
    twins.ok("SET LOCAL TimeZone = 'America/Lima'")
    for number in range(len(statements)):
        assert twins.ok(f"EXECUTE p{number}")
    twins.ok("SHOW TimeZone")
    twins.ok("COMMIT")
