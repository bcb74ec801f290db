"""Data and queries in the shapes of TPC-H, from tests/tpch."""

import re

from harness.dataset import Dataset, Placement, Unsharded
from harness.process import REPOSITORY

FOLDER = REPOSITORY / "tests/tpch"
SUPPLIERS_AT_SCALE_1 = 10_000

COLOCATED: dict[str, Placement] = {
    "orders": "o_orderkey",
    "lineitem": "l_orderkey",
    **dict.fromkeys(
        ["region", "nation", "supplier", "customer", "part", "partsupp"], Unsharded.REPLICATED
    ),
}
SPREAD: dict[str, Placement] = {
    **COLOCATED,
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey",
    "supplier": Unsharded.HOME,
}
LAYOUTS = {"colocated": COLOCATED, "spread": SPREAD}


def dataset(layout: str, scale: float) -> Dataset:
    tables, rows, indexes = (
        (FOLDER / f"{name}.sql").read_text() for name in ("tables", "rows", "indexes")
    )
    suppliers = round(scale * SUPPLIERS_AT_SCALE_1)
    return Dataset(LAYOUTS[layout], tables, rows.replace(":suppliers", str(suppliers)), indexes)


def queries() -> dict[str, str]:
    """By name, from q01 to q22. Each orders its rows fully, so that there is one right answer."""
    text = (FOLDER / "queries.sql").read_text()
    return dict(re.findall(r"^-- (q\d\d):.*\n([^;]+);", text, re.MULTILINE))
