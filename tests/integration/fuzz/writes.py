"""INSERT, UPDATE, DELETE and MERGE. Only a unique index or a foreign key can make one fail."""

from dataclasses import dataclass, replace

from fuzz import expressions, kinds, queries, selects, sources
from fuzz.dice import branch
from fuzz.draft import Expr, Scope, listed
from fuzz.schema import FIRST_KEPT_TICKET


@dataclass
class Write:
    sql: str
    tables: list
    # What its RETURNING clause may use, if it can have one.
    returnable: Scope | None


def _target(draft, table):
    source = sources.scan(draft, table)
    [alias] = source.aliases
    return replace(source, sql=f"{table.name} AS {alias}")


def _storable(draft, table, name, sql):
    """Makes a value fit its column."""
    kind = table.columns[name]
    if name == "ticket":
        sql = f"({FIRST_KEPT_TICKET} + abs({sql} % 100))"
    elif kind is kinds.INT:
        sql = f"({sql} % 100)"
    elif kind in kinds.COLLATIONS:
        sql = f"left({sql}, 8)"
    if name not in table.primary_key:
        return sql
    return f"coalesce({sql}, {kinds.quote(draft.pick(kind.values))})"


def _values(draft, table, names, scope):
    values = (expressions.expression(draft, scope, table.columns[name], 1) for name in names)
    return [_storable(draft, table, n, value.sql) for n, value in zip(names, values, strict=True)]


def _new_key(target, name, value):
    """Whether a row meets a value that another gives up would depend on the order of the rows."""
    [alias] = target.aliases
    if name == "id":
        return f"{alias}.id + 1000"
    if name == "ticket":
        return (
            f"CASE WHEN {alias}.ticket >= {FIRST_KEPT_TICKET} THEN {alias}.ticket ELSE {value} END"
        )
    return value


@branch
def _assignments(draft, table, scope, target=None):
    """Keys may change if `target` is given. The statement must then add and remove no rows."""
    keys = [name for name in table.columns if name in ("id", "ticket", table.key)]
    names = draft.some([name for name in table.columns if name not in keys], 2)
    if table.partitioned and table.children:
        keys.remove("id")  # That is refused.
    if target and draft.chance(0.5):
        names[-1] = draft.pick(keys)
    values = _values(draft, table, names, scope)
    if target:
        values[-1] = _new_key(target, names[-1], values[-1])
    if len(names) > 1 and draft.chance(0.3):
        return f"SET ({listed(names)}) = ({listed(values)})"
    return "SET " + listed(f"{name} = {value}" for name, value in zip(names, values, strict=True))


def _inserted_columns(draft, table):
    needed = [*table.primary_key, table.key or "k"]
    return list(dict.fromkeys([*needed, *draft.some(table.columns, 3)]))


@branch
def _single_match(draft, target):
    """A source, and a condition under which a row of the target meets at most one of its rows."""
    ints = [column for column in target.columns if column.kind is kinds.INT]
    if draft.chance(0.5):
        column = draft.pick(ints if draft.chance(0.7) else target.columns)
        inner = queries.query(draft, [], [column.kind, draft.pick(target.columns).kind, kinds.INT])
        sql = f"(SELECT DISTINCT ON (a) * FROM ({inner.sql}) AS q (a, b, c) ORDER BY a, b, c)"
        source = sources.derived(draft, sql, inner.kinds)
        return source, f"{column.sql} = {source.columns[0].sql}"
    draft.budget -= 1
    source = sources.scan(draft, draft.pick([t for t in draft.schema.tables if t.has_id]))
    condition = f"{draft.pick(ints).sql} = {source.identity[0].sql}"
    if draft.chance(0.3):
        condition += f" AND {expressions.link(draft, target.columns, source.columns)}"
    return source, condition


def _restrict(draft, target, keyword):
    """The clauses that choose the target's rows, and what has one value for each of them."""
    form = draft.pick(["alone", "any", "single"])
    if form == "alone":
        scope = Scope.of(target.columns)
        return selects.where(draft, target, scope), scope
    if form == "single":
        source, condition = _single_match(draft, target)
    else:
        source = sources.source(draft, [])
        condition = expressions.link(draft, target.columns, source.columns)
    both = Scope.of(target.columns + source.columns)
    where = selects.where(draft, replace(target, conditions=[condition, *source.conditions]), both)
    return f"{keyword} {source.sql} {where}", both if form == "single" else Scope.of(target.columns)


