"""Tables that hold rows are distributed, replicated and brought home, while they are in use."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from harness.jobs import await_job, clean_up, finish
from harness.observe import assert_placed, stored_rows, wait_for_event
from harness.process import wait_for

SHOP = """
CREATE TABLE tenants (id bigserial PRIMARY KEY, spent int NOT NULL DEFAULT 0);
CREATE TABLE users (id bigserial PRIMARY KEY, tenant_id bigint NOT NULL REFERENCES tenants,
                    email text NOT NULL UNIQUE, team text);
CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                     tenant_id bigint NOT NULL REFERENCES tenants,
                     user_id bigint NOT NULL REFERENCES users ON DELETE CASCADE,
                     total int NOT NULL);
CREATE TABLE refunds (id bigserial PRIMARY KEY, tenant_id bigint REFERENCES tenants);
INSERT INTO tenants (spent) SELECT 0 FROM generate_series(1, 40);
INSERT INTO users (tenant_id, email, team)
SELECT 1 + n % 40, 'old' || n, 'team' || n / 2 FROM generate_series(1, 400) n;
INSERT INTO users (tenant_id, email) VALUES (5, 'admin');
INSERT INTO orders (tenant_id, user_id, total) SELECT tenant_id, id, 0 FROM users;
"""
KEYS = {"refunds": "tenant_id", "tenants": "id", "users": "tenant_id", "orders": "tenant_id"}
NUMBERS = itertools.count()
BALANCE = "SELECT (SELECT sum(spent) FROM tenants) - (SELECT sum(total) FROM orders)"
TRIGGERS = (
    "SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid >= 'tenants'::regclass ORDER BY 1"
)


def value(db, sql, parameters=None):
    return db.execute(sql, parameters).fetchone()[0]


@pytest.fixture(autouse=True)
def cleaned_up(cluster):
    yield
    clean_up(cluster)


def distribute_shop(db):
    with db.transaction():
        jobs = [value(db, "SELECT shoal.distribute(%s, %s)", pair) for pair in KEYS.items()]
        db.execute("SELECT shoal.create_index('users', 'team')")
    assert jobs == [None] + 3 * [jobs[1]]
    return jobs[1]


def standings(db):
    rows = db.execute("SELECT name, distribution, keyspace, key::text[] FROM shoal.tables")
    return {name: tuple(part for part in rest if part) for name, *rest in rows}


def shells(cluster, table):
    return [
        shard.connect(options="-c shoal.broadcast=on").execute(f"TABLE {table}").fetchall()
        for shard in cluster.shards[1:]
    ]


@contextlib.contextmanager
def traffic(router, *steps):
    """Repeats each step, with a connection and a number, until the block ends. None may fail."""
    is_over = threading.Event()
    started = threading.Barrier(len(steps) + 1)

    def repeat(step):
        with router.connect() as db:
            started.wait()
            while not is_over.wait(0.02):
                step(db, next(NUMBERS))

    with ThreadPoolExecutor(len(steps)) as pool:
        clients = [pool.submit(repeat, step) for step in steps]
        try:
            started.wait()
            yield
        finally:
            is_over.set()
        for client in clients:
            client.result()


class Customers:
    """Uses the shop as an ORM would, and remembers what it was told."""

    def __init__(self):
        self.emails = {n: f"old{n}" for n in range(1, 401)} | {401: "admin"}

    def sign_up(self, db, n):
        tenant = 1 + n % 40
        with db.transaction():
            insert = "INSERT INTO users (tenant_id, email) VALUES (%s, %s) RETURNING id"
            user = value(db, insert, [tenant, f"new{n}"])
            db.execute("INSERT INTO orders VALUES (DEFAULT, %s, %s, 5)", [tenant, user])
            db.execute("UPDATE tenants SET spent = spent + 5 WHERE id = %s", [tenant])
        self.emails[user] = f"new{n}"

    def rename(self, db, n):
        user = 1 + n % 400
        assert value(db, "SELECT id FROM users WHERE email = %s", [self.emails[user]]) == user
        with pytest.raises(errors.UniqueViolation):
            db.execute("INSERT INTO users VALUES (DEFAULT, %s, %s)", [1 + n % 7, self.emails[user]])
        db.execute("UPDATE users SET email = %s WHERE id = %s", [f"renamed{n}", user])
        self.emails[user] = f"renamed{n}"

    def audit(self, db, n):
        upsert = """INSERT INTO users (tenant_id, email) VALUES (3, 'admin')
                    ON CONFLICT (email) DO UPDATE SET team = %s RETURNING id"""
        assert value(db, upsert, [str(n)]) == 401
        assert value(db, BALANCE) == 0

    @contextlib.contextmanager
    def shopping(self, cluster, db):
        with traffic(cluster.router, self.sign_up, self.rename, self.audit):
            yield
        assert sorted(db.execute("SELECT id, email FROM users")) == sorted(self.emails.items())
        assert value(db, "SELECT count(*) FROM orders") == len(self.emails)


def test_a_shop_is_adopted_and_handed_back_while_it_is_used(cluster, db):
    db.execute(SHOP)
    db.execute("CREATE MATERIALIZED VIEW sales AS SELECT count(*) FROM orders")
    triggers = cluster.home.sql(TRIGGERS)
    customers = Customers()

    with customers.shopping(cluster, db):
        job = distribute_shop(db)
        assert standings(db)["users"] == ("sharded", "integer", ["tenant_id"])
        db.execute("SELECT shoal.wait(%s)", [job])
    assert all(stored_rows(cluster, "SELECT id FROM orders"))
    for user in range(1, 9):
        assert value(db, "SELECT count(*) FROM users WHERE team = %s", [f"team{user}"]) == 2
        with pytest.raises(errors.UniqueViolation):
            db.execute("INSERT INTO users VALUES (%s, 1, 'explicit')", [user])
    # The sequence comes back to ids that rows had before the job.
    last = value(db, "SELECT last_value FROM users_id_seq")
    db.execute("SELECT setval('users_id_seq', 1)")
    for _ in range(8):
        with pytest.raises(errors.UniqueViolation):
            db.execute("INSERT INTO users VALUES (DEFAULT, 1, 'generated')")
    db.execute("SELECT setval('users_id_seq', %s)", [last])
    with pytest.raises(errors.ForeignKeyViolation, match="tenant-local"):
        db.execute("INSERT INTO orders VALUES (DEFAULT, 1, 1, 0)")

    with customers.shopping(cluster, db):
        back = finish(cluster.router, f"revert({job})")
    assert not value(db, "SELECT copied_bytes FROM shoal.jobs WHERE id = %s", [back])
    assert set(standings(db).values()) == {("home",)}
    assert cluster.home.sql(TRIGGERS) == triggers
    assert shells(cluster, "users") == [[], [], []]
    assert stored_rows(cluster, "TABLE shoal.unique_entry") == [[], [], [], []]
    db.execute("REFRESH MATERIALIZED VIEW sales")
    assert value(db, "TABLE sales") == len(customers.emails)


def test_a_row_of_another_tenant_fails_the_job_and_changes_nothing(cluster, db):
    db.execute(SHOP + "UPDATE orders SET tenant_id = 1 WHERE id = 7")
    triggers = cluster.home.sql(TRIGGERS)
    with pytest.raises(errors.ForeignKeyViolation) as failure:
        db.execute("SELECT shoal.wait(%s)", [distribute_shop(db)])
    assert "(user_id)=(7)" in failure.value.diag.message_detail
    assert "scope_foreign_key" in failure.value.diag.message_hint
    assert set(standings(db).values()) == {("home",)}
    assert cluster.home.sql(TRIGGERS) == triggers
    assert value(db, "SELECT count(*) FROM orders") == 401


def test_related_tables_are_adopted_one_after_another(cluster, db):
    db.execute(SHOP)
    with Customers().shopping(cluster, db):
        db.execute("SELECT shoal.distribute('users', 'tenant_id')")
        finish(cluster.router, "distribute('tenants', 'id')")
    db.execute("UPDATE orders SET tenant_id = 1 WHERE id = 7")
    with pytest.raises(errors.ForeignKeyViolation):
        finish(cluster.router, "distribute('orders', 'tenant_id')")
    db.execute("UPDATE orders SET tenant_id = 8 WHERE id = 7")
    job = finish(cluster.router, "distribute('orders', 'tenant_id')")
    assert value(db, "SELECT is_mirrored FROM shoal.jobs WHERE id = %s", [job])

    db.execute("SET shoal.cross_shard = error")
    join = "SELECT count(*) FROM orders JOIN users ON users.id = user_id WHERE users.tenant_id = 8"
    assert value(db, join) >= 10


def test_a_key_is_changed_by_one_call(cluster, db):
    db.execute("""
        CREATE TABLE visits (id serial, page text, day int) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF visits FOR VALUES FROM (0) TO (5);
        CREATE TABLE late PARTITION OF visits DEFAULT;
        SELECT shoal.distribute('visits', 'id');
        INSERT INTO visits (page, day) SELECT n % 30, n % 10 FROM generate_series(1, 200) n""")
    pages = [str(n % 30) for n in range(1, 201)]

    def visit(client, n):
        client.execute("INSERT INTO visits (page, day) VALUES (%s, %s)", [str(n), n % 10])
        pages.append(str(n))

    with traffic(cluster.router, visit):
        finish(cluster.router, "distribute('visits', 'page')")
        clean_up(cluster)
    assert standings(db)["late"] == ("sharded", "text", ["page"])
    assert sorted(page for (page,) in db.execute("SELECT page FROM visits")) == sorted(pages)
    assert_placed(cluster, "visits", "page")


def test_placing_a_table_fails_no_writer_of_a_reference_table(cluster, db):
    db.execute("CREATE TABLE rates (rate int); SELECT shoal.replicate('rates')")
    db.execute("CREATE TABLE fresh (k int)")
    with cluster.home.connect() as holder, ThreadPoolExecutor(1) as pool:
        holder.execute("SELECT pg_advisory_lock(1)")
        insert = "INSERT INTO rates SELECT 1 FROM pg_advisory_xact_lock(1)"
        writing = pool.submit(cluster.router.sql, insert)
        wait_for_event([cluster.home], "advisory")
        db.execute("SELECT shoal.distribute('fresh', 'k')")
        holder.execute("SELECT pg_advisory_unlock(1)")
        writing.result()
    assert stored_rows(cluster, "TABLE rates") == 4 * [[(1,)]]


@pytest.mark.parametrize(
    ("call", "returning", "copies"),
    [("distribute('fresh', 'k')", "RETURNING k", 1), ("replicate('fresh')", "", 4)],
)
def test_a_write_follows_a_table_that_is_placed_under_it(cluster, db, call, returning, copies):
    db.execute("CREATE TABLE fresh (k int)")
    insert = f"INSERT INTO fresh SELECT generate_series(1, 20) {returning}"
    with cluster.router.connect() as writer, ThreadPoolExecutor(1) as pool:
        with db.transaction():
            db.execute(f"SELECT shoal.{call}")
            writing = pool.submit(writer.execute, insert)
            wait_for_event([cluster.home], "relation")
        assert writing.result().rowcount == 20
    assert sum(map(len, stored_rows(cluster, "TABLE fresh"))) == 20 * copies
    assert value(db, "SELECT count(*) FROM fresh") == 20


def test_what_a_job_could_not_finish_is_refused_at_once(db):
    db.execute("""
        CREATE TABLE kinds (id int PRIMARY KEY);
        CREATE TABLE sorts (id int PRIMARY KEY, kind int REFERENCES kinds);
        SELECT shoal.replicate('kinds'), shoal.replicate('sorts');
        CREATE TABLE slots (k int, during int4range, EXCLUDE USING gist (during WITH &&));
        INSERT INTO slots VALUES (1, '[1,2)')""")
    db.execute("CREATE UNLOGGED TABLE loose (k int); INSERT INTO loose VALUES (1)")
    before = standings(db), db.execute("SELECT id FROM shoal.jobs").fetchall()
    for call in [
        "undistribute('kinds')",
        "distribute('kinds', 'id')",
        "distribute('slots', 'k')",
        "distribute('loose', 'k')",
    ]:
        with pytest.raises(errors.FeatureNotSupported):
            db.execute(f"SELECT shoal.{call}")
    with pytest.raises(errors.FeatureNotSupported, match="after writing to"), db.transaction():
        db.execute("CREATE TABLE empty (k int); SELECT shoal.distribute('empty', 'k')")
        db.execute("INSERT INTO empty SELECT generate_series(1, 20)")
        db.execute("SELECT shoal.distribute('loose', 'k')")
    assert value(db, "SELECT shoal.undistribute('slots')") is None
    assert (standings(db), db.execute("SELECT id FROM shoal.jobs").fetchall()) == before


def test_a_directory_adopts_only_assigned_keys(cluster, db):
    db.execute("""
        CREATE TABLE files (owner text, size int);
        INSERT INTO files VALUES ('ann', 1), ('bob', 2);
        SELECT shoal.create_keyspace('adopted_owners', 'text', 'directory');
        SELECT shoal.assign('adopted_owners', 'ann', 's1')""")
    with pytest.raises(errors.CheckViolation, match="'bob'"):
        db.execute("SELECT shoal.distribute('files', 'owner', 'adopted_owners')")
    db.execute("SELECT shoal.assign('adopted_owners', 'bob', 's2')")
    job = value(db, "SELECT shoal.distribute('files', 'owner', 'adopted_owners')")
    db.execute("SELECT shoal.assign('adopted_owners', 'cy', 's3')")
    db.execute("INSERT INTO files VALUES ('cy', 3)")
    db.execute("SELECT shoal.wait(%s)", [job])
    clean_up(cluster)
    assert stored_rows(cluster, "SELECT size FROM files") == [[], [(1,)], [(2,)], [(3,)]]


def test_a_large_table_is_replicated_and_withdrawn_while_it_is_used(cluster, db):
    db.execute("""
        CREATE TABLE words (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, word text UNIQUE,
                            seen timestamptz DEFAULT now(), pad char(900) DEFAULT '');
        INSERT INTO words (word) SELECT n FROM generate_series(1, 2500) n;
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN NEW.seen := now(); RETURN NEW; END';
        CREATE TRIGGER stamp BEFORE UPDATE ON words FOR EACH ROW EXECUTE FUNCTION stamp()""")
    definition = """
        SELECT ARRAY(SELECT tgenabled FROM pg_trigger WHERE tgname = 'stamp'), attidentity
        FROM pg_attribute WHERE attrelid = 'words'::regclass AND attname = 'id'"""

    def write(client, n):
        client.execute(f"SET TIME ZONE {n % 5}")
        word = value(client, "INSERT INTO words (word) VALUES ('new') RETURNING id")
        with client.transaction():
            client.execute("UPDATE words SET word = %s WHERE id = %s", [f"w{n}", word])
            client.execute("DELETE FROM words WHERE id = (SELECT min(id) FROM words)")

    def read(client, n):
        assert value(client, "SELECT count(*) FROM words") in (2500, 2501)

    with traffic(cluster.router, write, read):
        job = finish(cluster.router, "replicate('words')")
    assert standings(db)["words"] == ("reference",)
    rows = stored_rows(cluster, "SELECT id, word, seen FROM words")
    assert rows == 4 * [rows[0]] and len(rows[0]) == 2500

    with traffic(cluster.router, write, read):
        finish(cluster.router, f"revert({job})")
    assert standings(db)["words"] == ("home",)
    assert shells(cluster, "words") == [[], [], []]
    assert stored_rows(cluster, definition) == 4 * [[(["O"], "a")]]


NOTES = """
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE notes (id int, body text, code text, mood mood);
CREATE INDEX by_id ON notes (id);
INSERT INTO notes SELECT n, NULL, 'x' FROM generate_series(1, 200) n;
"""


def test_ddl_waits_for_a_job_that_moves_its_table(cluster, db):
    db.execute(NOTES)
    job = value(db, "SELECT shoal.distribute('notes', 'id', max_rate => 10)")
    await_job(cluster.home, job, "phase = 'copying'")
    for ddl in [
        "ALTER TABLE notes ADD extra int",
        "ALTER TABLE notes RENAME body TO text",
        "CREATE INDEX CONCURRENTLY ON notes (body)",
        "DROP INDEX by_id",
        "TRUNCATE notes",
        "DROP TABLE notes",
        "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
        "ALTER SCHEMA public RENAME TO private",
    ]:
        with pytest.raises(errors.ObjectInUse, match=f"notes while job {job} ") as refusal:
            db.execute(ddl)
        assert f"shoal.wait({job})" in refusal.value.diag.message_hint
    db.execute("GRANT SELECT ON notes TO PUBLIC; COMMENT ON TABLE notes IS 'Moving'")
    db.execute("CREATE TABLE other (id int); CREATE INDEX ON other (id); TRUNCATE other")

    finish(cluster.router, f"revert({job})")
    assert standings(db)["notes"] == ("home",)
    assert value(db, "SELECT count(*) FROM notes") == 200
    db.execute("ALTER TABLE notes ADD extra int")


def test_ddl_is_not_misled_by_rows_that_a_job_keeps(cluster, db):
    db.execute(NOTES)
    job = finish(cluster.router, "distribute('notes', 'id')")
    is_mirrored = f"SELECT is_mirrored FROM shoal.jobs WHERE id = {job}"
    with pytest.raises(errors.NotNullViolation):
        db.execute("ALTER TABLE notes ALTER body SET NOT NULL")
    # Only home's row gets another key, which is one of those that home keeps.
    spoiling = "CASE id WHEN {} THEN {} ELSE id END".format(*cluster.keys("notes"))
    with pytest.raises(errors.FeatureNotSupported, match="would have to move"):
        db.execute("ALTER TABLE notes ALTER id TYPE bigint USING " + spoiling)
    assert value(db, is_mirrored)

    for ddl in [
        "ALTER TABLE notes ALTER body SET NOT NULL",
        "CREATE UNIQUE INDEX ON notes (code)",
        "ALTER TABLE notes ALTER code TYPE int USING code::int",
    ]:
        with db.transaction():
            db.execute("UPDATE notes SET body = 'set', code = id")
            db.execute(ddl)
            assert value(db, "SELECT count(*) FROM notes") == 200
            raise psycopg.Rollback

    with db.transaction():
        db.execute("UPDATE notes SET body = 'set'")
        db.execute("ALTER TABLE notes ALTER body SET NOT NULL, ADD extra int DEFAULT 1")
    assert not value(db, is_mirrored)
    db.execute("UPDATE notes SET extra = 2")
    finish(cluster.router, f"revert({job})")
    assert cluster.home.sql("SELECT count(*), sum(extra) FROM notes") == [(200, 400)]


def test_no_change_gets_in_the_way_of_a_job_that_copies_or_waits(cluster, db):
    db.execute("""
        CREATE TABLE words AS SELECT n AS id, NULL AS word FROM generate_series(1, 500) n;
        CREATE TABLE kinds (id int PRIMARY KEY);
        CREATE TABLE sorts (kind int);
        CREATE TABLE breeds (kind int REFERENCES kinds);
        CREATE TABLE visits (id int, page text);
        SELECT shoal.replicate('kinds'), shoal.replicate('sorts');
        SELECT shoal.distribute('visits', 'id')""")
    copy = value(db, "SELECT shoal.replicate('words', max_rate => 100)")
    await_job(cluster.home, copy, "copied_bytes > 0")
    db.execute("UPDATE words SET word = id")
    with pytest.raises(errors.ObjectInUse, match=f"words while job {copy} "):
        db.execute("ALTER TABLE words ALTER word SET NOT NULL")

    withdrawal = value(db, "SELECT shoal.undistribute('kinds')")
    new_key = value(db, "SELECT shoal.distribute('visits', 'page')")
    for job, change in [
        (withdrawal, "ALTER TABLE sorts ADD FOREIGN KEY (kind) REFERENCES kinds"),
        (withdrawal, "SELECT shoal.replicate('breeds')"),
        (new_key, "ALTER TABLE visits ALTER page TYPE int USING 1"),
        (new_key, "ALTER TABLE visits DROP page"),
    ]:
        with pytest.raises(errors.ObjectInUse, match=f"keep job {job} from ending"):
            db.execute(change)
    db.execute("ALTER TABLE visits ADD extra int")

    finish(cluster.router, f"revert({copy})")
    db.execute("ALTER TABLE words ALTER word SET NOT NULL")
    assert standings(db)["kinds"] == ("home",)
    assert standings(db)["visits"] == ("sharded", "text", ["page"])
    db.execute("ALTER TABLE visits DROP id")
    with pytest.raises(errors.FeatureNotSupported, match="shard key of public.visits"):
        db.execute("SELECT shoal.revert(%s)", [new_key])


def test_the_other_shards_give_up_a_table_in_batches(cluster, db):
    db.execute("""
        CREATE TABLE pages AS SELECT n, ''::char(900) AS pad FROM generate_series(1, 24) n;
        SELECT shoal.replicate('pages')""")
    with cluster.shards[1].connect(options="-c shoal.broadcast=on") as observer:
        job = value(db, "SELECT shoal.undistribute('pages', max_rate => '32kB')")
        wait_for(lambda: 0 < value(observer, "SELECT count(*) FROM pages") < 24, "a batch")
    db.execute("SELECT shoal.wait(%s)", [job])
    assert shells(cluster, "pages") == [[], [], []]
    assert value(db, "SELECT count(*) FROM pages") == 24


def test_writes_that_pass_the_backlog_by_reach_the_copies(cluster, db):
    db.execute("CREATE TABLE words AS SELECT n, 'old' AS word FROM generate_series(1, 40) n")
    job = value(db, "SELECT shoal.replicate('words', max_rate => 1500)")
    await_job(cluster.home, job, "copied_bytes > 0")
    with cluster.home.connect() as direct:
        direct.execute("""
            ALTER TABLE words DISABLE TRIGGER shoal_backlog;
            UPDATE words SET word = 'new';
            ALTER TABLE words ENABLE ALWAYS TRIGGER shoal_backlog""")
    db.execute("SELECT shoal.wait(%s)", [job])
    assert stored_rows(cluster, "SELECT DISTINCT word FROM words") == 4 * [[("new",)]]


def test_a_revert_brings_home_the_keys_that_have_left_since(cluster, db):
    db.execute("""
        CREATE TABLE leases (owner text);
        INSERT INTO leases VALUES ('ann');
        SELECT shoal.create_keyspace('lessees', 'text', 'directory');
        SELECT shoal.assign('lessees', 'ann', 's1')""")
    job = finish(cluster.router, "distribute('leases', 'owner', 'lessees')")
    db.execute("SELECT shoal.assign('lessees', 'bob', 's2')")
    db.execute("INSERT INTO leases VALUES ('bob')")
    finish(cluster.router, f"revert({job})")
    assert standings(db)["leases"] == ("home",)
    assert cluster.home.sql("TABLE leases ORDER BY 1") == [("ann",), ("bob",)]
