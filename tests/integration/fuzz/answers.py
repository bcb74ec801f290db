"""Replies in a form that is the same on any server, and the differences between two of them."""

import math
import struct
from collections import Counter
from dataclasses import dataclass

from harness import wire

FLOATS = {"real": "!f", "double precision": "!d"}
TYPES = """
SELECT oid::bigint, oid::regtype::text,
  CASE WHEN typtype = 'c' OR oid = 'record'::regtype THEN 'record'
       WHEN typcategory = 'A' OR oid = 'record[]'::regtype THEN 'array' END
FROM pg_type"""


class Types:
    """The names of a server's types, whose OIDs differ from those of other servers."""

    def __init__(self, server):
        self.known = {oid: (name, shape) for oid, name, shape in server.sql(TYPES)}

    def name(self, oid):
        return self.known.get(oid, (f"unknown type {oid}",))[0]

    def decode(self, oid, data):
        """A binary value, with names for the OIDs in it, and one spelling of NaN."""
        name, shape = self.known.get(oid, ("", None))
        if data is None:
            return None
        if name in FLOATS:
            return "NaN" if math.isnan(*struct.unpack(FLOATS[name], data)) else data
        if shape == "array":
            dimensions, _, element = struct.unpack_from("!iiI", data)
            start = 12 + 8 * dimensions
            items = (self.decode(element, item) for item in wire.row(b"\0\0" + data[start:]))
            # The flag says whether there is room for NULLs, not whether there are any.
            return (self.name(element), data[12:start], *items)
        return tuple(self._fields(data)) if shape == "record" else data

    def _fields(self, data):
        at = 4
        while at < len(data):
            oid, size = struct.unpack_from("!Ii", data, at)
            at += 8 + max(size, 0)
            yield self.name(oid), None if size < 0 else self.decode(oid, data[at - size : at])


@dataclass
class Answer:
    error: dict
    # The name, type, modifier and format of each.
    columns: list
    rows: list
    tags: list
    status: bytes


def read(replies, types):
    described = [column for kind, body in replies if kind == "T" for column in wire.columns(body)]
    columns = [(name, types.name(oid), *rest) for name, _, _, oid, _, *rest in described]
    rows = wire.rows(replies)
    if any(column[-1] for column in described):
        oids = [column[3] for column in described]
        try:
            rows = [tuple(types.decode(*pair) for pair in zip(oids, r, strict=True)) for r in rows]
        except (struct.error, ValueError):
            rows = [("malformed", *row) for row in rows]
    tags = [body.rstrip(b"\0") for kind, body in replies if kind == "C"]
    return Answer(wire.error(replies), columns, rows, tags, replies[-1][1])


@dataclass
class Difference:
    kind: str
    detail: str


def _outcome(answer):
    return f"{answer.error['C']} {answer.error['M']}" if answer.error else "an answer"


def _rows(expected, actual):
    missing, extra = Counter(expected) - Counter(actual), Counter(actual) - Counter(expected)
    lines = [f"expected {len(expected)} rows, got {len(actual)}"]
    lines += [f"missing {row}"[:300] for row in list(missing.elements())[:3]]
    lines += [f"extra   {row}"[:300] for row in list(extra.elements())[:3]]
    return Difference("rows", "\n".join(lines)) if missing or extra else None


def compare(expected, actual, ordered):
    codes = expected.error.get("C"), actual.error.get("C")
    # One server checks unique indexes before foreign keys, and a cluster may not.
    if codes[0] != codes[1] and codes != ("23505", "23503"):
        if actual.error.get("C") == "0A000":
            return Difference("refused", actual.error["M"])
        return Difference("error", f"expected {_outcome(expected)}, got {_outcome(actual)}")
    if expected.status != actual.status:
        return Difference("status", f"expected {expected.status}, got {actual.status}")
    if expected.error:
        return None
    if expected.columns != actual.columns:
        return Difference("columns", f"expected {expected.columns}\ngot      {actual.columns}")
    if difference := _rows(expected.rows, actual.rows):
        return difference
    for number, (right, given) in enumerate(zip(expected.rows, actual.rows, strict=True), 1):
        if ordered and right != given:
            return Difference("order", f"row {number}: expected {right}, got {given}"[:600])
    if expected.tags != actual.tags:
        return Difference("tag", f"expected {expected.tags}, got {actual.tags}")
    return None
