"""Whole queries: a SELECT, a set operation, or either under WITH."""

from fuzz import expressions, kinds, ordering, selects, sources
from fuzz.dice import branch
from fuzz.draft import Expr, Query, Scope, listed
from fuzz.schema import Relation

OPERATORS = ["UNION ALL", "UNION ALL", "UNION", "UNION", "INTERSECT", "EXCEPT"]
OPERATORS += ["INTERSECT ALL", "EXCEPT ALL"]


@branch
def _set_operation(draft, outer, wanted, top):
    wanted = wanted or [draft.pick(kinds.COMMON) for _ in range(draft.pick([1, 1, 2, 3]))]
    arms = []
    for _ in range(draft.pick([2, 2, 2, 3])):
        # Keeps the first arm from spending all of the budget.
        draft.budget -= 1
        arm = query(draft, outer, wanted).sql
        draft.budget += 1
        is_simple = not any(word in arm for word in ("ORDER BY", "WITH"))
        arms += [draft.pick(OPERATORS), arm if is_simple else f"({arm})"]
    if not draft.chance(0.6 if top else 0.2):
        return Query(draft.clauses(*arms[1:]), wanted)
    order = ordering.positions(draft, [Expr("", kind) for kind in wanted])
    limit = ordering.limit(draft) if draft.chance(0.5) else ""
    return Query(draft.clauses(*arms[1:], f"ORDER BY {listed(order)}", limit), wanted, True)


def define(draft, name, column_kinds):
    """Lets later parts read a CTE, and returns its heading."""
    names = sources.column_names(draft, column_kinds)
    columns = dict(zip(names, column_kinds, strict=True))
    draft.relations[name] = Relation(name, columns, is_stored=False)
    return f"{name} ({listed(names)})"


@branch
def _recursive(draft):
    """Follows `n` or `k` to another row, a few times."""
    name = draft.fresh("r")
    start = selects.select(draft, [], [kinds.INT])
    table = draft.pick(draft.schema.tables)
    step = sources.scan(draft, table)
    step.sql = step.sql if step.sql.startswith("public.") else f"public.{step.sql}"
    [alias] = step.aliases
    # Without a unique column to follow, only UNION keeps the rows few.
    by_id = table.has_id and draft.chance(0.6)
    union = draft.pick(["UNION ALL", "UNION"]) if by_id else "UNION"
    condition = f"{name}.k < 3"
    if draft.chance(0.3):
        condition += f" AND {expressions.predicate(draft, Scope.of(step.columns), 0)}"
    body = (
        f"SELECT v::bigint, 0 FROM ({start.sql}) AS start (v) {union}"
        f" SELECT {alias}.{draft.pick(['n', 'k'])}::bigint, {name}.k + 1 FROM {name}"
        f" JOIN {step.sql} ON {alias}.{'id' if by_id else 'k'} = {name}.id WHERE {condition}"
    )
    return f"RECURSIVE {define(draft, name, [kinds.INT, kinds.INT])} AS ({body})"


@branch
def _cte(draft, taken):
    inner = query(draft, [])
    name = draft.pick(draft.schema.tables).name if draft.chance(0.25) else draft.fresh("q")
    name = draft.fresh("q") if name in taken else name
    taken.append(name)
    how = draft.pick(["", "", "MATERIALIZED ", "NOT MATERIALIZED "])
    return f"{define(draft, name, inner.kinds)} AS {how}({inner.sql})"


@branch
def query(draft, outer, wanted=None, top=False):
    visible, prefix = dict(draft.relations), ""
    if draft.budget > 1 and draft.chance(0.2 if top else 0.05):
        if draft.chance(0.3):
            prefix = f"WITH {_recursive(draft)} "
        else:
            taken = []
            prefix = f"WITH {listed(_cte(draft, taken) for _ in range(draft.pick([1, 1, 2])))} "
        draft.budget = max(draft.budget, draft.pick([1, 2]))
    if draft.budget > 1 and draft.chance(0.15):
        result = _set_operation(draft, outer, wanted, top)
    else:
        result = selects.select(draft, outer, wanted, top=top)
    draft.relations = visible
    result.sql = prefix + result.sql
    return result
