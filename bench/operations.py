"""Times what an operator waits for: advice on a large database, and service after a promotion."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.report import Row, figure
from harness.cluster import Cluster
from harness.postgres import Server, Workspace
from harness.process import SHOAL, run

NAMES = ["advice", "failover"]
ORDERS = """
CREATE TABLE users AS SELECT n::bigint AS id, n || '@example.com' AS email
FROM generate_series(1, 100000) n;
CREATE TABLE orders AS
SELECT n::bigint AS id, 1 + abs(hashint4(n) % 100000)::bigint AS user_id, 'c' || n % 40 AS country,
       n % 2 = 0 AS is_paid, timestamptz '2024-01-01' + n * interval '1 s' AS created_at
FROM generate_series(1, 10000000) n;
ANALYZE
"""


def advice_seconds(plain: Server, rounds: int) -> list[float]:
    plain.sql(ORDERS)
    plain.sql("CHECKPOINT")
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        run([SHOAL, "advise", plain.url], plain.env)
        times.append(time.perf_counter() - start)
    plain.sql("DROP TABLE users, orders")
    return times


def failover_seconds(cluster: Cluster, rounds: int) -> list[float]:
    """From the call that promotes until a held write has committed."""
    router, old = cluster.router, cluster.shards[1]
    router.sql("CREATE TABLE notes (k int); SELECT shoal.distribute('notes', 'k')")
    insert = f"INSERT INTO notes VALUES ({cluster.keys('notes')[1]})"
    new = cluster.start_replica(old)
    router.sql("SELECT shoal.add_replica('s1', %s)", [new.url])
    times = []
    for harm in [Server.crash, Server.freeze] * rounds:
        new.catch_up_with(old)
        with router.connect() as client, ThreadPoolExecutor() as pool:
            harm(old)
            time.sleep(2)  # No supervisor promotes sooner.
            held = pool.submit(client.execute, insert)
            start = time.perf_counter()
            new.promote()
            held.result()
            times.append(time.perf_counter() - start)
        old.become_replica_of(new)
        old, new = new, old
    return times


def measure(
    chosen: set[str], workspace: Workspace, plain: Server, settings: dict[str, object], rounds: int
) -> list[Row]:
    def row(name: str, times: list[float], target: str) -> Row:
        median, longest = figure(1000 * statistics.median(times)), figure(1000 * max(times))
        return {"Workload": name, "Median ms": median, "Longest": longest, "Target": target}

    rows = []
    if "advice" in chosen:
        rows.append(row("advice", advice_seconds(plain, rounds), "Under 10 s"))
    if "failover" in chosen:
        with closing(Cluster(workspace, settings, 2)) as cluster:
            rows.append(row("failover", failover_seconds(cluster, rounds), "Under 2 s"))
    return rows
