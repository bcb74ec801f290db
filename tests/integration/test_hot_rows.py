"""Small writes that share a commit, and increments that are added up."""

import itertools
import re
import struct
import threading
from collections import Counter

import psycopg
import pytest

from harness import jobs, wire
from harness.observe import wait_for_event
from harness.process import REPOSITORY, run, wait_for
from harness.twins import Side

SUMMED, SHARED, ALONE = "summed", "shared", "alone"
KEY = "k int, id int, PRIMARY KEY (k, id)"
TABLES = {
    "t": """n int DEFAULT 0, m bigint DEFAULT 0, small int2 DEFAULT 32764, empty int,
            bounded int NOT NULL DEFAULT 2 CHECK (bounded >= 0) CHECK (bounded <= 10),
            unset int CHECK (unset >= 2), unset_small int2,
            gapped int DEFAULT 0 CHECK (gapped <> 3), typed not_three DEFAULT 0,
            divisor int DEFAULT 0, quotient int GENERATED ALWAYS AS (6 / (divisor - 3)) STORED,
            indexed int DEFAULT 0, ratio float4 DEFAULT 16777216, price numeric(4, 1) DEFAULT 0,
            note varchar(3), at timestamptz, span interval minute""",
    "random": "n int DEFAULT 0, token uuid DEFAULT gen_random_uuid()",
    "triggered": "n int DEFAULT 0",
    "guarded": "n int DEFAULT 0",
    "stamped": "n int DEFAULT 0, at timestamptz DEFAULT now()",
    "parent": "n int DEFAULT 0",
    "child": "n int DEFAULT 0, parent int, FOREIGN KEY (k, parent) REFERENCES parent",
    "patient": """n int DEFAULT 0, parent int,
                  FOREIGN KEY (k, parent) REFERENCES parent INITIALLY DEFERRED""",
    "ranked": "n int, UNIQUE (k, n) INITIALLY DEFERRED",
    "mailed": "n int DEFAULT 0, email text UNIQUE",
}
CODE = """
CREATE INDEX ON t (n);
CREATE INDEX ON t ((6 / (indexed - 3)));
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS
  $$BEGIN RAISE NOTICE '% to %', OLD.n, NEW.n; RETURN NEW; END$$;
CREATE TRIGGER tell BEFORE UPDATE ON triggered FOR EACH ROW EXECUTE FUNCTION tell();
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY
"""
ROW = "WHERE k = 1 AND id = @"
ONES = [[1]] * 5
EACH = [[n] for n in range(5)]
# A statement, the parameters of each client, and how they run. The order of the clients makes no
# difference to the set of answers. @ is a row of the case's own, and @$1 one of the five after it.
# No way is given where errors or misses send some writes off alone.
CASES = [
    (f"UPDATE t SET n = n + 1 {ROW}", [[]] * 5, SUMMED),
    (f"UPDATE t SET n = n + $1, m = m - 2 {ROW} AND note IS NULL", EACH, SUMMED),
    (f"UPDATE t SET n = t.n + $1::int {ROW}", [[-1], [-2], [-3]], SUMMED),
    (f"UPDATE t SET empty = empty + $1 {ROW}", ONES, SUMMED),
    (f"UPDATE t SET empty = COALESCE(empty, 0) + $1 {ROW}", ONES, SUMMED),
    (f"UPDATE t SET bounded = bounded + $1 {ROW}", ONES, SUMMED),
    (f"UPDATE patient SET n = n + $1 {ROW}", ONES, SUMMED),
    (f"UPDATE stamped SET n = n + $1 {ROW}", ONES, SUMMED),
    (f"UPDATE mailed SET n = n + $1 {ROW}", ONES, SUMMED),
    (f"UPDATE t SET n = n + $1 {ROW}", [[1], [-1], [2], [-2]], SHARED),
    (f"UPDATE t SET n = n + $1 {ROW} RETURNING n", ONES, SHARED),
    (f"UPDATE t SET n = n + $1 {ROW} AND n < 3", ONES, SHARED),
    (f"UPDATE t SET n = n + $1, m = m + n {ROW}", ONES, SHARED),
    (f"UPDATE t SET ratio = ratio + $1 {ROW}", ONES, SHARED),
    (f"UPDATE t SET price = price + $1 {ROW}", [[0.04]] * 5, SHARED),
    (f"UPDATE t SET n = n + 0.4 {ROW}", [[]] * 5, SHARED),
    (f"UPDATE t SET empty = COALESCE(empty, 0.5) - $1 {ROW}", ONES, SHARED),
    (f"UPDATE t SET n = n + $1 {ROW}", [[1], [None], [1]], None),
    (f"UPDATE t SET n = n + $1 {ROW}", [[1], ["one"], [1]], None),
    (f"UPDATE t SET n = n + $1 {ROW}", [[2_000_000_000]] * 3, None),
    (f"UPDATE t SET m = m + $1 {ROW}", [[2**62]] * 3, None),
    (f"UPDATE t SET small = small + $1 {ROW}", ONES, None),
    (f"UPDATE t SET bounded = bounded - $1 {ROW}", ONES, None),
    (f"UPDATE t SET bounded = bounded + $1 {ROW}", [[20], [-20]], None),
    (f"UPDATE t SET unset = COALESCE(unset, 0) + $1 {ROW}", ONES, None),
    (f"UPDATE t SET unset_small = COALESCE(unset_small, 32770) - $1 {ROW}", ONES, None),
    *(
        (f"UPDATE t SET {column} = {column} + $1 {ROW}", ONES, None)
        for column in ("gapped", "typed", "divisor", "indexed")
    ),
    ("UPDATE t SET n = n + $1 WHERE k = 1 AND id = -1", ONES, None),
    ("UPDATE t SET small = 99999 WHERE k = 1 AND id = $1", [[-1]] * 5, None),
    ("UPDATE t SET note = $2 WHERE k = 1 AND id = @$1", [[n, "ab"] for n in range(5)], SHARED),
    ("UPDATE t SET note = $2 WHERE k = 1 AND id = @$1", [[0, "a"], [1, "long"], [2, "b"]], None),
    ("UPDATE t SET span = $2 WHERE k = 1 AND id = @$1", [[0, "1"], [1, "2"]], ALONE),
    ("UPDATE t SET at = $2 WHERE k = 1 AND id = @$1", [[0, "now"], [1, " NOW"]], ALONE),
    ("UPDATE t SET at = now() WHERE k = 1 AND id = @$1", EACH, ALONE),
    (f"UPDATE t SET n = n + $1 {ROW} RETURNING n * 2", ONES, ALONE),
    (f"UPDATE t SET n = n + $1 {ROW} AND random() < 2", ONES, ALONE),
    *(
        (f"UPDATE {table} SET n = n + $1 {ROW}", ONES, ALONE)
        for table in ("triggered", "guarded", "ranked")
    ),
    ("UPDATE mailed SET email = $2 WHERE k = 1 AND id = @$1", [[0, "@c"], [1, "@d"]], ALONE),
    (f"UPDATE patient SET parent = $1 {ROW}", ONES, ALONE),
    ("DELETE FROM t WHERE k = 1 AND id = @$1", EACH, SHARED),
    (f"DELETE FROM t {ROW} RETURNING id", [[]] * 3, SHARED),
    ("DELETE FROM parent WHERE k = 1 AND id = @$1", EACH, ALONE),
    ("INSERT INTO t (k, id) VALUES (1, 1000@$1) RETURNING id", EACH, SHARED),
    ("INSERT INTO t (k, id) VALUES (1, 1000@$1)", [[0], [0], [1]], None),
    ("INSERT INTO t VALUES (1, 1000@$1) ON CONFLICT DO NOTHING", ONES, SHARED),
    (
        "INSERT INTO t VALUES (1, 1000@$1, 2) "
        "ON CONFLICT (k, id) DO UPDATE SET n = t.n + excluded.n",
        ONES,
        SHARED,
    ),
    (
        "INSERT INTO t VALUES (1, 1000@$1) ON CONFLICT (k, id) DO UPDATE SET small = 99999",
        EACH,
        None,
    ),
    ("INSERT INTO child VALUES (1, 1000@$1, 0, $2)", [[0, 1], [1, 2]], SHARED),
    ("INSERT INTO child VALUES (1, 1000@$1, 0, $2)", [[0, 1], [1, -1], [2, 2]], None),
    ("INSERT INTO random VALUES (1, 1000@$1)", EACH, SHARED),
    ("INSERT INTO patient VALUES (1, 1000@$1, 0, 1)", EACH, ALONE),
    ("INSERT INTO stamped VALUES (1, 1000@$1)", EACH, ALONE),
    ("INSERT INTO mailed VALUES (1, 1000@$1, 0, $2)", [[0, "@a"], [1, "@b"]], ALONE),
]
PROTOCOLS = ["simple", "extended", "prepared"]
ROWS = 10 * len(CASES) * len(PROTOCOLS) + 20


