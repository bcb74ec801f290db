"""Window functions."""

from fuzz import aggregates, expressions, kinds, ordering
from fuzz.dice import branch
from fuzz.draft import Expr, listed

# These give all peers one value, so ties in the order do no harm.
PEER_FRAMES = [
    "",
    "",
    "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "GROUPS 2 PRECEDING EXCLUDE GROUP",
    "RANGE UNBOUNDED PRECEDING EXCLUDE TIES",
]
ROW_FRAMES = [
    "",
    "ROWS 2 PRECEDING",
    "ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW",
]
RANKS = ["rank()", "dense_rank()"]
NUMBERINGS = ["row_number()", "ntile(3)"]
NEIGHBOURS = [
    "lag({same})",
    "lead({same}, 2)",
    "first_value({same})",
    "last_value({same})",
    "nth_value({same}, 2)",
]


def _specification(draft, scope, frames, identity=()):
    partition, keys = "", []
    if draft.chance(0.6):
        shard_keys = [column for column in scope.local if column.is_key]
        by_shard = shard_keys and draft.chance(0.4)
        by = draft.pick(shard_keys) if by_shard else expressions.key(draft, scope)
        partition = f"PARTITION BY {by.sql}"
    if draft.chance(0.75):
        keys.append(ordering.sort_key(draft, expressions.key(draft, scope)))
    keys += identity
    order = f"ORDER BY {listed(keys)} {draft.pick(frames)}" if keys else ""
    return f"{partition} {order}".strip()


def _aggregate(draft, scope, window):
    kind = expressions.any_kind(draft, scope)
    kind = kind if aggregates.unordered_forms(kind) else kinds.INT
    form = draft.pick(aggregates.unordered_forms(kind))
    return Expr(aggregates.call(draft, scope, form, kind, f" OVER {window}"), kind)


@branch
def _over_peers(draft, scope):
    window = f"({_specification(draft, scope, PEER_FRAMES)})"
    if draft.chance(0.6):
        return _aggregate(draft, scope, window)
    return Expr(f"{draft.pick(RANKS)} OVER {window}", kinds.INT)


@branch
def _over_rows(draft, scope, window):
    if draft.chance(0.3):
        return _aggregate(draft, scope, window)
    if draft.chance(0.5):
        kind = expressions.any_kind(draft, scope)
        call = expressions.fill(draft, draft.pick(NEIGHBOURS), scope, kind)
        return Expr(f"{call} OVER {window}", kind)
    return Expr(f"{draft.pick(NUMBERINGS)} OVER {window}", kinds.INT)


@branch
def calls(draft, scope, identity):
    """Some calls, and a WINDOW clause. Rows with the same `identity` must be alike in all else.

    Only one window tells such rows apart, since two might not agree on which comes first.
    """
    result, clause = [], ""
    if identity and draft.chance(0.5):
        window = f"({_specification(draft, scope, ROW_FRAMES, identity)})"
        if named := draft.chance(0.5):
            name = draft.fresh("w")
            window, clause = name, f"WINDOW {name} AS {window}"
        result += [_over_rows(draft, scope, window) for _ in range(1 + named)]
    if not result or draft.chance(0.3):
        result += [_over_peers(draft, scope) for _ in range(draft.pick([1, 1, 2]))]
    return result, clause
