"""Traffic that shows a lost, doubled, stale or torn write, whatever happens beneath it."""

import contextlib
import copy
import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import psycopg

from harness.cluster import Cluster, Router
from harness.process import wait_for

ACCOUNTS = 400
SCHEMA = f"""
CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL, visits int NOT NULL);
CREATE TABLE entries (account bigint REFERENCES accounts, transfer int, amount int);
CREATE TABLE photos (account bigint, n int, bytes text, PRIMARY KEY (account, n));
SELECT shoal.distribute('accounts', 'id'), shoal.distribute('entries', 'account'),
       shoal.distribute('photos', 'account');
INSERT INTO accounts SELECT n, 0, 0 FROM generate_series(1, {ACCOUNTS}) n;
INSERT INTO photos SELECT a, n, repeat(md5(a || ' ' || n), 8)
FROM generate_series(1, {ACCOUNTS}) a, generate_series(1, 10) n
"""
Client = psycopg.Connection[Any]
Work = Callable[[Client, random.Random], None]


class Bank:
    """Runs from construction until `close`. Its clients take turns at `routers`."""

    def __init__(self, cluster: Cluster, routers: list[Router]) -> None:
        cluster.router.sql(SCHEMA)
        self.routers = routers
        self.errors: list[psycopg.Error] = []
        self.wrong: list[object] = []
        self.rounds: Counter[int] = Counter()
        self.acknowledged: set[int] = set()
        self.refused: set[int] = set()
        self.visits: dict[int, int] = {}
        self.numbers = itertools.count()
        self.is_open = True
        works = enumerate(self.works())
        self.threads = [threading.Thread(target=self.repeat, args=w, daemon=True) for w in works]
        for thread in self.threads:
            thread.start()

    def works(self) -> list[Work]:
        return [self.transfer, self.transfer, self.visit, self.add_up, self.audit]

    def connect(self, router: Router, dice: random.Random) -> Client:
        return router.connect(connect_timeout=2)

    def repeat(self, number: int, work: Work) -> None:
        dice = random.Random(number)
        for turn in itertools.count(number):
            if not self.is_open:
                return
            try:
                with self.connect(self.routers[turn % len(self.routers)], dice) as client:
                    for _ in range(20):
                        work(client, dice)
                        self.rounds[number] += 1
            except psycopg.Error as error:
                self.errors.append(copy.copy(error))  # The original keeps its socket open.
                threading.Event().wait(0.05)

    def transfer(self, client: Client, dice: random.Random) -> None:
        number, amount = next(self.numbers), dice.randint(1, 99)
        payer, payee = sorted(dice.sample(range(1, ACCOUNTS + 1), 2))
        with self.recording(number), client.transaction():
            for account, change in (payer, -amount), (payee, amount):
                update = "UPDATE accounts SET balance = balance + %s WHERE id = %s"
                self.expect(client.execute(update, [change, account]).rowcount, 1)
                client.execute("INSERT INTO entries VALUES (%s, %s, %s)", [account, number, change])

    @contextlib.contextmanager
    def recording(self, number: int) -> Iterator[None]:
        """Notes what the client was told of a write, unless that leaves its outcome open."""
        try:
            yield
        except psycopg.Error as error:
            if error.sqlstate and not error.sqlstate.startswith(("08", "57P")):
                self.refused.add(number)
            raise
        self.acknowledged.add(number)

    def visit(self, client: Client, dice: random.Random) -> None:
        account = dice.randint(1, ACCOUNTS)
        before = self.visits.pop(account, None)
        update = "UPDATE accounts SET visits = visits + 1 WHERE id = %s RETURNING visits"
        written = client.execute(update, [account]).fetchall()
        self.expect(len(written), 1)
        if before is not None:
            self.expect(written, [(before + 1,)])
        self.visits[account] = written[0][0]
        read = client.execute(f"SELECT visits FROM accounts WHERE id = {account}").fetchall()
        self.expect(read, written)

    def add_up(self, client: Client, dice: random.Random) -> None:
        sums = "SELECT count(*), sum(balance) FROM accounts"
        self.expect(client.execute(sums).fetchall(), [(ACCOUNTS, 0)])

    def audit(self, client: Client, dice: random.Random) -> None:
        account = dice.randint(1, ACCOUNTS)
        with client.transaction():
            client.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            balances = dict(client.execute("SELECT id, balance FROM accounts").fetchall())
            entered = "SELECT coalesce(sum(amount), 0) FROM entries WHERE account = %s"
            self.expect(client.execute(entered, [account]).fetchall(), [(balances.get(account),)])

    def expect(self, found: object, wanted: object) -> None:
        if found != wanted:
            self.wrong.append((found, wanted))

    def await_rounds(self) -> None:
        """Returns once every client has done more work."""
        before = self.rounds.copy()
        clients = range(len(self.threads))
        wait_for(lambda: all(self.rounds[n] > before[n] + 3 for n in clients), "traffic", 60)

    def close(self) -> None:
        self.is_open = False
        for thread in self.threads:
            thread.join()

    def stored_writes(self, router: Router) -> set[int]:
        return {number for (number,) in router.sql("SELECT transfer FROM entries")}

    def check(self, router: Router) -> None:
        """Every acknowledged write is there once, and every other whole or not at all."""
        self.close()
        assert not self.wrong, self.wrong[:5]
        transfers = router.sql("SELECT transfer, count(*), sum(amount) FROM entries GROUP BY 1")
        assert {row[1:] for row in transfers} == {(2, 0)}
        stored = self.stored_writes(router)
        assert not self.acknowledged - stored, f"lost: {self.acknowledged - stored}"
        assert not self.refused & stored, f"stored despite an error: {self.refused & stored}"
        entered = dict(router.sql("SELECT account, sum(amount) FROM entries GROUP BY 1"))
        accounts = router.sql("SELECT id, balance, visits FROM accounts ORDER BY id")
        assert [row[:2] for row in accounts] == [
            (n, entered.get(n, 0)) for n in range(1, ACCOUNTS + 1)
        ]
        assert self.visits.items() <= {(row[0], row[2]) for row in accounts}
        assert router.value("SELECT count(*) FROM photos") == ACCOUNTS * 10