class Crowd:
    """Clients of one router thread on which two writes are always under way."""

    def __init__(self, cluster, size=6):
        cluster.router.sql(
            """CREATE TABLE marks (k int, id int, n int DEFAULT 0, PRIMARY KEY (k, id));
               SELECT shoal.distribute('marks', 'k');
               INSERT INTO marks VALUES (1, 0), (1, 1), (1, 2), (1, 3), (1, 4)"""
        )
        self.shard = cluster.shard_for("marks", 1)
        self.router = cluster.start_router(threads=1)
        self.clients = [wire.Client(self.router) for _ in range(size)]
        self.holder = self.shard.connect()
        self.holder.execute("BEGIN; SELECT FROM marks WHERE id = 0 FOR UPDATE")
        self.waiters = [wire.Client(self.router) for _ in range(2)]
        for waiter in self.waiters:
            waiter.send(increment(0))
        wait_for_event([self.shard], "Lock", 2)

    def send(self, messages):
        """The router finds them all at once."""
        self.router.freeze()
        for client, message in zip(self.clients, messages, strict=False):
            client.send(message)
        self.router.thaw()

    def run(self, messages):
        self.send(messages)
        return [client.read_until() for client in self.clients[: len(messages)]]

    def shares(self):
        """Whether the first two clients' writes get one commit."""
        assert [tag(replies) for replies in self.run([increment(1), increment(2)])] == ONE_ROW * 2
        return self.shard.value(
            "SELECT count(DISTINCT xmin::text) = 1 FROM marks WHERE id IN (1, 2)"
        )

    def counts(self):
        return [n for (n,) in self.shard.sql("SELECT n FROM marks WHERE id > 0 ORDER BY id")]


