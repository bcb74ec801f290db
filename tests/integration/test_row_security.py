"""Grants and row security hold on each of the router's paths, as they do on one server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.twins import Twins

SCHEMA = """
CREATE ROLE readers;
CREATE ROLE ann LOGIN PASSWORD 'x' IN ROLE readers;
CREATE ROLE bob LOGIN PASSWORD 'x' IN ROLE readers;
CREATE TABLE docs (id serial PRIMARY KEY, k int, author name, email text UNIQUE, n int, pay int);
CREATE TABLE tags (k int, doc int, tag text);
CREATE TABLE kinds (id int PRIMARY KEY, author name);
GRANT SELECT (id, k, author, email, n), INSERT, UPDATE (n, k), DELETE ON docs TO readers;
GRANT SELECT ON tags, kinds TO readers;
GRANT USAGE ON docs_id_seq TO readers;
ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
ALTER TABLE kinds ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON docs USING (author = current_user);
CREATE POLICY own ON kinds USING (author = current_user)
"""
ROWS = """
INSERT INTO docs (k, author, email, n, pay)
SELECT i % 7, CASE i % 2 WHEN 0 THEN 'ann' ELSE 'bob' END, 'e' || i, 0, i
FROM generate_series(1, 40) i ORDER BY i;
INSERT INTO tags SELECT i % 5, i, 't' || i % 3 FROM generate_series(1, 40) i;
INSERT INTO kinds VALUES (0, 'ann'), (1, 'bob'), (2, 'ann')
"""


@pytest.fixture
def users(cluster, plain, twins, monkeypatch):
    """Ann's and Bob's twins. They share one thread of a router, and so its plans and batches."""
    twins.ok(SCHEMA)
    twins.distribute("docs", "k")
    twins.distribute("tags", "k")
    twins.cluster.client.ok("SELECT shoal.replicate('kinds'), shoal.create_index('docs', 'n')")
    twins.ok(ROWS)
    router = cluster.start_router(threads=1)
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "router", router)
        return [Twins(cluster, plain, user=user, password="x") for user in ("ann", "bob")]


def outcome(user, message):
    """The rows or the SQLSTATE, which both sides have given."""
    replies = user.same(message)
    return wire.error(replies).get("C") or wire.rows(replies)


def test_cached_plans(twins, users):
    read = "SELECT email FROM docs WHERE k = 2 AND id = 2"
    for user in users:
        user.same(wire.parse(read, "read"), wire.SYNC)
    seen = [(b"e2",)]
    for change, expected in [
        ("SELECT 1", [seen, []]),
        ("ALTER POLICY own ON docs USING (author <> current_user)", [[], seen]),
        ("REVOKE readers FROM bob", [[], "42501"]),
        ("ALTER ROLE ann BYPASSRLS", [seen, "42501"]),
        ("REVOKE SELECT (email) ON docs FROM readers", ["42501", "42501"]),
    ]:
        twins.ok(change)
        for message in [wire.query(read), wire.bind([], "read") + wire.execute() + wire.SYNC] * 2:
            assert [outcome(user, message) for user in users] == expected, change


def test_shared_connections(cluster, twins, users):
    twins.ok("""GRANT ann TO bob;
                CREATE POLICY floor ON docs AS RESTRICTIVE
                USING (id > current_setting('app.floor')::int)""")
    router = cluster.extra_routers[0]

    def work(user, role, floor):
        with router.connect(user=user, password="x") as db:
            db.execute(f"SET ROLE {role}; SET app.floor = {floor}")
            keys = [(i % 7, i) for i in range(1, 41)]
            where = "WHERE k = %s AND id = %s"
            read = [k[1] for k in keys if db.execute(f"SELECT n FROM docs {where}", k).rowcount]
            add = f"UPDATE docs SET n = n + 1 {where}"
            written = [k[1] for k in keys if db.execute(add, k).rowcount]
        assert read == written == list(range(floor + (2 if role == "ann" else 1), 41, 2))

    sessions = [("ann", "ann"), ("bob", "bob"), ("bob", "ann")] * 2
    with ThreadPoolExecutor(12) as pool:
        for done in [pool.submit(work, *s, floor) for s in sessions for floor in (0, 20)]:
            done.result()


def test_gathers(twins, users):
    twins.ok("""
        CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE COST 0.0001 AS
          $$ BEGIN IF right($1, 1)::int % 2 = 1 THEN RAISE 'saw %', $1; END IF; RETURN true; END $$;
        CREATE VIEW even_pay WITH (security_barrier) AS
          SELECT id, email, pay FROM docs WHERE id % 2 = 0;
        GRANT SELECT ON even_pay TO ann""")
    joined = "FROM docs d JOIN tags t ON t.doc = d.id"
    for sql, refused in [
        ("SELECT author, count(*), count(DISTINCT k) FROM docs GROUP BY 1", False),
        ("SELECT id FROM docs ORDER BY email DESC LIMIT 5 OFFSET 2", False),
        (f"SELECT d.id, tag, rank() OVER (ORDER BY email) {joined}", False),
        ("SELECT doc FROM tags WHERE doc NOT IN (SELECT id FROM docs)", False),
        ("SELECT t.doc, author FROM tags t JOIN kinds ON kinds.id = t.k", False),
        ("UPDATE docs d SET n = 1 FROM tags t WHERE t.doc = d.id RETURNING d.id", False),
        (f"SELECT pay {joined}", True),
        (f"SELECT tag {joined} WHERE pay > 3", True),
        (f"SELECT d {joined}", True),
        ("SELECT sum(pay) FROM docs", True),
        ("UPDATE docs d SET pay = 1 FROM tags t WHERE t.doc = d.id", True),
        ("INSERT INTO docs (id, k, author) SELECT -doc, doc, 'eve' FROM tags", True),
    ]:
        for user in users:
            assert (outcome(user, wire.query(sql)) == "42501") == refused, sql
    ann, bob = users
    through_view = "SELECT pay FROM even_pay v JOIN tags t ON t.doc = v.id WHERE peek(email)"
    for sql in f"SELECT tag {joined} WHERE peek(email)", through_view:
        assert len(ann.ok(sql)) == 20
    assert outcome(bob, wire.query(through_view)) == "42501"
    copied = ann.same(wire.query("COPY docs (id, author) TO STDOUT"))
    assert wire.kinds(copied).count("d") == 20


def test_global_indexes(users):
    ann, bob = users
    for where in "email = 'e2'", "id = 2", "n = 0 AND id = 2":
        read = wire.query(f"SELECT id FROM docs WHERE {where}")
        assert [outcome(user, read) for user in users * 2] == [[(b"2",)], []] * 2
        assert bob.ok(f"DELETE FROM docs WHERE {where} RETURNING id") == []
    for k in range(7):
        insert = f"INSERT INTO docs (id, k, author, email) VALUES (-1, {k}, 'bob', 'e2')"
        error = wire.error(bob.same(wire.query(insert)))
        assert error["C"] == "23505" and "e2" not in str(error)
        assert bob.ok(f"{insert} ON CONFLICT DO NOTHING RETURNING id") == []
        upsert = wire.query(f"{insert} ON CONFLICT (email) DO UPDATE SET n = 9")
        assert wire.error(bob.cluster.client.exchange(upsert))["C"] in ("42501", "0A000")
    assert ann.ok("SELECT n FROM docs WHERE id = 2") == [(b"0",)]


def test_a_saga_and_a_second_copy(cluster, db, users):
    ann, bob = (user.cluster.client for user in users)
    for name, step in ("mark", "UPDATE docs SET n = 5"), ("raise", "UPDATE docs SET pay = 0"):
        db.execute("SELECT shoal.define_saga(%s, %s)", [name, f'[{{"do": "{step}"}}]'])
    run = "SELECT shoal.wait(shoal.start_saga('{}', '{{}}'))"
    ann.ok(run.format("mark"))
    assert db.execute("SELECT DISTINCT author FROM docs WHERE n = 5").fetchall() == [("ann",)]
    assert wire.error(bob.exchange(wire.query(run.format("raise"))))["C"] == "42501"
    assert [user.ok("SELECT name FROM shoal.sagas") for user in (ann, bob)] == [
        [(b"mark",)],
        [(b"raise",)],
    ]

    copy = "SELECT shoal.wait(shoal.create_copy('by_email', 'docs', 'email'))"
    refusal = wire.error(wire.Client(cluster.router).exchange(wire.query(copy)))
    assert refusal["C"] == "0A000" and "row security" in refusal["M"]
    db.execute("ALTER TABLE docs DISABLE ROW LEVEL SECURITY")
    db.execute(copy)
    assert ann.ok("SELECT id FROM by_email WHERE email = 'e1'") == [(b"1",)]
    assert wire.error(ann.exchange(wire.query("SELECT pay FROM by_email")))["C"] == "42501"
    db.execute("REVOKE ALL ON docs FROM readers")
    assert wire.error(ann.exchange(wire.query("SELECT id FROM by_email")))["C"] == "42501"
    db.execute("DROP TABLE by_email")
