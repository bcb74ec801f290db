"""The 22 TPC-H query shapes get a plain server's answers."""

import pytest

from harness import tpch, wire
from harness.dataset import place_in_shoal

SCALE = 0.005


@pytest.mark.parametrize("layout", tpch.LAYOUTS)
def test_tpch(cluster, plain, twins, layout):
    tpch.dataset(layout, SCALE).load(plain, {cluster.router: place_in_shoal})
    queries = tpch.queries()
    assert len(queries) == 22

    failures = {}
    for name, sql in queries.items():
        rows = twins.plain.client.ok(sql)
        assert rows and None not in rows[0], f"the data gives {name} nothing to find"
        try:
            twins.same(wire.query(sql), ordered=True)
        except AssertionError as failure:
            failures[name] = failure
    report = "\n".join(f"{name}: {failure}" for name, failure in failures.items())
    assert not failures, f"{', '.join(failures)} failed\n{report}"