ONE_ROW = ["UPDATE 1"]


def increment(row):
    return wire.query(f"UPDATE marks SET n = n + 1 WHERE k = 1 AND id = {row}")


def tag(replies):
    """The SQLSTATE, if it failed."""
    return wire.error(replies).get("C") or dict(replies)["C"][:-1].decode()


def literal(value):
    return "NULL" if value is None else f"'{value}'" if isinstance(value, str) else str(value)


def spell(sql, values, protocol, row):
    if "@$1" in sql:
        prefix = "1000" if "1000@$1" in sql else ""
        values = [int(f"{prefix}{row + values[0]}"), *values[1:]]
    values = [v.replace("@", str(row)) if isinstance(v, str) else v for v in values]
    sql = re.sub(r"(1000)?@\$1", "$1", sql).replace("@", str(row))
    if protocol == "simple":
        return wire.query(re.sub(r"\$(\d)", lambda n: literal(values[int(n[1]) - 1]), sql))
    if protocol == "extended":
        return wire.extended(sql, values) + wire.SYNC
    name = f"s{row}"
    return wire.parse(sql, name) + wire.bind(values, name) + wire.execute() + wire.SYNC


def run_and_classify(crowd, table, messages):
    """The replies, and how the writes ran beside one more to another table."""
    with crowd.shard.connect() as past:
        past.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        *replies, _ = crowd.run([*messages, increment(1)])
        [(xid,)] = crowd.shard.sql("SELECT xmin FROM marks WHERE id = 1")
        ended = past.execute(f"SELECT cmax FROM {table} WHERE xmax = %s", [xid]).fetchall()
    made = crowd.shard.sql(f"SELECT cmin FROM {table} WHERE xmin = %s", [xid])
    return replies, SUMMED if len(
        made
    ) == 1 and made == ended else SHARED if made or ended else ALONE


