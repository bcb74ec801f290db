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


def test_no_client_is_shown_the_plans_that_hold_the_secret(cluster, db):
    db.execute("CREATE TABLE t (k int, v int UNIQUE); SELECT shoal.distribute('t', 'k')")
    keys = cluster.keys("t")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute("SET client_min_messages = log; SET debug_print_plan = on")
    for key in keys:
        db.execute(INSERT, [key, key])
    db.execute("DO $$ BEGIN RAISE LOG 'heard'; END $$")
    assert notices == ["heard"]
