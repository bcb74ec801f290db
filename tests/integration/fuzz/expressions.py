"""Typed expressions. None can fail, since a plan decides which rows an expression sees."""

import re

from fuzz import kinds, subqueries
from fuzz.dice import branch
from fuzz.draft import Expr, listed

COMPARISONS = ["=", "<", ">", "<>", "<=", ">="]
# {same} is the kind of the result.
GENERIC = [
    "coalesce({same}, {same})",
    "nullif({same}, {same})",
    "CASE WHEN {bool} THEN {same} ELSE {same} END",
    "CASE {int} WHEN 1 THEN {same} WHEN 2 THEN {same} END",
    "greatest({same}, {same})",
    "least({same}, {same})",
]
STRINGS = ["lower({same})", "upper({same})", "({same} || {same})", "substring({same} FROM 1 FOR 1)"]
FORMS = {
    "int": [
        "({int} + {int})",
        "({int} - {int})",
        "({int} % 3)",
        "({int} / 2)",
        "({int} * 2)",
        "({int} / nullif({int}, 0))",
        "(- {int})",
        "abs({int})",
        "({int})::bigint",
        "length({text})",
        "cardinality({ints})",
        "({ints})[1]",
        "({date} - {date})",
        "CAST(extract(month FROM {date}) AS int)",
        "({bool})::int",
    ],
    "numeric": [
        "({numeric} + {numeric})",
        "({numeric} - {int})",
        "round({numeric} / 3, 2)",
        "({numeric} * 2)",
        "({int})::numeric(20, 2)",
    ],
    "float": ["({float} + {float})", "({float} - {float})", "abs({float})", "({int} % 9)::float8"],
    "text": [
        *STRINGS,
        "({int})::text",
        "({mood})::text",
        "({char})::text",
        "({stamp})::text",
        "({text})::varchar(2)",
        "({jsonb} ->> 'a')",
        "({texts})[1]",
        "concat({numeric}, '/', {bool})",
        "encode({bytes}, 'hex')",
        '({text_icu} COLLATE "default")',
    ],
    "text_c": [*STRINGS, '({text_icu} COLLATE "C")'],
    "text_icu": [*STRINGS, '({text} COLLATE "en-x-icu")'],
    "char": ["({text})::char(4)"],
    "date": ["({date} + 30)"],
    "stamp": [
        "({stamp} + {span})",
        "({stamp} + interval '1 month')",
        "date_trunc('day', {stamp})",
        "({date})::timestamptz",
    ],
    "span": ["({span} + {span})", "(- {span})"],
    "bytes": ["({bytes} || {bytes})"],
    "jsonb": ["({jsonb} -> 'b')", "to_jsonb({ints})", "jsonb_build_object('a', {text})"],
    "ints": ["ARRAY[({int} % 99)::int, 1]", "({ints} || {ints})", "({ints})[1:1]"],
    "texts": ["ARRAY[({text})::text]", "string_to_array({text}, ' ')"],
    "moods": ["ARRAY[{mood}, {mood}]"],
    "bool": [
        "({text} LIKE '%a%')",
        "({text_icu} ILIKE 'é%')",
        "({int} = ANY ({ints}))",
        "({ints} && {ints})",
        "({jsonb} ? 'a')",
        "(({int}, {text}) > ({int}, {text}))",
        "({numeric} < {int})",
        "({bool} IS NOT TRUE)",
    ],
    "loose": [
        "ROW({int}, {text}, {mood})",
        "({numeric} / 7)",
        "({float} / 3)",
        "({stamp} AT TIME ZONE 'Asia/Tokyo')",
        "json_build_array({int}, {stamp})",
        "age({date}, {date})",
    ],
}


def fill(draft, form, scope, same=None, depth=1):
    def operand(match):
        return expression(draft, scope, kinds.BY_NAME.get(match[1], same), depth).sql

    return re.sub(r"\{(\w+)\}", operand, form)


def any_kind(draft, scope):
    """Mostly one that a column has."""
    if scope.local and not draft.chance(0.15):
        return draft.pick(scope.local).kind
    return draft.pick(kinds.COMMON)


def _leaf(draft, scope, kind):
    columns = scope.outer if scope.outer and draft.chance(0.15) else scope.local
    columns = [column for column in columns if column.kind is kind]
    if columns and not draft.chance(0.12):
        return draft.pick(columns)
    return Expr(f"NULL::{kind.type}" if draft.chance(0.04) else draft.literal(kind), kind)


