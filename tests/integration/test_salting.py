"""Keys whose rows are spread over several shards."""

import re

import psycopg
import pytest

from harness import sql_file
from harness.bank import Bank
from harness.jobs import clean_up, gated_job
from harness.observe import stored_rows
from harness.process import REPOSITORY, run
from harness.twins import Twins

pytestmark = pytest.mark.timeout(120)


def counts(cluster, rows):
    return [count for [(count,)] in stored_rows(cluster, f"SELECT count(*) FROM {rows}")]


def visited(router, statement):
    [[plan]] = router.sql(f"EXPLAIN (FORMAT JSON) {statement}")
    return len(plan[0]["Route"]["Shards"])


def test_statements_answer_as_on_one_server(new_cluster, plain):
    cluster = new_cluster(3)
    failures = sql_file.run(Twins(cluster, plain), sql_file.FOLDER / "salted/statements.sql")
    if failures:
        pytest.fail("\n\n".join(failures[:20]), pytrace=False)
    assert cluster.router.sql("SELECT index::text FROM shoal.indexes") == [("message_token_key",)]


def test_the_examples_spread_their_rows(new_cluster):
    cluster = new_cluster(4)
    router, db = cluster.router, cluster.router.connect()
    examples = re.findall(
        r"```sql\n(.*?)```", (REPOSITORY / "docs/salting.md").read_text(), re.DOTALL
    )
    output = run(["psql", "-XAtq", "-v", "ON_ERROR_STOP=1"], router.env, "".join(examples)).stdout
    assert re.findall(r"\w.*", output) == [
        "Hello 500",
        "Room for all",
        "Hello 1000",
        "Two friends|0",
        "1",
        "1",
    ]
    [like] = re.findall(r"INSERT INTO likes.*?;", examples[1], re.DOTALL)
    for _ in range(199):
        db.execute(like)
    with db.cursor().copy("COPY messages (chat_id, body) FROM STDIN") as copy:
        copy.write("1\tcopied\n2\tcopied\n" * 100)
    clean_up(cluster)

    assert router.value("SELECT sum(count) FROM likes WHERE post = 7") == 200
    assert min(counts(cluster, "likes")) > 0
    spread = counts(cluster, "messages WHERE chat_id = 1")
    assert sum(spread) == 1101 and min(spread) > 200
    assert sorted(counts(cluster, "messages WHERE chat_id = 2")) == [0, 0, 0, 100]
    joined = "SELECT * FROM chats c JOIN messages m ON m.chat_id = c.id WHERE c.id ="
    assert visited(router, f"{joined} 2") == 1
    assert visited(router, f"{joined} 1") == 4
    assert visited(router, "UPDATE messages SET body = '' WHERE chat_id = 1 AND id = 5") == 1

    stranger = next(s for s in cluster.shards if not s.sql("SELECT FROM messages WHERE id = 5"))
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="does not belong"):
        stranger.sql("INSERT INTO messages VALUES (1, 5)")
    for call in "undistribute('messages')", "move_key('messages', '1', 's1')":
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="salted"):
            db.execute(f"SELECT shoal.{call}")
    for call in (
        "salt('messages', '1', 4)",
        "unsalt('messages', '2')",
        "distribute('likes', 'post')",
    ):
        assert router.value(f"SELECT shoal.{call}") is None
    assert router.sql("SELECT * FROM shoal.rebalance_plan()") == []
    calls = "\n".join(call for (call,) in router.sql("TABLE shoal.placement_calls"))
    assert "distribute('public.likes', 'post'," in calls
    assert "salt('public.likes', '7', 4, by => 'part'" in calls


TRIGGER = """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {}; RETURN NEW; END';
             CREATE TRIGGER t BEFORE INSERT ON {} EXECUTE FUNCTION f()"""
