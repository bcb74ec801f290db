"""What is measured across shards, and on which data."""

import itertools
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bench.workloads import CLIENTS, ROWS, SCALE, copy_rows, script
from harness import tpch
from harness.dataset import Dataset
from harness.pgbench import KEYS
from harness.postgres import PROGRAMS, Endpoint
from harness.process import run

COPIED_ROWS = 2_000_000
STREAMED_ROWS = 10_000_000
TPCH_SCALE = 0.1
# A query that is quicker than this runs several times in a round.
LEAST_ROUND_SECONDS = 0.1
# Left out of each pgbench run, since Citus connects every new session to each worker.
CONNECTING_SECONDS = 2

# 1,000,003 is prime, so no two events have the same score.
EVENTS = Dataset(
    {"events": "id"},
    "CREATE TABLE events (id bigint PRIMARY KEY, score int, kind int, account int, amount int)",
    "INSERT INTO events SELECT n, n * 7919 % 1000003, n % 10, abs(hashint8(n) % 100000), n % 997"
    f" FROM generate_series(1::bigint, {ROWS}) n",
    "CREATE INDEX ON events (score)",
)
READINGS = Dataset(
    {"readings": "id"},
    "CREATE TABLE readings (id int NOT NULL, value int)",
    f"INSERT INTO readings SELECT n, n % 1000 FROM generate_series(1, {STREAMED_ROWS}) n",
    "ALTER TABLE readings ADD PRIMARY KEY (id)",
)
IMPORTS = Dataset(
    {"imports": "key"},
    "CREATE TABLE imports (key int PRIMARY KEY, value int)",
    f"INSERT INTO imports SELECT n, n % 1000 FROM generate_series(1, {COPIED_ROWS}) n",
)
# The tables and rows of `pgbench -i`.
BANK = Dataset(
    {f"pgbench_{table}": key for table, key in KEYS.items()},
    "CREATE TABLE pgbench_branches (bid int PRIMARY KEY, bbalance int, filler char(88));"
    "CREATE TABLE pgbench_tellers (tid int PRIMARY KEY, bid int, tbalance int, filler char(84));"
    "CREATE TABLE pgbench_accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84));"
    "CREATE TABLE pgbench_history"
    " (tid int, bid int, aid int, delta int, mtime timestamp, filler char(22))",
    f"INSERT INTO pgbench_branches SELECT n, 0 FROM generate_series(1, {SCALE}) n;"
    "INSERT INTO pgbench_tellers SELECT n, (n - 1) / 10 + 1, 0"
    f" FROM generate_series(1, {10 * SCALE}) n;"
    "INSERT INTO pgbench_accounts SELECT n, (n - 1) / 100000 + 1, 0, ''"
    f" FROM generate_series(1, {100_000 * SCALE}) n",
)

TOP = "SELECT id, score, amount FROM events ORDER BY score DESC LIMIT 10"
PAGE = "SELECT id, score, amount FROM events WHERE score < :n ORDER BY score DESC LIMIT 10"
GROUPS = "SELECT {0}, count(*), sum(amount), avg(amount) FROM events GROUP BY {0}"
PAIR = "UPDATE pgbench_accounts SET filler = 'x' WHERE aid IN (:n, :next)"
STREAM = "SELECT id, value FROM readings WHERE id <= {} ORDER BY id"


@dataclass(frozen=True)
class CrossWorkload:
    name: str
    unit: str
    target: str
    dataset: Dataset
    check: str  # A query that must get the plain server's answer.
    # Warms up, then gives a figure for each round. Takes the seconds that a timed run lasts.
    rounds: Callable[[Endpoint, int], Iterator[float]]


def pgbench_rates(endpoint: Endpoint, seconds: int, *arguments: object) -> Iterator[float]:
    command: list[object] = [PROGRAMS / "pgbench", "-n", "--progress=1", *arguments]
    command += ["-c", CLIENTS, "-j", os.cpu_count(), "-T", CONNECTING_SECONDS + seconds]
    while True:
        progress = run(command, endpoint.env).stderr
        rates = [float(rate) for rate in re.findall(r"([\d.]+) tps", progress)]
        # pgbench may end before it reports its last second.
        yield statistics.mean(rates[CONNECTING_SECONDS:] or rates[-1:])


