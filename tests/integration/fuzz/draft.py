"""The state of a statement that is being written, and the pieces that it is made of."""

import itertools
import re
from dataclasses import dataclass, field

from fuzz import kinds
from fuzz.dice import Dice

COMMENTS = [" /* ORDER BY 1; */ ", " -- it's LIMIT $1\n", "\n\t", "/* a /* é */ ) */"]


@dataclass(frozen=True)
class Expr:
    sql: str
    kind: kinds.Kind
    # Set for a column.
    name: str | None = None
    is_key: bool = False

    @property
    def is_constant(self):
        """In ORDER BY and GROUP BY, that would be a position or an error."""
        return bool(re.fullmatch("[-( ]*\0[0-9]+\0[)]*", self.sql))


@dataclass
class Scope:
    """What an expression may use: `local` here, `exported` in its subqueries, `outer` in both."""

    local: list
    exported: list = field(default_factory=list)
    outer: list = field(default_factory=list)

    @classmethod
    def of(cls, columns, outer=()):
        return cls(columns, columns, list(outer))

    @property
    def for_subquery(self):
        return self.exported + self.outer


@dataclass
class Query:
    sql: str
    kinds: list
    # The order of its rows is defined.
    ordered: bool = False


@dataclass
class Literal:
    kind: kinds.Kind
    values: tuple
    # Its context gives it a type, so it needs no cast.
    bare: bool


class Draft(Dice):
    def __init__(self, schema, random=None, tape=None):
        super().__init__(random, tape)
        self.schema = schema
        self.relations = {relation.name: relation for relation in schema.relations}
        self.literals = []
        self.numbers = itertools.count(1)
        # How many more relations it may read. Small statements reach the cheaper plans.
        self.budget = self.pick([1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5])
        self.is_odd = self.chance(0.2)

    def fresh(self, prefix):
        number = next(self.numbers)
        return f'"{prefix.upper()} é.{number}"' if self.oddly() else f"{prefix}{number}"

    def oddly(self):
        return self.is_odd and self.chance(0.2)

    def literal(self, kind, values=None, bare=False):
        """A mark that `requests.render` replaces with a constant or a parameter."""
        self.literals.append(Literal(kind, values or kind.values, bare))
        return f"\0{len(self.literals) - 1}\0"

    def clauses(self, *clauses):
        """Joins the clauses that are not empty."""
        first, *rest = filter(None, clauses)
        return first + "".join((self.pick(COMMENTS) if self.oddly() else " ") + c for c in rest)


def listed(items):
    return ", ".join(item.sql if isinstance(item, Expr) else str(item) for item in items)