def outline(side, replies):
    """Whether an error comes at Bind or at Execute depends on the plan that a server has kept."""
    kept = [reply for reply in replies if reply[0] not in "2n" or not wire.error(replies)]
    return repr(side.transcript(kept, True))


def test_each_client_gets_what_one_server_would_give(cluster, plain):
    schema = "CREATE DOMAIN not_three AS int CHECK (VALUE <> 3);"
    schema += "".join(f"CREATE TABLE {name} ({KEY}, {rest});" for name, rest in TABLES.items())
    for server in plain, cluster.router:
        server.sql(schema + CODE)
    cluster.router.sql("SELECT " + ", ".join(f"shoal.distribute('{t}', 'k')" for t in TABLES))
    for server in plain, cluster.router:
        fill = f"(k, id) SELECT 1, n FROM generate_series(1, {ROWS}) n"
        server.sql(";".join(f"INSERT INTO {table} {fill}" for table in TABLES))
    crowd = Crowd(cluster)
    sides = [Side(plain, plain) for _ in crowd.clients]
    names = Side(crowd.router, cluster.home)

    rows, ways = itertools.count(10, 10), {}
    for protocol, (number, (sql, values, _)) in itertools.product(PROTOCOLS, enumerate(CASES)):
        row = next(rows)
        messages = [spell(sql, own, protocol, row) for own in values]
        [table] = re.findall(r"^(?:UPDATE|DELETE FROM|INSERT INTO) (\w+)", sql)
        replies, way = run_and_classify(crowd, table, messages)
        expected = [
            outline(side, side.client.exchange(message))
            for side, message in zip(sides, messages, strict=False)
        ]
        assert sorted(outline(names, own) for own in replies) == sorted(expected), sql
        # With a row for each client, one statement in the batch means that the rest came later.
        ways[number, protocol] = SHARED if way == SUMMED and "@$1" in sql else way

    for table in TABLES:
        stored = f"SELECT to_jsonb(r) - 'at' - 'token' FROM {table} r WHERE k = 1 ORDER BY id"
        assert cluster.router.sql(stored) == plain.sql(stored)
    for number, (sql, _, wanted) in enumerate(CASES):
        seen = {ways[number, protocol] for protocol in PROTOCOLS}
        # A batch may fall apart on a busy machine, but none may do more than is safe.
        safe = {SUMMED: seen, SHARED: {SHARED, ALONE}, ALONE: {ALONE}}
        assert wanted is None or (wanted in seen and seen <= safe[wanted]), (sql, seen)


