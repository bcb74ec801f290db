"""What is measured on one shard. A workload takes one measurement of the proxy it is given."""

import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.pgbouncer import PgBouncer
from harness import wire
from harness.cluster import Router
from harness.pgbench import initialize, pgbench
from harness.postgres import Endpoint
from harness.process import cpu_seconds, memory_kb

SCALE = 10
ROWS = 100_000 * SCALE
CLIENTS = 32
IDLE_CLIENTS = 10_000

Proxy = Router | PgBouncer

ACCOUNT = "SELECT abalance FROM pgbench_accounts WHERE aid = :n"
SLOW_ACCOUNT = "SELECT abalance, pg_sleep(0.02) FROM pgbench_accounts WHERE aid = :n"
HOME = "SELECT value FROM unsharded WHERE key = :n"
# pgbench pastes a variable into the text in simple mode, and binds it in the others.
WORD = {
    "simple": "SELECT value FROM words WHERE key = ':n'",
    "extended": "SELECT value FROM words WHERE key = :n",
}
WRITES = {
    "hot-row": (">= 10", "UPDATE pgbench_branches SET bbalance = bbalance + 1 WHERE bid = 1"),
    "update": (">= 2", "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :n"),
    "upsert": (
        "",
        "INSERT INTO tallies VALUES (:n, 1) "
        "ON CONFLICT (key) DO UPDATE SET value = tallies.value + 1",
    ),
}


@dataclass(frozen=True)
class Workload:
    name: str
    unit: str
    target: str
    measure: Callable[[Proxy, int], float]  # Takes the seconds to run for.
    lower_is_better: bool = False
    pool_sizes: tuple[int, ...] = (4, 8, 16, 32)  # PgBouncer gets the best of these.
    pool_mode: str = "transaction"
    tls: bool = False
    warms_up: bool = True


def copy_rows(endpoint: Endpoint, table: str, rows: int = ROWS) -> float:
    """Replaces the table's rows. Returns the rows copied in a second."""
    data = b"".join(b"%d\t%d\n" % (n, n % 1000) for n in range(1, rows + 1))
    with endpoint.connect() as connection:
        connection.execute(f"TRUNCATE {table}")
        start = time.perf_counter()
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write(data)
        return rows / (time.perf_counter() - start)


def load(endpoint: Endpoint, distribute: bool) -> None:
    initialize(endpoint, SCALE, distribute)
    for table, key_type in (
        ("words", "text"),
        ("unsharded", "int"),
        ("copied", "int"),
        ("tallies", "int"),
    ):
        endpoint.sql(f"CREATE TABLE {table} (key {key_type} PRIMARY KEY, value int)")
    if distribute:
        endpoint.sql("SELECT shoal.distribute('tallies', 'key')")
        endpoint.sql("SELECT shoal.distribute('words', 'key'), shoal.distribute('copied', 'key')")
    copy_rows(endpoint, "words")
    copy_rows(endpoint, "unsharded")
    endpoint.sql("VACUUM ANALYZE")


def drive(proxy: Proxy, seconds: int, mode: str, clients: int, *arguments: object) -> float:
    """Transactions a second."""
    # pgbench spends part of its time logging in, though it leaves that out of its rate.
    seconds += clients // 64
    threads = min(clients, os.cpu_count() or 1)
    report = pgbench(
        proxy, "-n", "-T", seconds, "-M", mode, "-c", clients, "-j", threads, *arguments
    )
    [rate] = re.findall(r"^tps = ([\d.]+)", report, re.MULTILINE)
    return float(rate)


def script(folder: str, name: str, sql: str, rows: int = ROWS) -> Path:
    path = Path(folder, name)
    path.write_text(f"\\set n random(1, {rows})\n{sql}\n")
    return path