@branch
def expression(draft, scope, kind=None, depth=2):
    kind = kind or any_kind(draft, scope)
    if kind is kinds.LOOSE:
        return Expr(fill(draft, draft.pick(FORMS["loose"]), scope), kind)
    if depth <= 0 or not draft.chance(0.4):
        return _leaf(draft, scope, kind)
    if draft.budget > 0 and draft.chance(0.25):
        sql = subqueries.scalar(draft, scope, kind)
    elif kind is kinds.BOOL:
        sql = predicate(draft, scope, depth - 1)
    else:
        forms = GENERIC if draft.chance(0.3) else FORMS.get(kind.name, GENERIC)
        sql = fill(draft, draft.pick(forms), scope, kind, depth - 1)
    return Expr(f"(({sql}))" if draft.oddly() else sql, kind)


def key(draft, scope):
    """Something to sort or group by."""
    chosen = expression(draft, scope, depth=1)
    return draft.pick(scope.local) if chosen.is_constant else chosen


@branch
def key_filter(draft, column):
    """A condition that may confine a shard key."""
    a, b, c = (draft.literal(column.kind, bare=True) for _ in range(3))
    forms = [
        f"{column.sql} = {a}",
        f"{a} = {column.sql}",
        f"{column.sql} IN ({a}, {b}, {c})",
        f"({column.sql} = {a} OR {column.sql} = {b})",
        f"({column.sql} = {a} OR {column.sql} IS NULL)",
        f"{column.sql} BETWEEN SYMMETRIC {a} AND {b}",
        f"{column.sql} NOT IN ({a}, {b})",
        f"{column.sql} = ANY (ARRAY[{listed(draft.literal(column.kind) for _ in range(4))}])",
    ]
    return draft.pick(forms)


@branch
def predicate(draft, scope, depth=2):
    keys = [column for column in scope.local if column.is_key]
    form = draft.weighted(
        {
            "null": 1,
            "compare": 5,
            "list": 1,
            "other": 1,
            "key": 1.5 * bool(keys),
            "logic": 3 * (depth > 0),
            "subquery": 8 * (draft.budget > 0),
        }
    )
    if form == "subquery":
        return subqueries.condition(draft, scope)
    if form == "key":
        return f"({key_filter(draft, draft.pick(keys))})"
    if form == "other":
        return fill(draft, draft.pick(FORMS["bool"]), scope, depth=0)
    if form == "logic":
        left, right = (predicate(draft, scope, depth - 1) for _ in range(2))
        both = f"({left} {draft.pick(['OR', 'AND', 'OR', 'OR'])} {right})"
        return f"(NOT {both})" if draft.chance(0.15) else both
    left = expression(draft, scope, depth=depth)
    if form == "null":
        return f"({left.sql} IS {draft.pick(['NOT ', 'NOT ', ''])}NULL)"
    if form == "list":
        items = listed(expression(draft, scope, left.kind, 0) for _ in range(3))
        return f"({left.sql} {draft.maybe(0.4, 'NOT ')}IN ({items}))"
    operator = draft.pick([*COMPARISONS, "!=", "<=", ">=", "IS DISTINCT FROM", "IS DISTINCT FROM"])
    if draft.chance(0.4):
        return f"({left.sql} {operator} {expression(draft, scope, left.kind, depth).sql})"
    return f"({left.sql} {operator} {draft.literal(left.kind, bare=bool(left.name))})"


@branch
def link(draft, left, right):
    """An equality between two lists of columns: of keys, of namesakes, or of any one kind."""
    pairs = [(a, b) for a in left for b in right if a.kind is b.kind]
    keys = [(a, b) for a, b in pairs if a.is_key and b.is_key]
    namesakes = [(a, b) for a, b in pairs if a.name == b.name]
    if not pairs:
        return f"length({left[0].sql}::text) = length({right[0].sql}::text)"
    # Integers match more often than other values.
    ints = [(a, b) for a, b in pairs if a.kind is kinds.INT and "big" not in (a.name, b.name)]
    a, b = draft.pick(draft.pick([keys, keys, namesakes, ints, pairs]) or ints or pairs)
    return f"{a.sql} = {b.sql}"