def test_binary_amounts_and_rows_found_by_id(cluster):
    cluster.router.sql(
        """CREATE TABLE posts (id bigserial PRIMARY KEY, k int, n bigint DEFAULT 0);
           SELECT shoal.distribute('posts', 'k')"""
    )
    crowd = Crowd(cluster)
    insert = wire.extended("INSERT INTO posts (k) VALUES ($1) RETURNING id", [1]) + wire.SYNC
    drawn = []

    def insert_some():
        ids = [wire.rows(replies)[0] for replies in crowd.run([insert] * 5)]
        assert [client.ok("SELECT lastval()")[0] for client in crowd.clients[:5]] == ids
        drawn.extend(int(id) for (id,) in ids)
        return crowd.shard.value("SELECT count(*) > count(DISTINCT xmin::text) FROM posts")

    wait_for(insert_some, "a shared commit")
    assert sorted(drawn) == list(range(1, len(drawn) + 1))

    like = wire.extended(
        "UPDATE posts SET n = n + $1 WHERE id = 1", [struct.pack("!h", 10_000)], [21], formats=[1]
    )
    rounds = []

    def is_summed(size):
        replies, way = run_and_classify(crowd, "posts", [like + wire.SYNC] * size)
        rounds.extend(map(tag, replies))
        return way == SUMMED

    wait_for(lambda: is_summed(3), "a sum")
    assert not is_summed(5)  # It would not fit the parameter.
    assert set(rounds) == set(ONE_ROW)
    assert cluster.router.value("SELECT n FROM posts WHERE id = 1") == 10_000 * len(rounds)


def test_no_write_mends_a_generated_key_that_another_broke(cluster):
    cluster.router.sql(
        f"""CREATE TABLE derived ({KEY}, n int, code int GENERATED ALWAYS AS (n * id) STORED,
                                  UNIQUE (k, code));
            CREATE TABLE follower ({KEY},
              FOREIGN KEY (k, id) REFERENCES derived (k, code) INITIALLY DEFERRED)"""
    )
    cluster.router.sql("SELECT shoal.distribute('derived', 'k'), shoal.distribute('follower', 'k')")
    cluster.router.sql("INSERT INTO derived VALUES (1, 1, 1); INSERT INTO follower VALUES (1, 1)")
    crowd = Crowd(cluster)
    wait_for(crowd.shares, "a shared commit")
    flip = wire.query("UPDATE derived SET n = n * -1 WHERE k = 1 AND id = 1")
    assert [tag(replies) for replies in crowd.run([flip] * 2)] == ["23503"] * 2


def test_roles_and_settings_keep_writes_apart(cluster):
    crowd = Crowd(cluster)
    cluster.router.sql("CREATE ROLE reader; GRANT SELECT ON marks TO reader")
    first, second = crowd.clients[:2]
    wait_for(crowd.shares, "a shared commit")
    first.ok("SET synchronous_commit = off")
    assert not crowd.shares()
    for setting in [
        "shoal.share_writes = off",
        "lock_timeout = '900ms'",
        "statement_timeout = '900ms'",
        "default_transaction_isolation = 'repeatable read'",
    ]:
        for client in first, second:
            client.ok(f"RESET ALL; SET {setting}")
        assert not crowd.shares(), setting
    second.ok("RESET ALL")
    for setting, state in [
        ("role reader", "42501"),
        ("default_transaction_read_only = on", "25006"),
    ]:
        first.ok(f"RESET ROLE; RESET ALL; SET {setting}")
        assert [tag(replies) for replies in crowd.run([increment(3)] * 2)] == [state, *ONE_ROW]
    assert crowd.counts()[2] == 2
    assert tag(second.exchange(wire.query("SET shoal.share_writes = maybe"))) == "22023"
    assert second.ok("SELECT current_setting('lock_timeout')") == [(b"0",)]


def test_a_locked_row_holds_up_only_its_own_writers(cluster):
    crowd = Crowd(cluster)
    owner = crowd.router.connect()
    owner.execute("BEGIN; UPDATE marks SET n = n + 10 WHERE k = 1 AND id = 1")
    cancelled, patient, *others = crowd.clients[:5]
    crowd.send([increment(row) for row in (1, 1, 2, 3, 4)])
    assert [tag(client.read_until()) for client in others] == ONE_ROW * 3
    # Had the batch kept these rows while it waited, this would be a deadlock.
    owner.execute("UPDATE marks SET n = n + 10 WHERE k = 1 AND id > 1")
    cancelled.cancel()
    assert tag(cancelled.read_until()) == "57014"
    owner.execute("COMMIT")
    assert tag(patient.read_until()) == "UPDATE 1"
    assert crowd.counts() == [11] * 4


