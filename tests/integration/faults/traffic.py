"""The bank's transfers and sums, with racing sign-ups, a hot counter, and moves that never end."""

import time

import psycopg

from harness.bank import ACCOUNTS, Bank

SCHEMA = """
CREATE TABLE members (id bigserial PRIMARY KEY, account bigint, number int, email text UNIQUE);
CREATE TABLE counters (id bigint PRIMARY KEY, hits bigint);
SELECT shoal.distribute('members', 'account'), shoal.distribute('counters', 'id');
INSERT INTO counters VALUES (1, 0)
"""
# Leaves the processors to the cluster, and keeps the tables small enough to be moved often.
PAUSE = 0.01


class Traffic(Bank):
    def __init__(self, cluster, routers):
        cluster.router.sql(SCHEMA)
        self.shard_names = cluster.names
        self.phase = None
        self.taken_emails = set()
        self.hits_sent, self.hits_acknowledged = [], []
        super().__init__(cluster, routers)

    def works(self):
        def paced(work):
            return lambda client, dice: (work(client, dice), time.sleep(PAUSE))

        more = [self.sign_up, self.sign_up, self.hit, self.hit, self.move]
        return [paced(work) for work in super().works() + more]

    def connect(self, router, dice):
        source = dice.choice(["primary", "replica"])
        return router.connect(connect_timeout=2, options=f"-c shoal.read_from={source}")

    def sign_up(self, client, dice):
        number = next(self.numbers)
        # Neighbours in time want the same address.
        email = f"{number // 6}@example.com"
        insert = "INSERT INTO members (account, number, email) VALUES (%s, %s, %s) RETURNING id"
        try:
            with self.recording(number):
                [(member,)] = client.execute(insert, [dice.randint(1, ACCOUNTS), number, email])
        except psycopg.errors.UniqueViolation:
            self.taken_emails.add(email)
            return
        column, value = dice.choice([("id", member), ("email", email)])
        found = client.execute(f"SELECT id, number FROM members WHERE {column} = %s", [value])
        self.expect(found.fetchall(), [(member, number)])

    def hit(self, client, dice):
        self.hits_sent.append(None)
        self.expect(client.execute("UPDATE counters SET hits = hits + 1 WHERE id = 1").rowcount, 1)
        self.hits_acknowledged.append(None)

    def move(self, client, dice):
        """Starts a job if none is moving keys."""
        time.sleep(0.05)
        jobs = "SELECT id, phase FROM shoal.jobs ORDER BY id DESC LIMIT 1"
        job, phase = client.execute(jobs).fetchone() or (None, "done")
        self.phase = phase
        if phase == "keeping" and dice.random() < 0.05:
            client.execute("SELECT shoal.revert(%s)", [job])
        elif phase in ("done", "failed", "reverted"):
            weight = [dice.choice(self.shard_names), dice.randint(1, 4)]
            client.execute("SELECT shoal.alter_shard(%s, weight => %s)", weight)
            client.execute("SELECT shoal.rebalance(keep => '2 s')")

    def stored_writes(self, router):
        members = {number for (number,) in router.sql("SELECT number FROM members")}
        return super().stored_writes(router) | members

    def check(self, router):
        super().check(router)
        members = router.sql("SELECT id, number, email FROM members")
        ids, numbers, emails = map(set, zip(*members, strict=True))
        assert len(ids) == len(numbers) == len(emails) == len(members), "a member is there twice"
        assert self.taken_emails <= emails, f"refused but free: {self.taken_emails - emails}"
        again = """INSERT INTO members (account, email) SELECT 1, unnest(%s::text[])
                   ON CONFLICT (email) DO NOTHING RETURNING email"""
        assert router.sql(again, [list(emails)]) == [], "the index lacks members"
        hits = router.value("SELECT hits FROM counters")
        assert len(self.hits_acknowledged) <= hits <= len(self.hits_sent)
