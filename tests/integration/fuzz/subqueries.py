"""Subqueries within expressions."""

from fuzz import expressions, kinds, queries, selects
from fuzz.dice import branch
from fuzz.draft import listed


def _outer(draft, scope, probability):
    return scope.for_subquery if draft.chance(probability) else []


@branch
def scalar(draft, scope, kind):
    outer = _outer(draft, scope, 0.6)
    element = {kinds.TEXTS: kinds.TEXT, kinds.MOODS: kinds.MOOD}.get(kind)
    if element:
        return f"ARRAY({selects.select(draft, outer, [element], rows='ordered').sql})::{kind.type}"
    return f"({selects.select(draft, outer, [kind], rows='one').sql})"


@branch
def condition(draft, scope):
    form = draft.pick(["EXISTS", "IN", "IN", "quantified", "EXISTS"])
    negation = draft.maybe(0.35, "NOT ")
    if form == "EXISTS":
        return f"({negation}EXISTS ({queries.query(draft, _outer(draft, scope, 0.9)).sql}))"
    width = 2 if form == "IN" and draft.chance(0.15) else 1
    left = [expressions.expression(draft, scope, depth=0) for _ in range(width)]
    inner = queries.query(draft, _outer(draft, scope, 0.3), [item.kind for item in left])
    if form == "IN":
        return f"(({listed(left)}) {negation}IN ({inner.sql}))"
    operator = draft.pick(expressions.COMPARISONS)
    return f"({left[0].sql} {operator} {draft.pick(['ANY', 'ALL', 'SOME'])} ({inner.sql}))"
