"""Measures Shoal beside PgBouncer, one plain server and Citus."""

import argparse
import os
import resource
import sys
from contextlib import ExitStack, closing

from bench import copies, mixes, moves, operations
from bench.citus import Citus
from bench.contest import Contest
from bench.cross_contest import CrossContest
from bench.cross_workloads import all_cross_workloads
from bench.orm import OrmContest, OrmWorkload, all_orm_workloads
from bench.report import Row, cross_shard_row, orm_row, print_table, single_shard_row
from bench.workloads import ROWS, Workload, all_workloads, load
from harness.cluster import Cluster
from harness.dataset import Dataset, place_in_shoal
from harness.postgres import Server, temporary_workspace

# The same for every server. Commits are durable, and the data fits in one server's buffers.
SETTINGS = {"shared_buffers": "512MB", "max_connections": 400, "max_wal_size": "4GB"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> tuple[argparse.Namespace, set[str]]:
    """Also gives the names of the chosen workloads."""
    suites = {
        "single-shard": [workload.name for workload in all_workloads()],
        "cross-shard": [workload.name for workload in all_cross_workloads()],
        "orm": [workload.name for workload in all_orm_workloads()],
        "one-shard-mixes": [workload.name for workload in mixes.one_shard_mixes(ROWS)],
        "cross-shard-mixes": [workload.name for workload in mixes.cross_shard_mixes(ROWS)],
        "moves": moves.NAMES,
        "copies": copies.NAMES,
        "operations": operations.NAMES,
    }
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog=" ".join(f"Suite {suite}: {', '.join(names)}." for suite, names in suites.items()),
    )
    parser.add_argument(
        "names", nargs="*", metavar="WORKLOAD", help="suites, names, or parts of names"
    )
    parser.add_argument("--seconds", type=positive, default=5, help="of each run (default 5)")
    parser.add_argument("--rounds", type=positive, default=3, help="for each median (default 3)")
    parser.add_argument("--shards", type=positive, default=4, help="except in moves (default 4)")
    parser.add_argument(
        "--rows", type=positive, default=100_000, help="in the mixes' tables (default 100000)"
    )
    parser.add_argument("--config", type=argparse.FileType(), help="the router's config file")
    parser.add_argument("--citus", metavar="URL", help="a running coordinator, to compare with")
    options = parser.parse_args()

    known = [name for names in suites.values() for name in names]
    chosen: set[str] = set()
    for word in options.names or suites:
        matches = [word] if word in known else suites.get(word) or [n for n in known if word in n]
        if not matches:
            parser.error(f"no workload is called {word}; see --help")
        chosen.update(matches)
    return options, chosen


def run_single_shard(contest: Contest, cluster: Cluster, workloads: list[Workload]) -> list[Row]:
    print(f"Loading {ROWS:,} rows into each table", file=sys.stderr)
    load(contest.plain, distribute=False)
    with closing(contest.start_router(workloads[0])) as router:
        load(router, distribute=True)
    for server in [contest.plain, *cluster.shards]:
        server.sql("CHECKPOINT")
    return [single_shard_row(workload, contest.run(workload)) for workload in workloads]


def run_mixes(contest: Contest, dataset: Dataset, workloads: list[Workload]) -> list[Row]:
    with closing(contest.start_router(workloads[0])) as router:
        dataset.load(contest.plain, {router: place_in_shoal})
        router.sql("CHECKPOINT")
    contest.plain.sql("CHECKPOINT")
    rows = [single_shard_row(workload, contest.run(workload)) for workload in workloads]
    with closing(contest.start_router(workloads[0])) as router:
        dataset.drop(router)
    dataset.drop(contest.plain)
    return rows


def run_orm(contest: OrmContest, workloads: list[OrmWorkload]) -> list[Row]:
    contest.load()
    rows = [orm_row(workload, contest.run(workload)) for workload in workloads]
    contest.drop()
    return rows


def main() -> None:
    options, chosen = parse_arguments()
    single_shard = [workload for workload in all_workloads() if workload.name in chosen]
    across = all_cross_workloads() + mixes.cross_shard_mixes(options.rows)
    cross_shard = [workload for workload in across if workload.name in chosen]
    mixed = [mix for mix in mixes.one_shard_mixes(options.rows) if mix.name in chosen]
    orm = [workload for workload in all_orm_workloads() if workload.name in chosen]
    config = options.config.read() if options.config else ""
    seconds, rounds = options.seconds, options.rounds
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with ExitStack() as stack:
        citus = None
        if options.citus:
            citus = stack.enter_context(closing(Citus(options.citus, options.shards)))
        workspace = stack.enter_context(temporary_workspace())
        plain = stack.enter_context(closing(Server(workspace, "plain", SETTINGS)))
        peer = f" Citus {citus.version} with {citus.workers} workers," if citus else ""
        print(
            f"PostgreSQL {plain.value('SHOW server_version')},{peer} {os.cpu_count()} cores,"
            f" medians of {rounds} rounds of {seconds} s"
        )
        if chosen_moves := chosen.intersection(moves.NAMES):
            move_contest = moves.MoveContest(workspace, SETTINGS, citus, seconds, rounds)
            print_table(move_contest.run(chosen_moves))
        if chosen.intersection(copies.NAMES):
            print_table(copies.measure(workspace, SETTINGS, seconds * rounds))
        print_table(operations.measure(chosen, workspace, plain, SETTINGS, rounds))
        if chosen <= {*moves.NAMES, *copies.NAMES, *operations.NAMES}:
            return

        cluster = stack.enter_context(closing(Cluster(workspace, SETTINGS, options.shards)))
        cluster.router.close()
        # These go first, since they drop their tables and so leave nothing to vacuum.
        cross_contest = CrossContest(cluster, plain, citus, config, seconds, rounds)
        print_table([cross_shard_row(result) for result in cross_contest.run_all(cross_shard)])
        if orm:
            with closing(cross_contest.start_router()) as router:
                print_table(run_orm(OrmContest(router, seconds, rounds), orm))
        certificate = workspace.certificate()
        contest = Contest(workspace, cluster.home, plain, config, certificate, seconds, rounds)
        if mixed:
            print_table(run_mixes(contest, mixes.shop(options.rows), mixed))
        if single_shard:
            print_table(run_single_shard(contest, cluster, single_shard))


main()
