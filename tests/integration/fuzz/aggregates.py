"""Aggregate calls and GROUP BY."""

from dataclasses import dataclass

from fuzz import expressions, kinds, ordering
from fuzz.dice import branch
from fuzz.draft import Expr, Scope, listed

# These ignore the order of their input. A `?` is where DISTINCT may go, and a `!` is where FILTER
# and OVER go.
UNORDERED = {
    "int": [
        "count(*)!",
        "count(*)!",
        "count(?{any})!",
        "count(?{any})!",
        "sum(?({int} % 99)::int)!",
        "(sum(?{int})!)::bigint",
        "bit_or({int})!",
        "parity(?{int})!",
        "minus_sum({int})!",
    ],
    "numeric": ["sum(?{numeric})!", "round(avg(?{numeric})!, 2)", "round(avg(?{int})!, 2)"],
    "float": ["sum(?{float})!"],
    "span": ["sum(?{span})!"],
    "bool": ["bool_and({bool})!", "bool_or({bool})!", "every({bool})!"],
    "loose": [
        "sum(?{int})!",
        "avg(?{int})!",
        "avg(?{numeric})!",
        "avg({float})!",
        "avg({span})!",
        "stddev({int})!",
        "var_pop({numeric})!",
        "regr_count({float}, {int})!",
    ],
}
# The call, with its argument and its order, and the argument.
ORDERED = {
    "int": ("digest({} {})", "{int}"),
    "text": ("string_agg({}, ',' {})", "({text} || '')"),
    "text_icu": ("string_agg({}, '' {})", "({text_icu} || '')"),
    "ints": ("array_agg({} {})", "({int} % 99)::int"),
    "texts": ("array_agg({} {})", "({text} || '')"),
    "moods": ("array_agg({} {})", "{mood}"),
    "jsonb": ("jsonb_agg({} {})", "({text} || '')"),
}
ORDERED_SET = {
    "int": ["rank(3) WITHIN GROUP (ORDER BY {int})!"],
    "loose": [
        "percentile_cont(0.25) WITHIN GROUP (ORDER BY {float})!",
        "percentile_disc(ARRAY[0.1, 0.9]) WITHIN GROUP (ORDER BY {mood})!",
        "cume_dist(2) WITHIN GROUP (ORDER BY {int} DESC)!",
    ],
}
ANY_ORDERED_SET = [
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY {same})!",
    "mode() WITHIN GROUP (ORDER BY {same} DESC)!",
]


def unordered_forms(kind):
    extremes = ["min({same})!", "max({same})!"] if kind in kinds.WITH_MAX else []
    return UNORDERED.get(kind.name, []) + extremes


def _filter(draft, scope):
    # Over groups, `local` holds aggregates, which FILTER may not use.
    scope = Scope.of(scope.exported)
    return f" FILTER (WHERE {expressions.predicate(draft, scope, 0)})" if draft.chance(0.15) else ""


def call(draft, scope, form, kind, over=""):
    # Operands may hold `?` and `!`, so those of the form go first.
    form = form.replace("?", "" if over else draft.maybe(0.25, "DISTINCT "))
    form = form.replace("{any}", "{" + expressions.any_kind(draft, scope).name + "}")
    head, tail = form.split("!")
    return expressions.fill(draft, head, scope, kind) + _filter(draft, scope) + over + tail


def _ordered(draft, scope, kind):
    form, argument = ORDERED[kind.name]
    argument = expressions.fill(draft, argument, scope)
    keys = [argument + ordering.direction(draft)]
    if kind is not kinds.INT and draft.chance(0.25):
        argument = f"DISTINCT {argument}"
    elif draft.chance(0.6):
        keys.insert(0, ordering.sort_key(draft, expressions.key(draft, scope)))
    return form.format(argument, f"ORDER BY {listed(keys)}") + _filter(draft, scope)


@branch
def aggregate(draft, columns, kind=None):
    # With only outer columns in it, an aggregate would belong to the outer query.
    scope = Scope.of(columns)
    kind = kind or (expressions.any_kind(draft, scope) if draft.chance(0.7) else kinds.INT)
    if kind.name in ORDERED and draft.chance(0.1 if kind is kinds.INT else 0.4):
        return Expr(_ordered(draft, scope, kind), kind)
    forms = unordered_forms(kind)
    if not forms or draft.chance(0.07):
        forms = ORDERED_SET.get(kind.name, []) + ANY_ORDERED_SET * (kind is not kinds.LOOSE)
    return Expr(call(draft, scope, draft.pick(forms), kind), kind)


@dataclass
class Grouping:
    keys: list
    # Whatever else has one value in a group.
    derived: list
    # What follows GROUP BY, where it is more than a list of the keys.
    sets: str = ""


def _grouping_sets(draft, source):
    keys = draft.some(source.columns, 3)
    subsets = [f"({listed(draft.some(keys, 2))})" for _ in range(2)]
    forms = [
        f"ROLLUP ({listed(keys)})",
        f"CUBE ({listed(keys)})",
        f"GROUPING SETS (({listed(keys)}), {listed(subsets)})",
        f"GROUPING SETS ({listed(keys)}, (), ())",
        f"{keys[0].sql}, ROLLUP ({listed(keys[1:] or keys)})",
        f"DISTINCT ROLLUP ({listed(keys)}), CUBE ({keys[0].sql})",
    ]
    mask = Expr(f"GROUPING({listed(draft.some(keys, 3))})", kinds.INT)
    return Grouping(keys, [mask], draft.pick(forms))


@branch
def grouping(draft, source):
    shard_keys = [column for column in source.columns if column.is_key]
    form = draft.weighted(
        {"none": 3, "keys": 6, "sets": 2, "primary key": bool(source.primary_keys)}
    )
    if form == "none":
        return Grouping([], [])
    if form == "sets":
        return _grouping_sets(draft, source)
    if form == "primary key":
        return Grouping(*draft.pick(source.primary_keys))
    scope = Scope.of(source.columns)
    keys = [expressions.key(draft, scope) for _ in range(draft.pick([1, 1, 2, 3]))]
    if shard_keys and draft.chance(0.2):
        keys[-1] = draft.pick(shard_keys)
    return Grouping(keys, [])
