"""One SELECT, from its list to its LIMIT."""

from fuzz import aggregates, expressions, kinds, ordering, sources, windows
from fuzz.dice import branch
from fuzz.draft import Expr, Query, Scope, listed

ODD_LABELS = ["from", "order", "limit", "select", "count", '"?column?"', '"a ""b"""', "k", "id"]


@branch
def where(draft, source, scope):
    conditions = list(source.conditions)
    if scope.outer and not draft.chance(0.2):
        conditions.append(expressions.link(draft, source.columns, scope.outer))
    keys = [column for column in source.columns if column.is_key]
    if keys and draft.chance(0.1):
        conditions.append(expressions.key_filter(draft, draft.pick(keys)))
    if draft.chance(0.6 if draft.budget > 0 else 0.2):
        conditions.append(expressions.predicate(draft, scope))
    return "WHERE " + " AND ".join(conditions) if conditions else ""


class _Select:
    """Each step narrows or widens `scope` to what later clauses may use."""

    def __init__(self, draft, outer, top):
        self.draft, self.top = draft, top
        self.source = source = sources.source(draft, outer)
        self.columns = source.columns
        if draft.chance(0.3):
            self.columns = sources.unqualified(source) or source.columns
        self.scope = Scope(self.columns, source.columns, outer)
        self.where = where(draft, source, self.scope)
        self.identity = source.identity
        self.grouping = None
        self.having = self.window = self.distinct = ""
        # What the list should show, so that it is not computed in vain.
        self.featured = []
        self.outputs, self.items, self.labels = [], [], {}
        self.has_windows = False

    def group(self, wanted, single):
        draft, columns = self.draft, self.source.columns
        grouping = (
            aggregates.Grouping([], []) if single else aggregates.grouping(draft, self.source)
        )
        call_kinds = wanted or [None] * draft.pick([1, 2, 3])
        calls = [aggregates.aggregate(draft, columns, kind) for kind in call_kinds]
        exported = [key for key in grouping.keys if key.name]
        self.scope = Scope(calls + grouping.keys + grouping.derived, exported, self.scope.outer)
        self.grouping = grouping
        self.featured = grouping.keys + calls + grouping.derived[:1]
        self.identity = self.scope.local if grouping.sets else grouping.keys
        if draft.chance(0.15):
            extra = aggregates.aggregate(draft, columns)
            scope = Scope([extra, *self.scope.local], exported, self.scope.outer)
            self.having = f"HAVING {expressions.predicate(draft, scope, 1)}"

    def add_windows(self):
        calls, self.window = windows.calls(self.draft, self.scope, self.identity)
        self.scope = Scope(calls + self.scope.local, self.scope.exported, self.scope.outer)
        self.featured = self.featured + calls
        self.has_windows = True

    def show(self, output):
        draft, label = self.draft, ""
        self.outputs.append(output)
        if draft.oddly():
            label = f" AS {draft.pick(ODD_LABELS)}"
        elif draft.chance(0.3):
            self.labels[output] = draft.fresh("o")
            label = f" {draft.pick(['AS ', 'AS ', ''])}{self.labels[output]}"
        self.items.append(output.sql + label)

    def show_kinds(self, wanted):
        for kind in wanted:
            featured = [expr for expr in self.featured if expr.kind is kind]
            # Without an aggregate in the list, a query may have many rows.
            if featured and not (self.grouping is None and self.draft.chance(0.2)):
                self.show(self.draft.pick(featured))
            else:
                self.show(expressions.expression(self.draft, self.scope, kind))

    def show_anything(self):
        draft = self.draft
        if not self.grouping and draft.chance(0.15):
            stars = {"*": self.source.star}
            stars |= {f"{alias}.*": columns for alias, columns in self.source.aliases.items()}
            star = draft.pick(list(stars))
            self.items.append(star)
            self.outputs += stars[star]
        for expr in self.featured:
            is_only_call = self.grouping and not self.grouping.keys and not self.outputs
            if is_only_call or not draft.chance(0.15):
                self.show(expr)
        for _ in range(draft.pick([0, 0, 1] if self.outputs else [1, 2, 3, 4])):
            self.show(expressions.expression(draft, self.scope))

    def show_loose(self):
        draft = self.draft
        if self.grouping:
            self.show(aggregates.aggregate(draft, self.source.columns, kinds.LOOSE))
        elif self.has_windows or draft.chance(0.5):
            self.show(expressions.expression(draft, self.scope, kinds.LOOSE))
        else:
            form = draft.pick(["{}", "to_jsonb({})", "ROW({}.*)", "({} IS NULL)"])
            self.show(Expr(form.format(draft.pick(list(self.source.aliases))), kinds.LOOSE))

    def refer(self, expr):
        """An expression in one of the ways that GROUP BY and ORDER BY allow."""
        ways = [expr.sql]
        if expr in self.outputs:
            ways += [str(self.outputs.index(expr) + 1), self.labels.get(expr, expr.sql)]
        return self.draft.pick(ways)

    def group_by(self):
        if not self.grouping or not self.grouping.keys:
            return ""
        return f"GROUP BY {self.grouping.sets or listed(map(self.refer, self.grouping.keys))}"

    def sort_keys(self):
        draft, keys = self.draft, []
        shown = [o for o in self.outputs if o.kind is not kinds.LOOSE and not o.is_constant]
        for _ in range(draft.pick([0, 1, 1, 1, 2])):
            if self.distinct != "DISTINCT" and draft.chance(0.5):
                keys.append(ordering.sort_key(draft, expressions.key(draft, self.scope)))
            elif shown:
                keys.append(self.refer(draft.pick(shown)) + ordering.direction(draft))
        return keys

    def tie_breakers(self):
        is_exact = all(output.kind is not kinds.LOOSE for output in self.outputs)
        is_plain = not (self.grouping or self.has_windows or self.distinct == "DISTINCT")
        if is_exact and is_plain and self.draft.chance(0.5):
            return [column.sql + ordering.direction(self.draft) for column in self.identity]
        return ordering.positions(self.draft, self.outputs)

    def order(self, rows):
        """The clause, the limit, and whether the order is total."""
        draft, keys = self.draft, []
        if not self.distinct and draft.chance(0.08):
            on = [expressions.key(draft, self.scope) for _ in range(draft.pick([1, 1, 2]))]
            self.distinct = f"DISTINCT ON ({listed(on)})"
            keys = [expr.sql + ordering.direction(draft) for expr in on]
        elif rows == "any" and not draft.chance(0.6 if self.top else 0.2):
            return "", "", False
        keys += self.sort_keys()
        if rows == "any" and keys and "ON" not in self.distinct and draft.chance(0.12):
            return f"ORDER BY {listed(keys)}", ordering.with_ties(draft), False
        clause = f"ORDER BY {listed(keys + self.tie_breakers())}"
        if rows == "one":
            return clause, "LIMIT 1", True
        return clause, ordering.limit(draft) if draft.chance(0.5 if self.top else 0.8) else "", True


@branch
def select(draft, outer, wanted=None, rows="any", top=False):
    """`wanted` gives the kinds of its columns. `rows` is "any", "ordered", or "one" at most."""
    parts = _Select(draft, outer, top)
    single = rows == "one" and draft.chance(0.6)
    if single or draft.chance(0.4 if top else 0.2):
        parts.group(wanted, single)
    if not single and draft.chance(0.15):
        parts.add_windows()
    if wanted:
        parts.show_kinds(wanted)
    else:
        parts.show_anything()
    if draft.chance(0.1):
        parts.distinct = "DISTINCT"
    elif top and draft.chance(0.4 if parts.grouping else 0.12):
        parts.show_loose()
    order, limit, ordered = ("", "", False) if single else parts.order(rows)
    sql = draft.clauses(
        "sElEcT" if draft.oddly() else "SELECT",
        parts.distinct,
        listed(parts.items),
        f"FROM {parts.source.sql}",
        parts.where,
        parts.group_by(),
        parts.having,
        parts.window,
        order,
        limit,
    )
    return Query(sql, [output.kind for output in parts.outputs], ordered)
