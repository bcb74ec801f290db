"""Compares a cluster's answers to random statements with those of one plain server."""

import argparse
import contextlib
import sys
import time
from collections import Counter

from fuzz import runner
from fuzz.shrink import shrink
from harness.cluster import Cluster
from harness.postgres import FAST_SETTINGS, Server, temporary_workspace
from harness.spares import Spares


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--count", type=int, default=10_000, help="statements to run")
    add("--start", type=int, default=0, help="the number of the first")
    add("--only", type=int, metavar="NUMBER", help="replay one statement")
    add("--writes", type=float, default=0.15, metavar="SHARE", help="from 0 to 1")
    add("--show", type=int, default=10, metavar="N", help="print N differences of each kind")
    add("--no-shrink", action="store_true", help="print statements as they were generated")
    add("--schema", action="store_true", help="print the statement's schema and rows, and stop")
    add("--against-plain", action="store_true", help="test the generator on a second plain server")
    add("--spares", action="store_true", help="give each shard spare rows, as during a move")
    arguments = parser.parse_args()
    if arguments.only is not None:
        arguments.start, arguments.count = arguments.only, 1
    return arguments


def start_sides(stack, arguments):
    workspace = stack.enter_context(temporary_workspace())

    def plain(name):
        return stack.enter_context(contextlib.closing(Server(workspace, name, FAST_SETTINGS)))

    if arguments.against_plain:
        return runner.oracle(plain("plain")), runner.other_plain(plain("other"))
    cluster = stack.enter_context(contextlib.closing(Cluster(workspace, FAST_SETTINGS)))
    spares = Spares(cluster) if arguments.spares else None
    return runner.oracle(plain("plain")), runner.router(cluster, spares)


def compare(run, arguments):
    """Prints the findings and a summary, and returns whether all was well."""
    kinds, refusals, examples = Counter(), Counter(), {}
    started, count = time.monotonic(), arguments.count
    for finding in run.run(range(arguments.start, arguments.start + count)):
        kind, detail = finding.difference.kind, finding.difference.detail
        kinds[kind] += 1
        if kind == "refused":
            refusals[detail] += 1
            examples.setdefault(detail, finding.number)
        if kinds[kind] <= arguments.show and (kind != "refused" or count == 1):
            if kind != "lost" and not arguments.no_shrink:
                finding = shrink(run, finding)
            print(run.describe(finding), flush=True)
        if finding.difference.kind == "lost":
            count = finding.number - arguments.start + 1
            break
    seconds = time.monotonic() - started
    for message, times in refusals.most_common():
        print(f"{times:7} refused, first --only {examples[message]}: {message}")
    print(f"{count} statements in {seconds:.0f} s, {count / seconds:.0f} a second")
    print(f"the plain server gave: {dict(run.outcomes.most_common())}")
    print(f"differences: {dict(kinds.most_common()) or 'none'}")
    return not kinds


def main():
    arguments = parse_arguments()
    if arguments.schema:
        for sql in runner.schema_for(arguments.seed, arguments.start).statements(sharded=True):
            print(f"{sql};")
        return 0
    with contextlib.ExitStack() as stack:
        sides = start_sides(stack, arguments)
        run = runner.Runner(*sides, arguments.seed, arguments.writes)
        return 0 if compare(run, arguments) else 1


sys.exit(main())
