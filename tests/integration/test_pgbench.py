"""pgbench runs through the router in every mode, and its balances add up."""

import pytest

from harness.observe import stored_rows
from harness.pgbench import initialize, pgbench

BALANCES = {"accounts": "abalance", "tellers": "tbalance", "branches": "bbalance"}


@pytest.mark.timeout(180)
def test_pgbench(cluster):
    router = cluster.router
    initialize(router, scale=2, distribute=True)
    counts = [rows[0][0] for rows in stored_rows(cluster, "SELECT count(*) FROM pgbench_accounts")]
    assert sum(counts) == 200_000 and min(counts) > 45_000

    for mode in "simple", "extended", "prepared":
        for script in "select-only", "tpcb-like":
            report = pgbench(router, "-n", "-M", mode, "-b", script, "-c", 8, "-j", 2, "-t", 50)
            assert "actually processed: 400/400" in report

    [(count, total)] = router.sql("SELECT count(*), sum(delta) FROM pgbench_history")
    assert count == 3 * 400
    for table, column in BALANCES.items():
        assert router.value(f"SELECT sum({column}) FROM pgbench_{table}") == total
