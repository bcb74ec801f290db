"""What PostgreSQL 16, 17 and 18 have added or changed. Run with POSTGRES=18."""

import psycopg
import pytest

from harness import sql_file
from harness.jobs import clean_up, finish
from harness.observe import assert_placed, stored_rows
from harness.postgres import MAJOR, PROGRAMS
from harness.process import run

pytestmark = pytest.mark.skipif(MAJOR < 18, reason="needs PostgreSQL 18")

FOLDER = sql_file.FOLDER / "newer"
MEMBERSHIPS = """SELECT roleid::regrole::text, member::regrole::text, grantor::regrole::text,
                        admin_option, inherit_option, set_option FROM pg_auth_members"""


@pytest.mark.parametrize("mode", ["simple", "extended"])
def test_statements(cluster, plain, twins, mode):
    for server in [*cluster.shards, plain]:
        server.sql((FOLDER / "schema.sql").read_text())
    if failures := sql_file.run(twins, FOLDER / "statements.sql", mode):
        pytest.fail("\n\n".join(failures), pytrace=False)


def copy_in(db, statement, data):
    with db.cursor().copy(statement) as copy:
        copy.write(data)


def test_copy(cluster, db):
    db.execute("CREATE TABLE t (k int, note text); SELECT shoal.distribute('t', 'k')")
    data = "".join(f"{n:#x},a\n{n:#o},b\n-{n:#_b},c\n{n}_000,d\n" for n in range(1, 20))
    copy_in(db, "COPY t FROM STDIN (FORMAT csv, FORCE_NULL *)", data + '"",e\n')
    assert db.execute("SELECT count(*), sum(k) FROM t").fetchone() == (77, 190 * 1001)
    assert_placed(cluster, "t", "k")


def test_new_clients(cluster):
    def psql(options):
        command = [PROGRAMS / "psql", "-XAtc", "SELECT 1", options]
        return run(command, cluster.router.env, check=False)

    assert psql("max_protocol_version=3.2").stdout == "1\n"
    assert "only supports protocol version 3.0" in psql("min_protocol_version=3.2").stderr


def test_a_transaction_that_times_out_commits_nowhere(cluster, db, accounts):
    db.execute("SET transaction_timeout = '1s'; BEGIN; UPDATE accounts SET balance = 0")
    with pytest.raises(psycopg.Error) as raised:
        db.execute("SELECT pg_sleep(60)")
    assert raised.value.sqlstate == "25P04"
    assert cluster.router.value("SELECT sum(balance) FROM accounts") == 10000


def test_a_new_shard_and_a_move(new_cluster):
    cluster = new_cluster(1)
    router = cluster.router
    cluster.home.sql(
        """CREATE TABLE named (k int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2), n int);
        CREATE TABLE nameless (k int, twice int GENERATED ALWAYS AS (n * 2), n int);
        CREATE TABLE stored (k int, twice int GENERATED ALWAYS AS (n * 2) STORED, n int)"""
    )
    cluster.home.sql(
        """CREATE ROLE staff; CREATE ROLE ann; CREATE ROLE boss; CREATE ROLE aide;
        GRANT staff TO boss WITH ADMIN TRUE, INHERIT FALSE;
        GRANT staff TO aide WITH ADMIN TRUE GRANTED BY boss;
        GRANT staff TO ann WITH SET FALSE GRANTED BY aide;
        GRANT staff TO ann WITH INHERIT FALSE"""
    )
    for table in "named", "nameless", "stored":
        router.sql(f"SELECT shoal.distribute('{table}', 'k')")
        router.sql(f"INSERT INTO {table} (k, n) SELECT n, n FROM generate_series(1, 40) n")
    cluster.add_shard(cluster.start_server())
    first, second = stored_rows(cluster, MEMBERSHIPS)
    assert first == second

    # Each would make the application's updates fail.
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="has virtual columns"):
        finish(router, "rebalance()")
    router.sql("DROP TABLE nameless")
    cluster.home.sql("CREATE PUBLICATION mine FOR ALL TABLES")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="mine leaves out its generated"):
        finish(router, "rebalance()")
    cluster.home.sql("DROP PUBLICATION mine")

    job = finish(router, "rebalance()")
    for table in "named", "stored":
        router.sql(f"UPDATE {table} SET n = n + 1; DELETE FROM {table} WHERE k > 30")
    finish(router, f"revert({job})")
    clean_up(cluster)
    for table in "named", "stored":
        rows = [(k, 2 * k + 2, k + 1) for k in range(1, 31)]
        assert cluster.home.sql(f"SELECT * FROM {table} ORDER BY k") == rows
