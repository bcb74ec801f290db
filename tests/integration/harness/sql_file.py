"""Reads and runs the files in tests/sql. docs/testing.md describes their directives."""

import re
from dataclasses import dataclass

from harness import wire
from harness.process import REPOSITORY

FOLDER = REPOSITORY / "tests/sql"
DIRECTIVES = {"cluster", "error", "ordered", "refused", "refusable", "simple", "spares"}


@dataclass
class Statement:
    place: str
    text: str
    directives: dict


def read(path):
    """A statement ends with a semicolon at the end of a line, outside $$ quotes."""
    text, directives = "", {}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if directive := re.fullmatch(r"-- @(\w+) ?(.*)", line):
            name, argument = directive.groups()
            if name == "include":
                yield from read(FOLDER / "include" / argument)
            else:
                assert name in DIRECTIVES, f"{path.name}:{number}: unknown directive"
                directives[name] = argument
        elif text or (line and not line.startswith("--")):
            text += line + "\n"
            if line.endswith(";") and text.count("$$") % 2 == 0:
                yield Statement(f"{path.name}:{number}", text.strip(), directives)
                text, directives = "", {}
    assert not text and not directives, f"{path.name} ends within a statement"


def is_refusal(replies):
    error = wire.error(replies)
    return error.get("C") == "0A000" and "H" in error


def outcome(replies):
    """How far a failing statement got depends on the order of its rows, which is not defined."""
    return [reply for reply in replies if reply[0] in "ENSZ"] if wire.error(replies) else replies


def check(twins, statement, mode):
    text, directives = statement.text, statement.directives
    simple = mode == "simple" or "simple" in directives
    request = wire.query(text) if simple else wire.extended(text) + wire.SYNC
    actual = twins.cluster.client.exchange(request)
    if "refused" in directives:
        assert is_refusal(actual), f"expected 0A000 with a hint, got {actual}"
        return
    if "refusable" in directives and is_refusal(actual):
        return
    expected = actual if "cluster" in directives else twins.plain.client.exchange(request)
    ordered = "ordered" in directives or "ORDER BY" in text.upper()
    twins.compare(outcome(expected), outcome(actual), ordered)
    # Without this a typing mistake would fail alike on both sides, and pass.
    error = wire.error(expected)
    assert error.get("C", "none") in directives.get("error", "none").split(), error


def run(twins, path, mode="simple", prepare=lambda statement: None):
    """Returns a description of each statement that went wrong."""
    failures = []
    for statement in read(path):
        prepare(statement)
        # A second run takes the cached plan and the fast path.
        repeat = statement.text.startswith("SELECT") and not statement.directives
        repeat &= " INTO " not in statement.text
        try:
            for _ in range(1 + repeat):
                check(twins, statement, mode)
        except AssertionError as failure:
            failures.append(f"{statement.place}: {statement.text}\n{failure}")
    return failures
