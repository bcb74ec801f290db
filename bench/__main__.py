"""Measures Shoal on four shards beside PgBouncer on one server, and prints a Markdown table."""

import argparse
import os
import resource
import sys
from contextlib import closing

from bench.contest import Contest, Result
from bench.workloads import ROWS, Workload, all_workloads, load
from harness.cluster import Cluster
from harness.postgres import Server, temporary_workspace

# The same for every server. Commits are durable, and the data fits in one server's buffers.
SETTINGS = {"shared_buffers": "512MB", "max_connections": 400, "max_wal_size": "4GB"}
HEADINGS = ["Workload", "Unit", "Shoal", "PgBouncer", "Its pool", "Ratio", "By round", "Target"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> tuple[argparse.Namespace, list[Workload]]:
    workloads = all_workloads()
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="Workloads: " + ", ".join(workload.name for workload in workloads),
    )
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="names, or parts of names")
    parser.add_argument("--seconds", type=positive, default=5, help="of each run (default 5)")
    parser.add_argument("--rounds", type=positive, default=3, help="for each median (default 3)")
    parser.add_argument("--config", type=argparse.FileType(), help="the router's config file")
    options = parser.parse_args()
    for name in options.names:
        if not any(name in workload.name for workload in workloads):
            parser.error(f"no workload is called {name}; see --help")
    return options, [w for w in workloads if any(name in w.name for name in options.names or [""])]


def table_row(workload: Workload, result: Result) -> list[str]:
    return [
        workload.name,
        workload.unit,
        f"{result.shoal:,.0f}",
        f"{result.pgbouncer:,.0f}",
        f"{result.pool_size}, {workload.pool_mode}",
        f"{result.shoal / result.pgbouncer:.2f}",
        f"{min(result.ratios):.2f} to {max(result.ratios):.2f}",
        workload.target,
    ]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    for row in [HEADINGS, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def main() -> None:
    options, workloads = parse_arguments()
    config = options.config.read() if options.config else ""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with (
        temporary_workspace() as workspace,
        closing(Server(workspace, "plain", SETTINGS)) as plain,
        closing(Cluster(workspace, SETTINGS)) as cluster,
    ):
        print(f"Loading {ROWS:,} rows into each table", file=sys.stderr)
        load(plain, distribute=False)
        load(cluster.router, distribute=True)
        cluster.router.close()
        for server in [plain, *cluster.shards]:
            server.sql("CHECKPOINT")
        certificate = workspace.certificate()
        contest = Contest(
            workspace, cluster.home, plain, config, certificate, options.seconds, options.rounds
        )
        rows = [table_row(workload, contest.run(workload)) for workload in workloads]
        print(
            f"PostgreSQL {plain.value('SHOW server_version')}, {os.cpu_count()} cores,"
            f" medians of {options.rounds} rounds of {options.seconds} s\n"
        )
        print_table(rows)


main()
