"""Turns the marks of a draft into constants or parameters, and a statement into messages."""

import re
import struct
from dataclasses import dataclass

from fuzz import kinds
from fuzz.dice import branch
from harness import wire

MARK = re.compile("\0(\\d+)\0")
BINARY = {kinds.INT.oid: lambda value: struct.pack("!i", int(value)), kinds.TEXT.oid: str.encode}


@dataclass(frozen=True)
class Parameter:
    value: str | None
    oid: int
    binary: bool


@dataclass(frozen=True)
class Request:
    sql: str
    # "simple", or the format of the results in the extended protocol: "text" or "binary".
    mode: str = "simple"
    parameters: tuple = ()

    def messages(self):
        if self.mode == "simple":
            return wire.query(self.sql)
        values = [BINARY[p.oid](p.value) if p.binary else p.value for p in self.parameters]
        types = [p.oid for p in self.parameters]
        formats = [p.binary for p in self.parameters]
        results = [self.mode == "binary"]
        return wire.extended(self.sql, values, types, formats=formats, results=results) + wire.SYNC

    def description(self):
        types = [p.oid for p in self.parameters]
        return wire.parse(self.sql, types=types) + wire.describe("S") + wire.SYNC

    def __str__(self):
        described = (
            f", ${number} = {kinds.quote(p.value)} (type {p.oid}{', binary' * p.binary})"
            for number, p in enumerate(self.parameters, 1)
        )
        return f"{self.sql};\n-- {self.mode}{''.join(described)}"


def _constant(literal, value):
    if literal.kind is kinds.INT:
        return f"({value})" if value.startswith("-") and not literal.bare else value
    return kinds.quote(value) + ("" if literal.bare else f"::{literal.kind.type}")


@branch
def render(draft, sql, mode, times):
    """Requests that differ only in their values, as those that share a cached plan do."""
    used = {mark: draft.literals[int(mark)] for mark in MARK.findall(sql)}
    # For each parameter, its text and its declared type.
    spelled = {}
    for mark, literal in used.items():
        if mode != "simple" and draft.chance(0.6):
            oid = literal.kind.oid if draft.chance(0.5) else 0
            cast = "" if oid or literal.bare else f"::{literal.kind.type}"
            spelled[mark] = f"${len(spelled) + 1}{cast}", oid
    requests = []
    for _ in range(times):
        texts, parameters = {}, []
        for mark, literal in used.items():
            value = draft.pick(literal.values)
            texts[mark], oid = spelled.get(mark) or (_constant(literal, value), None)
            if mark in spelled:
                # Counts are never null, which WITH TIES would reject only if it ran.
                is_null = literal.values is literal.kind.values and draft.chance(0.03)
                binary = oid in BINARY and not is_null and draft.chance(0.5)
                parameters.append(Parameter(None if is_null else value, oid, binary))
        pieces = MARK.split(sql)
        pieces[1::2] = [texts[mark] for mark in pieces[1::2]]
        requests.append(Request("".join(pieces), mode, tuple(parameters)))
    return requests