def queries_a_second(sql: str, mode: str, endpoint: Endpoint, seconds: int) -> Iterator[float]:
    with tempfile.TemporaryDirectory() as folder:
        yield from pgbench_rates(endpoint, seconds, "-M", mode, "-f", script(folder, "read", sql))


def pairs_updated(endpoint: Endpoint, seconds: int) -> Iterator[float]:
    return queries_a_second(f"\\set next :n + 1\n{PAIR}", "simple", endpoint, seconds)


def transfers(endpoint: Endpoint, seconds: int) -> Iterator[float]:
    return pgbench_rates(endpoint, seconds, "-b", "tpcb-like")


def durations(sql: str, endpoint: Endpoint) -> Iterator[float]:
    """Seconds until libpq holds the whole result, again and again on one connection."""
    with endpoint.connect(prepare_threshold=None) as connection:
        while True:
            with connection.cursor() as cursor:
                start = time.perf_counter()
                cursor.execute(sql)
                duration = time.perf_counter() - start
            yield duration


def milliseconds(sql: str, endpoint: Endpoint, _seconds: int) -> Iterator[float]:
    runs = durations(sql, endpoint)
    repeats = 1 + int(LEAST_ROUND_SECONDS / next(runs))
    while True:
        yield 1000 * statistics.median(itertools.islice(runs, repeats))


def rows_streamed(rows: int, endpoint: Endpoint, _seconds: int) -> Iterator[float]:
    """The check of the answer serves as the warm-up."""
    return (rows / duration for duration in durations(STREAM.format(rows), endpoint))


def rows_copied(endpoint: Endpoint, _seconds: int) -> Iterator[float]:
    """Loading the data serves as the warm-up, and is the COPY whose outcome is checked."""
    while True:
        yield copy_rows(endpoint, "imports", COPIED_ROWS)


def top_ten(name: str, sql: str, mode: str) -> CrossWorkload:
    check = sql.replace(":n", str(ROWS // 2))
    rounds = partial(queries_a_second, sql, mode)
    return CrossWorkload(f"top10-{name}", "queries/s", ">= 4 x Citus", EVENTS, check, rounds)


def group_by(name: str, column: str) -> CrossWorkload:
    sql = GROUPS.format(column)
    rounds = partial(milliseconds, sql)
    return CrossWorkload(f"group-{name}", "ms", "<= Citus", EVENTS, f"{sql} ORDER BY 1", rounds)


def stream(name: str, rows: int) -> CrossWorkload:
    rounds = partial(rows_streamed, rows)
    return CrossWorkload(
        f"stream-{name}", "rows/s", "Flat MB", READINGS, STREAM.format(rows), rounds
    )


def tpch_workloads(layout: str) -> list[CrossWorkload]:
    data = tpch.dataset(layout, TPCH_SCALE)
    return [
        CrossWorkload(
            f"tpch-{layout}-{name}", "ms", "<= 3 x plain", data, sql, partial(milliseconds, sql)
        )
        for name, sql in tpch.queries().items()
    ]


def all_cross_workloads() -> list[CrossWorkload]:
    """Those that share data are neighbours."""
    imported = "SELECT count(*), sum(key), sum(value) FROM imports"
    balances = "SELECT count(*), sum(abalance) FROM pgbench_accounts"
    return [
        top_ten("constant", TOP, "simple"),
        top_ten("keyset", PAGE, "simple"),
        top_ten("extended", PAGE, "extended"),
        top_ten("prepared", PAGE, "prepared"),
        group_by("few", "kind"),
        group_by("many", "account"),
        CrossWorkload("bulk-copy", "rows/s", ">= 2 x Citus", IMPORTS, imported, rows_copied),
        CrossWorkload("update-across", "updates/s", "", BANK, balances, pairs_updated),
        CrossWorkload("tpcb-across", "transactions/s", ">= 2 x Citus", BANK, balances, transfers),
        stream("1m", STREAMED_ROWS // 10),
        stream("10m", STREAMED_ROWS),
        *(workload for layout in tpch.LAYOUTS for workload in tpch_workloads(layout)),
    ]
