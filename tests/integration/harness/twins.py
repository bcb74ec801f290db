"""Sends the same messages to the cluster and to one plain server, and compares the replies."""

import difflib
import itertools
import re
import struct

from harness import wire

FIRST_USER_OID = 16384
# Where in PostgreSQL's source an error arose.
SOURCE_FIELDS = "FLR"


class Side:
    """A client whose replies are decoded, with names in place of the OIDs of user objects."""

    def __init__(self, endpoint, catalog, **parameters):
        self.client = wire.Client(endpoint, **parameters)
        # Direct and separate, so that looking up names does not disturb the session under test.
        self.catalog = catalog.connect()

    def name(self, oid, kind):
        if oid < FIRST_USER_OID:
            return oid
        [name] = self.catalog.execute(f"SELECT {oid}::{kind}::text").fetchone()
        return (
            "(uncommitted or unknown)"
            if name.isdigit()
            else re.sub(r"pg_temp_\d+", "pg_temp", name)
        )

    def decode(self, kind, body):
        if kind in "EN":
            return {k: v for k, v in wire.fields(body).items() if k not in SOURCE_FIELDS}
        if kind == "T":
            return [
                (name, self.name(table, "regclass"), attribute, self.name(oid, "regtype"), *rest)
                for name, table, attribute, oid, *rest in wire.columns(body)
            ]
        if kind == "t":
            return [self.name(oid, "regtype") for (oid,) in struct.iter_unpack("!I", body[2:])]
        if kind == "A":
            return body[4:]
        return wire.row(body) if kind == "D" else body

    def transcript(self, replies, ordered):
        result = []
        for kind, group in itertools.groupby(replies, key=lambda reply: reply[0]):
            decoded = [(kind, self.decode(*reply)) for reply in group]
            unordered = kind == "S" or (kind in "DdN" and not ordered)
            result += sorted(decoded, key=repr) if unordered else decoded
        return result


class Twins:
    def __init__(self, cluster, plain, **parameters):
        self.cluster = Side(cluster.router, cluster.home, **parameters)
        self.plain = Side(plain, plain, **parameters)

    def same(self, *messages, until="Z", times=1, ordered=False):
        """Reads `times` times up to `until`, and returns the plain server's raw replies."""
        replies = []
        for side in (self.plain, self.cluster):
            side.client.send(*messages)
            replies.append([m for _ in range(times) for m in side.client.read_until(until)])
        self.compare(*replies, ordered)
        return replies[0]

    def compare(self, expected, actual, ordered):
        expected = [repr(reply) for reply in self.plain.transcript(expected, ordered)]
        actual = [repr(reply) for reply in self.cluster.transcript(actual, ordered)]
        difference = difflib.unified_diff(expected, actual, "plain", "cluster", lineterm="")
        assert actual == expected, "\n".join(itertools.islice(difference, 30))

    def ok(self, sql):
        replies = self.same(wire.query(sql))
        assert not wire.error(replies), sql
        return wire.rows(replies)

    def distribute(self, table, column):
        self.cluster.client.ok(f"SELECT shoal.distribute('{table}', '{column}')")
