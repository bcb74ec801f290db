"""Random tables, views and rows."""

from dataclasses import dataclass, field

from fuzz import kinds

# A name has one kind everywhere, so that USING and NATURAL can join any relations.
COLUMNS = {
    "id": (kinds.INT, ["int", "bigint"]),
    "k": (kinds.INT, ["int", "bigint", "smallint"]),
    "code": (kinds.TEXT, ["text", "varchar(12)"]),
    "uid": (kinds.UUID, ["uuid"]),
    "n": (kinds.INT, ["int", "smallint", "small"]),
    "big": (kinds.INT, ["bigint"]),
    '"order"': (kinds.INT, ["int"]),
    "price": (kinds.NUMERIC, ["numeric(20, 2)", "numeric"]),
    "ratio": (kinds.FLOAT, ["float8", "real"]),
    "name": (kinds.TEXT, ["text", "varchar(8)", "label"]),
    '"Odd ""é"" name"': (kinds.TEXT, ["text"]),
    "raw": (kinds.TEXT_C, ['text COLLATE "C"']),
    "word": (kinds.TEXT_ICU, ['text COLLATE "en-x-icu"', 'varchar(9) COLLATE "en-x-icu"']),
    "pad": (kinds.CHAR, ["char(4)"]),
    "flag": (kinds.BOOL, ["boolean"]),
    "born": (kinds.DATE, ["date"]),
    "at": (kinds.STAMP, ["timestamptz"]),
    "took": (kinds.SPAN, ["interval"]),
    "blob": (kinds.BYTES, ["bytea"]),
    "feel": (kinds.MOOD, ["mood"]),
    "doc": (kinds.JSONB, ["jsonb"]),
    "nums": (kinds.INTS, ["int[]"]),
    "tags": (kinds.TEXTS, ["text[]"]),
    "feels": (kinds.MOODS, ["mood[]"]),
    "parent": (kinds.INT, ["int", "bigint"]),
    "ticket": (kinds.INT, ["int", "bigint"]),
}
# These have a foreign key, and a unique index without the shard key.
CONSTRAINED = ["parent", "ticket"]
# No statement gives up a ticket from here on, or takes a lower one.
FIRST_KEPT_TICKET = 100
ACTIONS = [
    "",
    "ON DELETE CASCADE ON UPDATE CASCADE",
    "ON DELETE SET NULL ON UPDATE SET NULL",
    "ON DELETE CASCADE INITIALLY DEFERRED",
    "ON DELETE RESTRICT ON UPDATE CASCADE",
]
PRELUDE = [
    "DROP SCHEMA public CASCADE",
    "CREATE SCHEMA public",
    # A label added later has an OID that is out of order.
    "CREATE TYPE mood AS ENUM ('sad', 'glad', 'ecstatic', 'Émue')",
    "ALTER TYPE mood ADD VALUE 'ok' BEFORE 'glad'",
    "CREATE DOMAIN small AS int CHECK (VALUE BETWEEN -100 AND 100)",
    "CREATE DOMAIN label AS varchar(10)",
    "CREATE FUNCTION fold(bigint, bigint) RETURNS bigint IMMUTABLE STRICT LANGUAGE sql"
    " AS 'SELECT ($1 * 31 + $2) % 1009'",
    "CREATE AGGREGATE digest(bigint) (sfunc = fold, stype = bigint, initcond = '7')",
    "CREATE AGGREGATE parity(bigint) (sfunc = int8xor, stype = bigint, initcond = '5')",
    "CREATE AGGREGATE minus_sum(bigint)"
    " (sfunc = int8pl, combinefunc = int8pl, finalfunc = int8um, stype = bigint)",
]
TIME_ZONES = ["UTC", "Europe/Paris", "Asia/Kathmandu", "America/St_Johns"]


@dataclass
class Relation:
    name: str
    columns: dict
    # Its `id` is unique and never null.
    has_id: bool = False
    key: str | None = None
    primary_key: tuple = ()
    is_stored: bool = True


@dataclass
class Table(Relation):
    types: dict = field(default_factory=dict)
    definition: list = field(default_factory=list)
    placement: str | None = None
    rows: list = field(default_factory=list)
    ids: list = field(default_factory=list)
    children: list = field(default_factory=list)
    partitioned: bool = False

    @property
    def with_dependents(self):
        return [self, *(table for child in self.children for table in child.with_dependents)]


@dataclass
class Schema:
    tables: list
    views: dict
    time_zone: str
    analyzed: bool

    @property
    def relations(self):
        return self.tables + [view for view, _ in self.views.values()]

    def statements(self, sharded, backwards=False):
        yield f"SET TimeZone = '{self.time_zone}'"
        yield from PRELUDE
        for table in self.tables:
            yield from table.definition
            if sharded and table.placement:
                yield f"SELECT shoal.{table.placement}"
            if rows := table.rows[:: -1 if backwards else 1]:
                yield f"INSERT INTO {table.name} VALUES {', '.join(rows)}"
        for name, (_, query) in self.views.items():
            yield f"CREATE VIEW {name} AS {query}"
        if self.analyzed:
            yield f"ANALYZE {', '.join(table.name for table in self.tables)}"


