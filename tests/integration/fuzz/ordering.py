"""ORDER BY and LIMIT."""

from fuzz import kinds
from fuzz.dice import branch

DIRECTIONS = ["", "", "", " DESC", " DESC", " ASC NULLS FIRST", " DESC NULLS LAST", " USING >"]
COUNTS = ("3", "1", "2", "5", "10", "4", "7", "100", "2", "3", "6", "0")
OFFSETS = ("1", "0", "2", "3", "1", "0", "1", "6")


def direction(draft):
    return draft.pick(DIRECTIONS)


def sort_key(draft, expr):
    if expr.kind in kinds.COLLATIONS and draft.chance(0.3):
        collation = draft.pick(list(kinds.COLLATIONS.values()))
        return f"{expr.sql} COLLATE {collation}{direction(draft)}"
    return expr.sql + direction(draft)


def positions(draft, outputs):
    """Keys under which only rows that print alike are tied."""
    keys = [
        f'({output.sql})::text COLLATE "C"' if output.kind is kinds.LOOSE else str(position)
        for position, output in enumerate(outputs, 1)
    ]
    turn = draft.pick(range(len(keys)))
    return [key + direction(draft) for key in keys[turn:] + keys[:turn]]


@branch
def limit(draft):
    """For rows in a total order."""
    count = draft.literal(kinds.INT, COUNTS, bare=True)
    offset = draft.literal(kinds.INT, OFFSETS, bare=True)
    forms = {
        f"LIMIT {count}": 8,
        f"LIMIT {count} OFFSET {offset}": 5,
        f"OFFSET {offset}": 1,
        f"OFFSET {offset} ROWS FETCH NEXT {count} ROWS ONLY": 1,
        f"OFFSET {offset} FETCH FIRST {count} ROWS WITH TIES": 1,
        "FETCH FIRST ROW ONLY": 0.5,
        f"LIMIT 1 + {count}": 0.5,
        f"LIMIT {draft.pick(['ALL', 'NULL', '(SELECT count(*) FROM by_k)'])} OFFSET {offset}": 1,
    }
    return draft.weighted(forms)


def with_ties(draft):
    """For rows in any order."""
    return f"FETCH FIRST {draft.literal(kinds.INT, COUNTS, bare=True)} ROWS WITH TIES"
