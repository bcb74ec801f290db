"""Harms a cluster under traffic, and then checks that nothing was lost, torn or left behind."""

import argparse
import contextlib
import os
import random
import shutil
import time
from collections import Counter
from pathlib import Path

from faults.machines import FragileCluster
from faults.nemesis import Nemesis
from faults.traffic import Traffic
from harness.jobs import clean_up
from harness.postgres import FAST_SETTINGS, temporary_workspace
from harness.process import memory_kb, wait_for

SETTINGS = FAST_SETTINGS | {"autovacuum": "on", "max_wal_size": "96MB", "min_wal_size": "32MB"}
KEYS = {"accounts": "id", "entries": "account", "photos": "account", "members": "account"}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--count", type=int, default=100, help="the least number of faults")
    add("--minutes", type=float, default=0, help="the least time to run")
    add("--long", type=float, default=0.05, metavar="SHARE", help="of faults that last over 5 s")
    add("--logs", type=Path, metavar="DIR", help="where to keep the logs")
    return parser.parse_args()


def harm(nemesis, traffic, arguments):
    """Returns how often each fault struck, and in which phases of a move."""
    counts, phases, start, next_minute = Counter(), Counter(), time.monotonic(), 0
    pid = traffic.routers[0].process.pid
    while counts.total() < arguments.count or time.monotonic() - start < arguments.minutes * 60:
        phase = traffic.phase
        faults = nemesis.strike(arguments.long)
        phases[phase] += len(faults)
        counts.update(name for name, _ in faults)
        print(time.strftime("%T"), *(f"{name} {target}," for name, target in faults), flush=True)
        # Otherwise the next faults find the cluster still recovering.
        if nemesis.dice.random() < 0.6:
            traffic.await_rounds()
            time.sleep(nemesis.dice.choice([0, 0, 1.5]))
        assert not traffic.wrong, traffic.wrong[:5]
        if time.monotonic() - start >= next_minute * 60:
            descriptors = len(os.listdir(f"/proc/{pid}/fd"))
            print(f"Minute {next_minute}: {memory_kb(pid)} kB, {descriptors} descriptors")
            next_minute += 1
    return counts, phases


def check(cluster, traffic):
    router = cluster.router
    traffic.await_rounds()
    traffic.close()
    moving = "SELECT 1 FROM shoal.jobs WHERE phase NOT IN ('done', 'failed', 'reverted')"
    wait_for(lambda: not router.sql(moving), "the last job", 90)
    failed = router.sql("SELECT id, error FROM shoal.jobs WHERE phase = 'failed'")
    assert all("No space left" in error for _, error in failed), failed
    clean_up(cluster)
    prepared = "SELECT gid FROM pg_prepared_xacts"
    wait_for(lambda: not any(shard.sql(prepared) for shard in cluster.shards), "recovery")
    traffic.check(router)
    for name, shard in zip(cluster.names, cluster.shards, strict=True):
        for table, key in KEYS.items():
            owners = f"SELECT DISTINCT shoal.shard_for('{table}', {key}::text) FROM {table}"
            assert set(shard.sql(owners)) <= {(name,)}, f"misplaced rows of {table} on {name}"
    internal = [error for error in traffic.errors if (error.sqlstate or "").startswith("XX")]
    assert not internal, internal[:5]


def summarize(cluster, traffic, counts, phases):
    errors = Counter(error.sqlstate or "connection" for error in traffic.errors)
    jobs = dict(cluster.router.sql("SELECT phase, count(*) FROM shoal.jobs GROUP BY 1"))
    print(f"{counts.total()} faults: {dict(counts)}")
    print(f"{len(traffic.acknowledged)} transfers and sign-ups were acknowledged")
    print(f"Faults by the move's phase: {dict(phases)}. Jobs: {jobs}")
    print(f"Errors that clients saw: {dict(errors)}")


def main():
    arguments = parse_arguments()
    with contextlib.ExitStack() as stack:
        workspace = stack.enter_context(temporary_workspace())
        cluster = stack.enter_context(contextlib.closing(FragileCluster(workspace, SETTINGS, 3)))
        if arguments.logs:
            stack.callback(keep_logs, workspace, arguments.logs)
        traffic = Traffic(cluster, [cluster.router, cluster.start_router(), cluster.start_router()])
        traffic.await_rounds()
        nemesis = Nemesis(cluster, traffic, random.Random(arguments.seed))
        summarize(cluster, traffic, *harm(nemesis, traffic, arguments))
        check(cluster, traffic)
    print("The history is sound.")


def keep_logs(workspace, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for log in workspace.path.glob("*/log"):
        shutil.copy(log, folder / f"{log.parent.name}.log")


main()