def _rows(random, table, count, parent):
    pools = {}
    for name, kind in table.columns.items():
        pool = list(kind.values) + ["5000000000", "-5000000000"] * (name == "big")
        if name == "parent":
            pool = [*parent.ids, None]
        # Few keys leave shards empty, and few values make ties.
        if random.random() < 0.15:
            pool = random.sample(pool, min(len(pool), random.randint(1, 3)))
        nulls = 0 if name in table.primary_key else random.choice([0, 1, 1, 1 + len(pool) // 3])
        pools[name] = pool + [None] * nulls
    rows = []
    table.ids = [str(number) for number in random.sample(range(count + 2), count)]
    tickets = random.sample(
        [*range(count), *range(FIRST_KEPT_TICKET, FIRST_KEPT_TICKET + 3)], count
    )
    for number, ticket in zip(table.ids, tickets, strict=True):
        row = {name: random.choice(pool) for name, pool in pools.items()}
        if table.has_id:
            row["id"] = number
        if row.get("ticket"):
            row["ticket"] = str(ticket)
        rows.append(f"({', '.join(map(kinds.quote, row.values()))})")
    return rows if table.has_id else rows + rows[: count // 3]


def _table(
    random, earlier, name, key=None, replicated=False, has_id=True, partitioned=False, size=20
):
    parents = [table for table in earlier if table.primary_key == ("id",)]
    parent = (
        random.choice(parents) if parents and not replicated and random.random() < 0.5 else None
    )
    has_ticket = has_id and not partitioned and random.random() < 0.35
    needed = ["id"] * has_id + ["k", key or "k", "n"]
    needed = dict.fromkeys(needed + ["parent"] * bool(parent) + ["ticket"] * has_ticket)
    others = [column for column in COLUMNS if column not in [*needed, "id", *CONSTRAINED]]
    names = [*needed, *random.sample(others, random.randint(4, 9) if has_id else 2)]
    random.shuffle(names)
    table = Table(name, {column: COLUMNS[column][0] for column in names}, has_id, key)
    table.types = {column: random.choice(COLUMNS[column][1]) for column in names}
    # A unique column that a sequence fills is kept unique in another way.
    has_primary_key = has_id and (replicated or random.random() < 0.7)
    if has_primary_key and random.random() < 0.3:
        table.types["id"] = "bigserial"
    parts = [f"{column} {type}" for column, type in table.types.items()]
    if has_primary_key:
        leading = key if key and random.random() < 0.6 else "id"
        table.primary_key = tuple(dict.fromkeys([leading, "id"]))
        parts.append(f"PRIMARY KEY ({', '.join(table.primary_key)})")
    if has_ticket:
        parts.append("UNIQUE (ticket)")
    if parent:
        parts.append(f"FOREIGN KEY (parent) REFERENCES {parent.name} {random.choice(ACTIONS)}")
        parent.children.append(table)
    # A dropped column makes the numbers of columns differ from their positions.
    parts.insert(random.randrange(len(parts)), "gone int")
    method = " PARTITION BY RANGE (id)" if partitioned else ""
    steps = [f"CREATE TABLE {name} ({', '.join(parts)}){method}", f"ALTER TABLE {name} DROP gone"]
    if partitioned:
        for number, bounds in enumerate(["FOR VALUES FROM (0) TO (7)", "DEFAULT"]):
            steps.append(f"CREATE TABLE {name}_{number} PARTITION OF {name} {bounds}")
    if random.random() < 0.5:
        steps.append(f"CREATE INDEX ON {name} ({random.choice(['k', 'n', 'n DESC, k'])})")
    table.definition, table.partitioned = steps, partitioned
    if key:
        keyspace = f", 'other_{key}'" if random.random() < 0.1 else ""
        table.placement = f"distribute('{name}', '{key}'{keyspace})"
    elif replicated:
        table.placement = f"replicate('{name}')"
    count = random.choice([0, 2]) if random.random() < 0.06 else random.randint(size // 2, size)
    table.rows = _rows(random, table, count, parent)
    return table


def _views(random, tables):
    plain, grouped, left, right = (random.choice(tables) for _ in range(4))
    ints = dict.fromkeys(["k", "n", "big"], kinds.INT)
    join = random.choice(["JOIN", "LEFT JOIN", "FULL JOIN"])
    views = [
        (
            Relation("v_plain", plain.columns, plain.has_id, plain.key),
            f"SELECT * FROM {plain.name} WHERE n IS DISTINCT FROM 2",
        ),
        (
            Relation("v_grouped", ints),
            f"SELECT k, max(n) AS n, count(*) AS big FROM {grouped.name} GROUP BY k",
        ),
        (
            Relation("v_joined", ints),
            f"SELECT a.k, b.n, a.n + b.k AS big FROM {left.name} a {join} {right.name} b"
            f" ON a.k = b.{random.choice(['k', 'n'])}",
        ),
        (
            Relation("v_nested", ints),
            "SELECT n AS k, min(k) AS n, sum(k)::bigint AS big FROM v_plain GROUP BY 1",
        ),
    ]
    return {view.name: (view, query) for view, query in views}


def generate(random):
    tables = []
    layouts = {
        "by_k": {"key": "k"},
        "by_k2": {"key": "k"},
        "by_id": {"key": "id"},
        "by_code": {"key": "code"},
        '"By Uid"': {"key": "uid"},
        "parted": {"key": random.choice(["k", "code", "uid"]), "partitioned": True},
        "repeats": {"key": random.choice(["k", "code"]), "has_id": False, "size": 12},
        "ref": {"replicated": True, "size": 8},
        "home": {"size": 8},
    }
    # A table refers only to earlier ones.
    for name in random.sample(list(layouts), len(layouts)):
        tables.append(_table(random, tables, name, **layouts[name]))
    return Schema(tables, _views(random, tables), random.choice(TIME_ZONES), random.random() < 0.7)