def repeat(sql: str, mode: str, clients: int, proxy: Proxy, seconds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return drive(proxy, seconds, mode, clients, "-f", script(folder, "statement", sql))


def latency(sql: str, proxy: Proxy, seconds: int) -> float:
    return 1e6 / repeat(sql, "simple", 1, proxy, seconds)


def processor_time(sql: str, proxy: Proxy, seconds: int) -> float:
    """The proxy's microseconds for each statement."""
    before = cpu_seconds(proxy.process.pid)
    rate = repeat(sql, "simple", CLIENTS, proxy, seconds)
    return 1e6 * (cpu_seconds(proxy.process.pid) - before) / (rate * seconds)


def quick_reads_p99(proxy: Proxy, seconds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        quick, slow = script(folder, "quick", ACCOUNT), script(folder, "slow", SLOW_ACCOUNT)
        logging = ["--log", f"--log-prefix={folder}/log"]
        drive(proxy, seconds, "simple", CLIENTS, f"-f{quick}@999", f"-f{slow}@1", *logging)
        logs = (log.read_text() for log in Path(folder).glob("log.*"))
        entries = (line.split()[2:4] for log in logs for line in log.splitlines())
        times = [float(micros) for micros, script_number in entries if script_number == "0"]
    return statistics.quantiles(times, n=100)[-1]


def idle_memory(proxy: Proxy, _seconds: int) -> float:
    """Resident megabytes, with clients that have each run one query."""
    clients = [wire.Client(proxy) for _ in range(IDLE_CLIENTS)]
    for n, client in enumerate(clients):
        client.ok(ACCOUNT.replace(":n", str(n)))
    return memory_kb(proxy.process.pid) * 1024 / 1e6


def tpcb(proxy: Proxy, seconds: int) -> float:
    return drive(proxy, seconds, "simple", CLIENTS, "-b", "tpcb-like")


def all_workloads() -> list[Workload]:
    point_reads = [
        Workload(f"{table}-{mode}", "reads/s", ">= 3", partial(repeat, sql, mode, CLIENTS))
        for mode in ("simple", "extended")
        for table, sql in (("accounts", ACCOUNT), ("text-key", WORD[mode]), ("home", HOME))
    ]
    prepared = [
        Workload(
            f"prepared-{clients}",
            "reads/s",
            target,
            partial(repeat, ACCOUNT, "prepared", clients),
            pool_sizes=(clients,),
            pool_mode="session",
        )
        for clients, target in ((32, ">= 1.5"), (256, ">= 3"))
    ]
    # PgBouncer can keep prepared statements only by giving each client a connection.
    writes = [
        Workload(
            f"{name}-{mode}",
            "writes/s",
            target,
            partial(repeat, sql, mode, CLIENTS),
            pool_sizes=(CLIENTS,)
            if mode == "prepared"
            else (1, 2, 4, 8)
            if name == "hot-row"
            else (8, 16, 32),
            pool_mode="session" if mode == "prepared" else "transaction",
        )
        for name, (target, sql) in WRITES.items()
        for mode in ("simple", "extended", "prepared")
    ]
    small = partial(Workload, lower_is_better=True)
    return [
        *point_reads,
        *prepared,
        small("latency", "µs", "<= 1", partial(latency, ACCOUNT), pool_sizes=(1,)),
        small("cpu", "µs", "<= 0.5", partial(processor_time, ACCOUNT), pool_sizes=(16,)),
        small("p99", "µs", "<= 1", quick_reads_p99),
        small("idle-clients", "MB", "Shoal < 100 MB", idle_memory, pool_sizes=(4,), warms_up=False),
        Workload("tls", "reads/s", ">= 2", partial(repeat, ACCOUNT, "simple", CLIENTS), tls=True),
        # Writes come last, since the vacuuming that follows them would disturb the reads.
        *writes,
        small("lone-write", "µs", "", partial(latency, WRITES["update"][1]), pool_sizes=(1,)),
        Workload("tpcb", "transactions/s", "", tpcb),
        Workload(
            "copy", "rows/s", "", lambda proxy, _: copy_rows(proxy, "copied"), pool_sizes=(1,)
        ),
    ]
