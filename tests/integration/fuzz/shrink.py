"""Looks for a shorter statement that differs in the same way, by undoing random choices."""

import copy

from fuzz import statements
from fuzz.dice import Tape

MOST_RUNS = 300


def _simplifications(tape):
    """Changes `tape` in place for each step, and restores it unless it is sent True."""
    for key, branch in list(tape.branches.items()):
        tape.branches[key] = Tape()
        if not (yield):
            tape.branches[key] = branch
    for position, draw in enumerate(tape.draws):
        if draw:
            tape.draws[position] = 0
            if not (yield):
                tape.draws[position] = draw
    for branch in tape.branches.values():
        yield from _simplifications(branch)


def _size(statement):
    return sum(len(str(request)) for request in statement.requests)


def shrink(runner, finding):
    tape = copy.deepcopy(finding.statement.tape)
    runs, size_before = 0, None
    while size_before != _size(finding.statement):
        size_before = _size(finding.statement)
        steps, kept = _simplifications(tape), None
        while runs < MOST_RUNS:
            try:
                steps.send(kept)
            except StopIteration:
                break
            statement = statements.generate(runner.schema, runner.write_share, tape=tape)
            kept = False
            if _size(statement) < _size(finding.statement):
                runs += 1
                found = runner.check(finding.number, statement)
                if found and found.difference.kind == "lost":
                    return found
                if found and found.difference.kind == finding.difference.kind:
                    finding, kept = found, True
    return finding