REFUSALS = {
    "posts_room_n_key needs": "ALTER TABLE posts ADD UNIQUE (room, n)",
    "no column of a primary key": "ALTER TABLE posts DROP CONSTRAINT posts_pkey",
    "is tenant-local": "ALTER TABLE posts ADD FOREIGN KEY (n) REFERENCES posts",
    "trigger t of public.posts uses public.rooms": TRIGGER.format(
        "UPDATE rooms SET n = n + 1 WHERE id = NEW.room", "posts FOR EACH ROW"
    ),
    "trigger t of public.rooms uses public.posts": TRIGGER.format(
        "INSERT INTO posts VALUES (NEW.id, 1)", "rooms FOR EACH ROW"
    ),
    "trigger t sets id": TRIGGER.format("NEW.id := 1", "posts FOR EACH ROW"),
    "statement trigger t": TRIGGER.format("NULL", "posts"),
    r"function public.f\(integer\) uses": """
        CREATE FUNCTION f(r int) RETURNS bigint RETURN (SELECT count(*) FROM posts WHERE room = r);
        SELECT shoal.route_function('f(int)', 'r')""",
}


def test_salt_refuses_to_break_what_works(db):
    db.execute(
        """CREATE TABLE rooms (id int PRIMARY KEY, n int);
           CREATE TABLE posts (room int REFERENCES rooms, id int PRIMARY KEY, n int);
           SELECT shoal.distribute('rooms', 'id'), shoal.distribute('posts', 'room')"""
    )
    for reason, change in REFUSALS.items():
        with pytest.raises(psycopg.errors.FeatureNotSupported, match=reason), db.transaction():
            db.execute(f"{change}; SELECT shoal.salt('posts', '1', 2)")
    for arguments, code in [
        ("'1', 1", "22023"),
        ("'1', 65", "22023"),
        ("NULL, 2", "22004"),
        ("'one', 2", "22P02"),
        ("'1', 2, by => 'nothing'", "42703"),
        ("'1', 2, by => 'room'", "0A000"),
    ]:
        with pytest.raises(psycopg.Error) as refusal:
            db.execute(f"SELECT shoal.salt('posts', {arguments})")
        assert refusal.value.sqlstate == code


class HotBank(Bank):
    """Account 1 also gains photos, which must each be there once."""

    def __init__(self, cluster, routers):
        self.stored = set(range(1, 11))
        super().__init__(cluster, routers)

    def visit(self, client, dice):
        number = 100 + next(self.numbers)
        client.execute("INSERT INTO photos VALUES (1, %s)", [number])
        self.stored.add(number)
        found = client.execute("SELECT n FROM photos WHERE account = 1 AND n = %s", [number])
        self.expect(found.fetchall(), [(number,)])

    def add_up(self, client, dice):
        stored = self.stored.copy()
        rows = dice.choice(["account = 1", "account + 0 = 1"])
        found = [n for (n,) in client.execute(f"SELECT n FROM photos WHERE {rows}")]
        self.expect((len(found), stored - set(found)), (len(set(found)), set()))


def test_nothing_is_lost_or_doubled_when_the_router_dies(new_cluster):
    cluster = new_cluster(3)
    first = cluster.router
    bank = HotBank(cluster, [first])
    photos = "photos WHERE account = 1"
    try:
        bank.await_rounds()
        with cluster.shard_for("photos", 1).connect() as source:
            job = gated_job(cluster, source, "salt('photos', '1', 6)")
            router = cluster.start_router()
            bank.routers = [router]
            first.kill()
        router.sql("SELECT shoal.wait(%s)", [job])
        bank.errors.clear()
        bank.await_rounds()
        assert router.value("SELECT shards FROM shoal.salts") == ["s0", "s1", "s2"]
        router.sql("SELECT shoal.wait(shoal.revert(%s))", [job])
        bank.await_rounds()
    finally:
        bank.close()
    assert not bank.errors
    clean_up(cluster, router)
    assert router.sql("TABLE shoal.salts") == []
    assert sorted(counts(cluster, photos))[:2] == [0, 0]
    stored = router.sql(f"DELETE FROM {photos} AND n > 10 RETURNING n")
    assert bank.stored - set(range(1, 11)) <= {n for (n,) in stored}
    bank.check(router)
