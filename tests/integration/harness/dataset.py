"""Tables that are filled on a plain server, and copied from there to clusters."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from harness.postgres import PROGRAMS, Endpoint
from harness.process import run


class Unsharded(enum.Enum):
    HOME = enum.auto()
    REPLICATED = enum.auto()


Placement = str | Unsharded  # A string names the shard key.
Placer = Callable[[Endpoint, str, Placement], None]


def place_in_shoal(router: Endpoint, table: str, placement: Placement) -> None:
    if placement is Unsharded.REPLICATED:
        router.sql("SELECT shoal.replicate(%s)", [table])
    elif placement is not Unsharded.HOME:
        router.sql("SELECT shoal.distribute(%s, %s)", [table, placement])


def run_singly(endpoint: Endpoint, statements: str) -> None:
    """Citus fails on a string with several DDL statements."""
    with endpoint.connect() as connection:
        for statement in statements.split(";"):
            connection.execute(statement)


def copy_in(endpoint: Endpoint, table: str, data: bytes, form: str = "text") -> None:
    with (
        endpoint.connect() as connection,
        connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT {form})") as copy,
    ):
        copy.write(data)


@dataclass(frozen=True)
class Dataset:
    layout: Mapping[str, Placement]
    create_tables: str
    insert_rows: str
    create_indexes: str = ""

    def load(self, plain: Endpoint, clusters: Mapping[Endpoint, Placer]) -> None:
        plain.sql(self.create_tables)
        plain.sql(self.insert_rows)
        for cluster, place in clusters.items():
            run_singly(cluster, self.create_tables)
            for table, placement in self.layout.items():
                place(cluster, table, placement)
        for table in self.layout:
            # psql takes rows far faster than a loop in Python.
            dump = run([PROGRAMS / "psql", "-Xc", f"COPY {table} TO STDOUT"], plain.env)
            for cluster in clusters:
                copy_in(cluster, table, dump.stdout.encode())
        for endpoint in [plain, *clusters]:
            run_singly(endpoint, self.create_indexes)
            endpoint.sql(f"VACUUM ANALYZE {', '.join(self.layout)}")

    def drop(self, endpoint: Endpoint) -> None:
        endpoint.sql(f"DROP TABLE {', '.join(self.layout)}")