def _update(draft, table):
    target = _target(draft, table)
    clauses, scope = _restrict(draft, target, "FROM")
    sql = draft.clauses(f"UPDATE {target.sql}", _assignments(draft, table, scope, target), clauses)
    return Write(sql, [table], scope)


def _delete(draft, table):
    target = _target(draft, table)
    clauses, scope = _restrict(draft, target, "USING")
    return Write(draft.clauses(f"DELETE FROM {target.sql}", clauses), [table], scope)


def _insert(draft, table):
    target, names = _target(draft, table), _inserted_columns(draft, table)
    source = sources.source(draft, [])
    scope = Scope.of(source.columns)
    values = _values(draft, table, names, scope)
    rest = f"FROM {source.sql} {selects.where(draft, source, scope) or 'WHERE true'}"
    rows = f"SELECT {listed(values)} {rest}"
    if table.primary_key and draft.chance(0.85):
        # Which of two new rows with one key wins would depend on their order.
        key, everything = range(1, len(table.primary_key) + 1), range(1, len(names) + 1)
        rows = f"SELECT DISTINCT ON ({listed(key)}) {listed(values)} {rest}"
        rows += f" ORDER BY {listed(everything)} ON CONFLICT ({listed(table.primary_key)}) DO "
        excluded = [Expr(f"excluded.{name}", kind, name) for name, kind in table.columns.items()]
        both = Scope.of(target.columns + excluded)
        if draft.chance(0.6):
            rows += f"UPDATE {_assignments(draft, table, both)}"
            rows += f" WHERE {expressions.predicate(draft, both)}" if draft.chance(0.3) else ""
        else:
            rows += "NOTHING"
    sql = f"INSERT INTO {target.sql} ({listed(names)}) {rows}"
    return Write(sql, [table], Scope.of(target.columns))


def _merge(draft, table):
    target = _target(draft, table)
    source, condition = _single_match(draft, target)
    both = Scope.of(target.columns + source.columns)
    actions = []
    if draft.chance(0.4):
        action = draft.pick(["DELETE", "DO NOTHING"])
        actions.append(f"WHEN MATCHED AND {expressions.predicate(draft, both)} THEN {action}")
    only_updates = not actions and draft.chance(0.3)
    if only_updates or draft.chance(0.7):
        assignments = _assignments(draft, table, both, target if only_updates else None)
        actions.append(f"WHEN MATCHED THEN UPDATE {assignments}")
    # Whether a new key meets that of a deleted row would depend on the order of the rows.
    is_unique = table.primary_key or "ticket" in table.columns
    frees_keys = is_unique and any(action.endswith("THEN DELETE") for action in actions)
    if not actions or (draft.chance(0.5) and not frees_keys and not only_updates):
        names = _inserted_columns(draft, table)
        values = _values(draft, table, names, Scope.of(source.columns))
        actions.append(f"WHEN NOT MATCHED THEN INSERT ({listed(names)}) VALUES ({listed(values)})")
    sql = draft.clauses(f"MERGE INTO {target.sql} USING {source.sql} ON {condition}", *actions)
    return Write(sql, [table], None)


def _returning(draft, scope):
    return [expressions.expression(draft, scope, depth=1) for _ in range(draft.pick([1, 2, 3]))]


def _writing_cte(draft, table):
    inner = draft.pick([_delete, _update, _insert])(draft, table)
    returned = _returning(draft, inner.returnable)
    heading = queries.define(draft, "written", [expr.kind for expr in returned])
    prefix = f"WITH {heading} AS ({inner.sql} RETURNING {listed(returned)}) "
    if draft.chance(0.4):
        # Two writes to one table in a statement have no defined order.
        other = draft.pick([other for other in draft.schema.tables if other is not table])
        outer = _insert(draft, other)
        return Write(prefix + outer.sql, [table, other], outer.returnable)
    return Write(prefix + selects.select(draft, []).sql, [table], None)


@branch
def write(draft):
    form = draft.weighted({_delete: 2, _update: 3, _insert: 3, _merge: 2, _writing_cte: 2})
    result = form(draft, draft.pick(draft.schema.tables))
    if result.returnable and draft.chance(0.5):
        result.sql += f" RETURNING {listed(_returning(draft, result.returnable))}"
    return result
