"""Work that a statement leaves for other shards runs with the administrator's rights."""

import psycopg
import pytest

INSERT = "INSERT INTO t (k, v) VALUES (%s, %s)"


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE DOMAIN checked AS int CHECK (as_keeper(VALUE) > 0);"
        + "CREATE TABLE t (k int, v int UNIQUE, other checked[] DEFAULT '{1}')",
        "CREATE TABLE t (k int, v int); CREATE UNIQUE INDEX ON t (as_keeper(v))",
        "CREATE TABLE t (k int, v int); CREATE UNIQUE INDEX ON t (v) WHERE as_keeper(v) > 0",
        "CREATE TABLE t (k int, v int UNIQUE);"
        + "CREATE FUNCTION to_t(text) RETURNS t RETURN (as_keeper(1), 1)::t;"
        + "CREATE CAST (text AS t) WITH FUNCTION to_t",
    ],
    ids=["domain", "expression", "predicate", "cast"],
)
def test_the_owners_code_runs_only_as_the_owner(cluster, db, definition):
    db.execute(
        "CREATE ROLE keeper; GRANT CREATE ON SCHEMA public TO keeper; SET ROLE keeper;"
        "CREATE FUNCTION as_keeper(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$"
        " BEGIN ASSERT current_user = 'keeper'; RETURN $1; END $$;"
        f"{definition}; RESET ROLE"
    )
    db.execute("SELECT shoal.distribute('t', 'k')")
    first, second, *_ = cluster.keys("t")
    db.execute("SET ROLE keeper")
    db.execute(INSERT, [first, 7])
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute(INSERT, [second, 7])


@pytest.fixture
def keys(cluster, db):
    db.execute("CREATE TABLE t (k int, v int UNIQUE); SELECT shoal.distribute('t', 'k')")
    return cluster.keys("t")


def test_no_message_shows_the_secret(cluster, db, keys):
    secret = cluster.home.value("SELECT secret FROM shoal.cluster")
    words = []

    def hear(notice):
        words.extend(f"{notice.message_primary} {notice.message_detail}".split())

    db.add_notice_handler(hear)
    db.execute(
        "SET client_min_messages = log; SET debug_print_plan = on; SET log_statement = 'all'"
    )
    db.execute("SET plan_cache_mode = force_custom_plan; SET debug_pretty_print = off")
    for key in keys:
        db.execute(INSERT, [key, key])
    heard = "".join(words)
    assert "PLANNEDSTMT" in heard
    assert secret not in heard
    assert "".join(map(str, secret.encode())) not in heard


def test_no_context_shows_the_secret(cluster, db, keys):
    db.execute("CREATE ROLE noisy SUPERUSER LOGIN PASSWORD 'loud'")
    db.execute("ALTER ROLE noisy SET log_parameter_max_length_on_error = -1")
    noisy = cluster.router.connect(user="noisy", password="loud")
    noisy.execute(INSERT, [keys[0], 1])
    noisy.execute("SET log_parameter_max_length_on_error = -1")
    with pytest.raises(psycopg.NotSupportedError, match="log_parameter") as refusal:
        noisy.execute(INSERT, [keys[0], 2])
    assert refusal.value.diag.context is None
