"""FROM clauses."""

from collections import Counter
from dataclasses import dataclass, field, replace

from fuzz import expressions, kinds, queries
from fuzz.dice import branch
from fuzz.draft import Expr, Scope, listed
from fuzz.schema import COLUMNS

JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT OUTER JOIN", "RIGHT JOIN", "FULL JOIN", "INNER JOIN"]
FUNCTIONS = [
    ("generate_series(1, ({int} % 4)::int)", [kinds.INT]),
    ("unnest({ints})", [kinds.INT]),
    ("unnest({texts}) WITH ORDINALITY", [kinds.TEXT, kinds.INT]),
    ("unnest({ints}, {moods})", [kinds.INT, kinds.MOOD]),
    ("ROWS FROM (generate_series(1, 3), unnest({texts}))", [kinds.INT, kinds.TEXT]),
]


@dataclass
class Source:
    sql: str
    columns: list
    # What `*` stands for.
    star: list
    # Rows that agree in these agree in everything.
    identity: list
    # The columns of each alias that can be used as a whole row.
    aliases: dict = field(default_factory=dict)
    # Pairs of a primary key's columns and the columns that depend on them.
    primary_keys: list = field(default_factory=list)
    # Conditions that belong in WHERE.
    conditions: list = field(default_factory=list)


def column_names(draft, column_kinds):
    """Names that tables have too, where one of that kind is free."""
    names = []
    for kind in column_kinds:
        free = (name for name, (its, _) in COLUMNS.items() if its is kind and name not in names)
        names.append(next(free, None) or draft.fresh("c"))
    return names


def derived(draft, sql, column_kinds):
    alias, names = draft.fresh("s"), column_names(draft, column_kinds)
    columns = [Expr(f"{alias}.{n}", kind, n) for n, kind in zip(names, column_kinds, strict=True)]
    return Source(
        f"{sql} AS {alias} ({listed(names)})", columns, columns, columns, {alias: columns}
    )


def scan(draft, relation):
    alias = draft.fresh("t")
    columns = {
        name: Expr(f"{alias}.{name}", kind, name, name == relation.key)
        for name, kind in relation.columns.items()
    }
    star = list(columns.values())
    prefix = "public." if relation.is_stored and draft.oddly() else ""
    sql = f"{prefix}{relation.name} {draft.maybe(0.3, 'AS ')}{alias}"
    source = Source(sql, star, star, [columns["id"]] if relation.has_id else star, {alias: star})
    if relation.primary_key:
        source.primary_keys = [([columns[name] for name in relation.primary_key], star)]
    return source


def _values(draft, outer):
    scope = Scope.of(outer)
    column_kinds = [kinds.INT, draft.pick(kinds.COMMON)]
    rows = [
        f"({listed(expressions.expression(draft, scope, kind, 0) for kind in column_kinds)})"
        for _ in range(draft.pick([1, 3, 4]))
    ]
    return derived(draft, f"(VALUES {listed(rows)})", column_kinds)


@branch
def _item(draft, outer, siblings=()):
    """One relation. With `siblings`, it is lateral and may use those columns."""
    visible = [*siblings, *outer]
    lateral = "LATERAL " if siblings else ""
    form = draft.weighted(
        {
            "relation": 0 if siblings else 16,
            "query": 8 if siblings else 3,
            "values": 0.5,
            "function": 3 if siblings else 0.5,
        }
    )
    if form == "relation":
        draft.budget -= 1
        relations = list(draft.relations.values())
        ctes = [relation for relation in relations if not relation.is_stored]
        return scan(draft, draft.pick(ctes if ctes and draft.chance(0.7) else relations))
    if form == "query":
        inner = queries.query(draft, visible if siblings or draft.chance(0.2) else [])
        return derived(draft, f"{lateral}({inner.sql})", inner.kinds)
    if form == "values":
        source = _values(draft, visible)
        return replace(source, sql=lateral + source.sql)
    call, column_kinds = draft.pick(FUNCTIONS)
    return derived(draft, expressions.fill(draft, call, Scope.of(visible), depth=0), column_kinds)


def _combine(sql, left, right):
    return Source(
        sql,
        left.columns + right.columns,
        left.star + right.star,
        left.identity + right.identity,
        left.aliases | right.aliases,
        left.primary_keys + right.primary_keys,
    )


def _join_by_names(draft, left, join, right):
    """USING or NATURAL, or nothing if the names do not allow them."""
    counts = Counter(column.name for column in left.star + right.star)
    right_names = {column.name for column in right.star}
    shared = [column for column in left.star if column.name in right_names]
    if not shared or any(counts[column.name] > 2 for column in shared):
        return None
    natural = draft.chance(0.5 if len(shared) < 3 else 0.1)
    merged = shared if natural else draft.some(shared, draft.pick([1, 1, 1, 2]))
    names = [column.name for column in merged]
    if natural:
        source = _combine(f"{left.sql} NATURAL {join} {right.sql}", left, right)
    else:
        source = _combine(f"{left.sql} {join} {right.sql} USING ({listed(names)})", left, right)
    rest = [column for column in source.star if column.name not in names]
    source.star = [Expr(column.name, column.kind, column.name) for column in merged] + rest
    return source


@branch
def _join(draft, left, outer):
    if draft.chance(0.15):
        right = _item(draft, outer, left.columns)
        form = draft.pick(["{} CROSS JOIN {}", "{} LEFT JOIN {} ON true"])
        return _combine(form.format(left.sql, right.sql), left, right)
    right = _item(draft, outer)
    if draft.budget > 0 and draft.chance(0.15):
        right = _join(draft, right, outer)
        right.sql = f"({right.sql})"
    join = draft.pick(JOINS)
    if draft.chance(0.25) and (source := _join_by_names(draft, left, join, right)):
        return source
    source = _combine("", left, right)
    scope = Scope.of(source.columns, outer)
    condition = expressions.link(draft, left.columns, right.columns)
    if draft.chance(0.3):
        # PostgreSQL needs an equality for a full join.
        operator = "AND" if join == "FULL JOIN" else draft.pick(["AND", "AND", "AND", "OR"])
        condition += f" {operator} {expressions.predicate(draft, scope, 1)}"
    source.sql = f"{left.sql} {join} {right.sql} ON {condition}"
    return source


@branch
def source(draft, outer):
    result = _item(draft, outer)
    for _ in range(2):
        if not draft.chance(0.55 if draft.budget > 0 else 0.03):
            break
        if draft.chance(0.15):
            is_lateral = draft.chance(0.3)
            left, right = result, _item(draft, outer, result.columns if is_lateral else ())
            result = _combine(f"{left.sql}, {right.sql}", left, right)
            if not is_lateral and not draft.chance(0.15):
                result.conditions = [expressions.link(draft, left.columns, right.columns)]
            break
        result = _join(draft, result, outer)
        if draft.chance(0.06):
            result = derived(draft, f"({result.sql})", [column.kind for column in result.star])
    return result


def unqualified(source):
    """The columns that can go without the name of their table."""
    counts = Counter(column.name for column in source.star)
    return [replace(column, sql=column.name) for column in source.star if counts[column.name] == 1]
