"""The start of a connection: versions, parameters and failed logins."""

import struct

import psycopg
import pytest

from harness import wire
from harness.twins import Twins


def greetings(cluster, plain, **options):
    return [wire.Socket(endpoint).log_in(**options) for endpoint in (cluster.router, plain)]


def reported(greeting):
    return sorted(reply for reply in greeting if reply[0] != "K")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"application_name": "app", "TimeZone": "Asia/Tokyo", "DateStyle": "iso, dmy"},
        {"client_encoding": "'utf-8'"},
        {"client_encoding": "latin1"},
        {"options": r"-c timezone=America/Lima --application-name=two\ words -cdatestyle=sql"},
        {"version": wire.VERSION_3_0 + 9},
        {"_pq_.unknown": "on"},
    ],
    ids=str,
)
def test_greeting(cluster, plain, options):
    actual, expected = greetings(cluster, plain, **options)
    assert wire.kinds(expected).endswith("KZ")
    assert wire.kinds(actual) == wire.kinds(expected)
    if "version" in options:  # A server may offer a later one than the router's 3.0.
        expected[0] = ("v", wire.VERSION_3_0.to_bytes(4) + bytes(4))
    assert reported(actual) == reported(expected)


@pytest.mark.parametrize(
    ("options", "sqlstate"),
    [
        ({"password": "wrong"}, "28P01"),
        ({"user": "nobody"}, "28P01"),
        ({"user": ""}, "28000"),
        ({"database": "missing"}, "3D000"),
        ({"timezone": "Nowhere/Land"}, "22023"),
        ({"options": "-c no_such_setting=1"}, "42704"),
        ({"version": 4 << 16}, "0A000"),
    ],
    ids=str,
)
def test_refused_login(cluster, plain, options, sqlstate):
    for greeting in greetings(cluster, plain, **options):
        error = wire.error(greeting)
        assert (error["S"], error["C"]) == ("FATAL", sqlstate)


def test_start_up_settings_are_the_defaults_on_every_shard(cluster, plain, shop):
    twins = Twins(cluster, plain, options="-c work_mem=7MB", timezone="Asia/Tokyo")
    show = "SELECT current_setting('work_mem'), current_setting('timezone') FROM customers"
    for step in "SELECT 1", "SET work_mem = '9MB'", "RESET work_mem", "DISCARD ALL":
        twins.ok(step)
        twins.ok(show)
        shop.ok(show)


def test_keys_in_another_encoding(cluster, plain, twins):
    twins.ok("CREATE TABLE words (k text)")
    twins.distribute("words", "k")
    words = ["é", "àb", "ÿ", "çà", "über", "ñ"]
    latin = Twins(cluster, plain, client_encoding="LATIN1")
    for word in words:
        latin.ok(f"INSERT INTO words VALUES ('{word}')".encode("latin1"))
        find = f"SELECT k FROM words WHERE k = '{word}'"
        assert twins.ok(find) == [(word.encode(),)]
        assert latin.ok(find.encode("latin1")) == [(word.encode("latin1"),)]
    assert wire.error(twins.same(wire.query(b"SELECT k FROM words WHERE k = '\xff'")))


def test_encryption_that_is_not_offered(cluster):
    client = wire.Socket(cluster.router)
    for code in wire.GSS_CODE, wire.SSL_CODE:
        client.send(struct.pack("!ii", 8, code))
        assert client.input.read(1) == b"N"
    assert wire.kinds(client.log_in()).endswith("Z")


def test_an_oversized_start_up_message_is_refused(cluster):
    replies = wire.Socket(cluster.router).exchange(struct.pack("!ii", 1 << 30, wire.VERSION_3_0))
    assert wire.kinds(replies) in ("", "E")


def test_a_silent_client_is_dropped(cluster):
    client = wire.Socket(cluster.start_router(login_timeout=1))
    assert wire.kinds(client.read_until()) in ("", "E")


def test_time_zones_whose_times_cannot_be_read_back_are_refused(cluster, db):
    db.execute("CREATE TABLE visits (guest int, at timestamptz UNIQUE)")
    db.execute("SELECT shoal.distribute('visits', 'guest')")
    db.execute("INSERT INTO visits VALUES (0, to_timestamp(0))")
    for zone in "-14.75", "'<+30>-3:59<+40>,J100,J300'", "'Etc/GMT-14'":
        db.execute(f"SET TIME ZONE {zone}")
        db.execute("UPDATE visits SET guest = 1 - guest")
    for zone in "-100", "'UTC-20'", "'AAA1BBB100'":
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot use time zone"):
            cluster.router.sql(f"SET TIME ZONE {zone}; UPDATE visits SET guest = 1 - guest")
    assert db.execute("SELECT guest, at = to_timestamp(0) FROM visits").fetchall() == [(1, True)]