@pytest.mark.parametrize("unseen", ["check", "trigger"])
def test_a_sum_passes_no_check_or_trigger_that_its_router_has_not_seen(cluster, unseen):
    cluster.router.sql(
        f"""CREATE TABLE posts ({KEY}, n int); SELECT shoal.distribute('posts', 'k');
            INSERT INTO posts VALUES (1, 1, 0)"""
    )
    crowd = Crowd(cluster)
    likes = [wire.query("UPDATE posts SET n = n + 1 WHERE k = 1 AND id = 1")] * 5

    wait_for(lambda: run_and_classify(crowd, "posts", likes)[1] == SUMMED, "a sum")
    crowd.shard.sql("UPDATE posts SET n = 0")
    if unseen == "check":
        crowd.shard.sql("ALTER TABLE posts ADD CONSTRAINT gap CHECK (n <> 3)")
        assert sorted(map(tag, crowd.run(likes))) == ["23514"] * 3 + ONE_ROW * 2
        crowd.shard.sql("ALTER TABLE posts DROP CONSTRAINT gap")
        return
    crowd.shard.sql(
        """CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS
             $$BEGIN RAISE NOTICE '%', NEW.n; RETURN NEW; END$$;
           CREATE TRIGGER tell BEFORE UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION tell()"""
    )
    answers = crowd.run(likes)
    crowd.shard.sql("DROP FUNCTION tell CASCADE")
    assert sorted(wire.fields(dict(replies)["N"])["M"] for replies in answers) == list("12345")


def test_home_tables_share_unless_a_rule_or_a_sequence_could_tell(cluster):
    cluster.router.sql(
        """CREATE TABLE tallies (id int PRIMARY KEY, n int);
           CREATE TABLE ruled (id int PRIMARY KEY, n int);
           CREATE TABLE log (id serial PRIMARY KEY, n int CHECK (n > 0));
           INSERT INTO tallies VALUES (1, 0); INSERT INTO ruled VALUES (1, 0)"""
    )
    crowd = Crowd(cluster)

    def tally():
        crowd.run([wire.query(f"INSERT INTO tallies VALUES ({next(ids)})") for _ in range(2)])
        return cluster.home.value("SELECT count(*) > count(DISTINCT xmin::text) FROM tallies")

    ids = itertools.count(2)
    wait_for(tally, "a shared commit")
    xids = crowd.run(
        [wire.query("UPDATE tallies SET n = txid_current() WHERE id = 1 RETURNING n")] * 6
    )
    assert len({wire.rows(replies)[0] for replies in xids}) == 6
    crowd.run([wire.query(f"INSERT INTO log (n) VALUES ({n})") for n in (1, 2, 0, 3, 0, 4)])
    assert cluster.router.value("SELECT last_value FROM log_id_seq") == 6
    cluster.router.sql(
        "CREATE RULE note AS ON UPDATE TO ruled DO ALSO INSERT INTO log (n) VALUES (9)"
    )
    crowd.run([wire.query("UPDATE ruled SET n = n + 1 WHERE id = 1")] * 6)
    assert cluster.router.value("SELECT count(*) FROM log WHERE n = 9") == 6


