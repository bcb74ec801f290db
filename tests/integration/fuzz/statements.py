"""Chooses what kind of statement to write, and how to send it."""

from dataclasses import dataclass

from fuzz import queries, requests, writes
from fuzz.dice import Tape
from fuzz.draft import Draft

# Whether each of these fails does not depend on the plan.
MISTAKES = [
    "SELECT k, 1 / (n - 3) FROM {0} ORDER BY 2, 1",
    "SELECT sum(1 / (k - 2)) FROM {0}",
    "SELECT (SELECT k FROM {0} WHERE n > 6)",
    "SELECT k, count(*) FROM {0} GROUP BY n",
    "SELECT DISTINCT k FROM {0} ORDER BY n",
    "SELECT k FROM {0} ORDER BY 2",
    "SELECT k FROM {0} ORDER BY k LIMIT -1",
    "SELECT k FROM {0} ORDER BY k OFFSET -1",
    "SELECT k FROM {0} a, {1} b ORDER BY 1",
    "SELECT max(missing) FROM {0}",
    "SELECT k FROM {0} UNION SELECT k::text FROM {1}",
    "SELECT n FROM {0} WHERE count(*) > 1 ORDER BY 1",
]


@dataclass
class Statement:
    requests: list
    ordered: bool
    # The names of the tables that it may change.
    written: list
    tape: Tape


def generate(schema, write_share, random=None, tape=None):
    draft = Draft(schema, random, tape)
    mode = draft.pick(["simple", "simple", "text", "binary"])
    times = 2 if draft.chance(0.15) else 1
    ordered, written = False, []
    is_write, is_mistake = draft.chance(write_share), draft.chance(0.005)
    if is_write:
        write = writes.write(draft)
        reached = [table.name for target in write.tables for table in target.with_dependents]
        sql, written = write.sql, list(dict.fromkeys(reached))
    elif is_mistake:
        sql = draft.pick(MISTAKES).format(*(draft.pick(schema.tables).name for _ in range(2)))
    else:
        query = queries.query(draft, [], top=True)
        sql, ordered = query.sql, query.ordered
    if draft.oddly():
        sql = f"/* é */ {sql} ; -- the end"
    return Statement(requests.render(draft, sql, mode, times), ordered, written, draft.tape)
