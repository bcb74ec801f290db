"""Runs numbered statements on two sides and compares their answers."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from fuzz import answers, schema, statements
from fuzz.answers import Difference
from fuzz.requests import Request
from harness import wire

STATEMENTS_PER_SCHEMA = 1000
# Too slow, or a limit of PostgreSQL that only some plans meet, as with FULL JOIN.
NO_VERDICT = {"57014", "0A000"}


class Side:
    """A session. `catalog` is the server whose OIDs it shows."""

    def __init__(self, endpoint, catalog, settings, sharded=False, backwards=False):
        self.client = wire.Client(endpoint)
        self.catalog, self.sharded, self.backwards = catalog, sharded, backwards
        self.spares = None
        for name, value in settings.items():
            self.client.ok(f"SET {name} = '{value}'")

    def load(self, schema):
        for sql in schema.statements(self.sharded, self.backwards):
            self.client.ok(sql)
        if self.spares:
            self.spares.refresh()
            self.spares.scramble()
        self.types = answers.Types(self.catalog)

    def send(self, request):
        self.client.send(request.messages())

    def receive(self):
        replies = self.client.read_until()
        if not replies or replies[-1][0] != "Z":
            raise ConnectionError(f"the connection closed: {wire.error(replies)}")
        return answers.read(replies, self.types)


def oracle(server):
    return Side(server, server, {"statement_timeout": "2s"})


def router(cluster, spares=None):
    side = Side(cluster.router, cluster.home, {"statement_timeout": "20s"}, sharded=True)
    side.spares = spares
    return side


def other_plain(server):
    """Has other plans and another order of rows, to expose statements with several answers."""
    settings = {"statement_timeout": "20s", "enable_hashagg": "off", "enable_hashjoin": "off"}
    return Side(server, server, settings, backwards=True)


@dataclass
class Finding:
    number: int
    statement: statements.Statement
    request: Request
    difference: Difference


def schema_for(seed, number):
    return schema.generate(Random(f"schema {seed} {number // STATEMENTS_PER_SCHEMA}"))


class Runner:
    def __init__(self, expected, actual, seed, write_share):
        self.sides = expected, actual
        self.seed, self.write_share = seed, write_share
        self.schema = None
        # What the oracle made of the requests.
        self.outcomes = Counter()

    def ask(self, request):
        for side in self.sides:
            side.send(request)
        return [side.receive() for side in self.sides]

    def allow_described_modifiers(self, request, expected, actual):
        """Folding a constant CASE gives a result a type modifier that Describe does not show."""
        side = self.sides[0]
        replies = side.client.exchange(request.description())
        described = answers.read(replies, side.types).columns
        for i, (column, own) in enumerate(zip(described, actual.columns, strict=False)):
            if column[:3] == own[:3]:
                expected.columns[i] = (*expected.columns[i][:2], column[2], expected.columns[i][3])

    def judge(self, statement, request):
        """The oracle's answer, and any difference from it."""
        if statement.written:
            self.ask(Request("BEGIN"))
        expected, actual = self.ask(request)
        difference = None
        if not expected.error and not actual.error and expected.columns != actual.columns:
            self.allow_described_modifiers(request, expected, actual)
        if expected.error.get("C") not in NO_VERDICT:
            difference = answers.compare(expected, actual, statement.ordered)
        for table in statement.written:
            if difference or expected.error:
                break
            if found := answers.compare(*self.ask(Request(f"TABLE {table}")), ordered=False):
                difference = Difference("contents", f"in {table}: {found.detail}")
        if statement.written and not difference and not expected.error:
            difference = answers.compare(*self.ask(Request("SET CONSTRAINTS ALL IMMEDIATE")), False)
        if statement.written:
            self.ask(Request("ROLLBACK"))
        return expected, difference

    def check(self, number, statement, outcomes=None):
        for request in statement.requests:
            try:
                expected, difference = self.judge(statement, request)
            except OSError as error:
                return Finding(number, statement, request, Difference("lost", repr(error)))
            if outcomes is not None:
                has_rows = expected.rows or not b"".join(expected.tags).endswith(b" 0")
                outcomes[expected.error.get("C") or ("rows" if has_rows else "no rows")] += 1
            if difference:
                return Finding(number, statement, request, difference)
        return None

    def run(self, numbers):
        """Yields findings. A statement depends only on the seed, its number and the write share."""
        for number in numbers:
            if not self.schema or number % STATEMENTS_PER_SCHEMA == 0:
                self.schema = schema_for(self.seed, number)
                for side in self.sides:
                    side.load(self.schema)
            random = Random(f"statement {self.seed} {number}")
            statement = statements.generate(self.schema, self.write_share, random)
            if finding := self.check(number, statement, self.outcomes):
                yield finding
                if finding.difference.kind == "lost":
                    return

    def describe(self, finding):
        replay = f"--seed {self.seed} --writes {self.write_share} --only {finding.number}"
        heading = f"-- {finding.difference.kind.upper()}: scripts/fuzz {replay}"
        detail = "".join(f"\n--   {line}" for line in finding.difference.detail.splitlines())
        return f"{heading}\n{finding.request}{detail}\n"