def test_a_commit_that_hangs_is_neither_acknowledged_nor_repeated(cluster):
    crowd = Crowd(cluster)
    wait_for(crowd.shares, "a shared commit")
    admin = crowd.shard.connect()
    cancelled, *others = crowd.clients[:3]
    waiting = (
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query ~ 'require_plain'"
    )
    admin.execute("ALTER SYSTEM SET synchronous_standby_names = absent")
    try:
        admin.execute("SELECT pg_reload_conf()")
        wait_for(lambda: hangs_at_commit(crowd.shard), "the shard to wait for a standby")
        crowd.send([increment(3)] * 3)
        [(pid,)] = wait_for(lambda: admin.execute(waiting).fetchall(), "the batch")
        cancelled.cancel()
        assert tag(cancelled.read_until()) == "08007"
        admin.execute("SELECT pg_terminate_backend(%s)", [pid])
        assert {tag(client.read_until()) for client in others} == {"08007"}
    finally:
        admin.execute("ALTER SYSTEM RESET synchronous_standby_names")
        admin.execute("SELECT pg_reload_conf()")
    wait_for(lambda: crowd.counts()[2], "the commit to show")
    assert crowd.counts()[2] == 3


def hangs_at_commit(server):
    client = wire.Client(server)
    client.send(wire.query("SELECT lo_unlink(lo_create(0))"))
    sql = "SELECT wait_event FROM pg_stat_activity WHERE pid = %s AND wait_event IS NOT NULL"
    event = wait_for(lambda: server.sql(sql, [int.from_bytes(client.key[:4], "big")]), "a wait")
    return event == [("SyncRep",)]


class Fans:
    """Each adds to the one hot row and to a row of its own, and counts what it was told."""

    SIZE = 12

    def __init__(self, router):
        self.router = router
        self.acknowledged, self.doubtful = Counter(), Counter()
        self.is_open = True
        self.threads = [threading.Thread(target=self.like, args=[n]) for n in range(self.SIZE)]
        for thread in self.threads:
            thread.start()

    def like(self, fan):
        while self.is_open:
            post = None
            try:
                with self.router.connect(connect_timeout=2) as client:
                    for post in itertools.cycle([0, 0, fan + 1]):
                        if not self.is_open:
                            return
                        like = "UPDATE posts SET likes = likes + 1 WHERE author = 7 AND id = %s"
                        self.acknowledged[fan, post] += client.execute(like, [post]).rowcount
            except psycopg.Error:
                self.doubtful[fan, post] += 1
                threading.Event().wait(0.05)

    def await_likes(self):
        before = self.acknowledged.copy()
        wait_for(
            lambda: all(self.acknowledged[n, 0] > before[n, 0] + 20 for n in range(self.SIZE)),
            "likes",
        )

    def close(self):
        self.is_open = False
        for thread in self.threads:
            thread.join()


def test_no_like_is_lost_or_doubled_by_a_move_or_a_crash(new_cluster):
    cluster = new_cluster(2)
    page = (REPOSITORY / "docs/hot-rows.md").read_text()
    schema, total, _ = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    [command] = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    router = cluster.start_router(threads=1)
    router.sql(schema)
    run(["bash", "-c", command], router.env)
    assert total.endswith(f"-- {router.value(total)}\n")

    router.sql(f"DELETE FROM posts; INSERT INTO posts SELECT 7, generate_series(0, {Fans.SIZE})")
    source = cluster.shard_for("posts", 7)
    [target] = [shard for shard in cluster.shards if shard is not source]
    fans = Fans(router)
    try:
        fans.await_likes()
        jobs.finish(cluster.router, f"move_key('posts', '7', '{target.name}')")
        fans.await_likes()
        assert not fans.doubtful
        target.crash()
        target.start()
        fans.await_likes()
        fans.router = cluster.start_router(threads=1)
        router.kill()
        fans.await_likes()
    finally:
        fans.close()
    for post, likes in cluster.router.sql("SELECT id, likes FROM posts WHERE author = 7"):
        least = sum(fans.acknowledged[fan, post] for fan in range(Fans.SIZE))
        assert least <= likes <= least + sum(fans.doubtful[fan, post] for fan in range(Fans.SIZE))
