"""Times how long a commit takes to show in a second copy, under a steady load of writes."""

import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.report import Row, figure
from harness.cluster import Cluster
from harness.jobs import finish
from harness.postgres import PROGRAMS, Endpoint, Workspace
from harness.process import run

NAMES = ["copy-lag"]
ROWS = 200_000
WRITES_A_SECOND = 2000
PROBES = 100  # Orders that only the probe writes.
TABLE = f"""
CREATE TABLE orders (buyer bigint, id bigint, seller bigint, total bigint, note text,
                     PRIMARY KEY (buyer, id));
SELECT shoal.distribute('orders', 'buyer');
INSERT INTO orders SELECT n, n, n % 1000, 0, md5(n::text) FROM generate_series(1, {ROWS}) n
"""
# One write in ten gives its order another seller.
SCRIPT = f"""
\\set id random({PROBES + 1}, {ROWS})
\\set step random(0, 9) / 9
UPDATE orders SET total = total + 1, seller = seller + :step WHERE buyer = :id AND id = :id;
"""
PROBE_WRITE = "UPDATE orders SET total = total + 1 WHERE buyer = %s AND id = %s RETURNING total"
PROBE_READ = "SELECT total FROM by_seller WHERE seller = %s AND buyer = %s AND id = %s"


def probe(router: Endpoint, seconds: int) -> list[float]:
    """The milliseconds from each commit until a reader sees it. No probe waits for another."""
    lags: list[float] = []
    waiting: list[tuple[int, int, float]] = []
    end = (next_write := time.monotonic()) + seconds
    with router.connect() as db:
        while waiting or next_write < end:
            if next_write < min(end, time.monotonic()):
                order = random.randint(1, PROBES)
                [(total,)] = db.execute(PROBE_WRITE, [order] * 2)
                waiting.append((order, total, time.monotonic()))
                next_write += random.uniform(0, 0.04)
            for order, total, written in list(waiting):
                [(copied,)] = db.execute(PROBE_READ, [order] * 3)
                if copied >= total:
                    lags.append((time.monotonic() - written) * 1000)
                    waiting.remove((order, total, written))
            time.sleep(0.003)
    return lags


def measure(workspace: Workspace, settings: dict[str, object], seconds: int) -> list[Row]:
    script = workspace.folder("copy") / "script.sql"
    script.write_text(SCRIPT)
    options = f"-n -c16 -Mprepared -T{seconds + 2} -R{WRITES_A_SECOND} -f"
    with closing(Cluster(workspace, settings)) as cluster, ThreadPoolExecutor() as pool:
        router = cluster.router
        router.sql(TABLE)
        start = time.monotonic()
        finish(router, "create_copy('by_seller', 'orders', 'seller')")
        filling = time.monotonic() - start
        router.sql("VACUUM ANALYZE")
        load = pool.submit(run, [PROGRAMS / "pgbench", *options.split(), script], router.env)
        time.sleep(1)
        lags = statistics.quantiles(probe(router, seconds), n=100)
        [rate] = re.findall(r"tps = ([\d.]+)", load.result().stdout)
        finish(router, "verify_copy('by_seller')")
    return [
        {
            "Workload": NAMES[0],
            "Rows filled a second": figure(ROWS / filling),
            "Writes a second": figure(float(rate)),
            "Median ms": figure(lags[49]),
            "p99 ms": figure(lags[98]),
            "Target": "p99 under 100 ms",
        }
    ]
