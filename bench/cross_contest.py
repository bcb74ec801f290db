"""Runs cross-shard workloads on Shoal, one plain server and Citus in turn."""

import hashlib
import itertools
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import psycopg

from bench.citus import Citus, place_in_citus
from bench.cross_workloads import CrossWorkload
from harness.cluster import Cluster, Router
from harness.dataset import Dataset, Placer, place_in_shoal
from harness.postgres import PROGRAMS, Endpoint, Server
from harness.process import memory_kb, run

SHOAL, PLAIN, CITUS = "Shoal", "Plain", "Citus"
ANSWER_SECONDS = 30
FAILURES = {"0A000": "refused", "57014": f"over {ANSWER_SECONDS} s"}

Outcome = float | str  # A median, or why there is none.


@dataclass(frozen=True)
class CrossResult:
    workload: CrossWorkload
    outcomes: dict[str, Outcome]  # By side.
    router_peak_mb: float


class NoAnswer(Exception):
    """Holds psql's message."""

    @property
    def outcome(self) -> str:
        return next((FAILURES[code] for code in FAILURES if f"  {code}: " in str(self)), "failed")


def answer_digest(endpoint: Endpoint, sql: str) -> bytes:
    """Of the column names, and of the rows as text and in order."""
    psql = [PROGRAMS / "psql", "-XAq", "--set=VERBOSITY=verbose"]
    limit = f"SET statement_timeout = '{ANSWER_SECONDS}s'"
    done = run([*psql, "-c", limit, "-c", sql], endpoint.env, check=False)
    if done.returncode != 0:
        raise NoAnswer(done.stderr)
    return hashlib.sha256(done.stdout.encode()).digest()


def note(text: str) -> None:
    print(text, file=sys.stderr)


@dataclass(frozen=True)
class CrossContest:
    cluster: Cluster
    plain: Server
    citus: Citus | None
    router_config: str
    seconds: int
    rounds: int

    def run_all(self, workloads: list[CrossWorkload]) -> Iterator[CrossResult]:
        for dataset, sharing in itertools.groupby(workloads, lambda workload: workload.dataset):
            self.load(dataset)
            yield from map(self.run, sharing)
            with closing(self.start_router()) as router:
                for endpoint in self.sides(router).values():
                    dataset.drop(endpoint)

    def start_router(self) -> Router:
        folder = self.cluster.workspace.folder("router")
        return Router(self.cluster.home, folder, self.router_config)

    def sides(self, router: Router) -> dict[str, Endpoint]:
        return {SHOAL: router, PLAIN: self.plain, **({CITUS: self.citus} if self.citus else {})}

    def load(self, dataset: Dataset) -> None:
        start = time.monotonic()
        with closing(self.start_router()) as router:
            clusters: dict[Endpoint, Placer] = {router: place_in_shoal}
            if self.citus:
                clusters[self.citus] = place_in_citus
            dataset.load(self.plain, clusters)
        for server in [self.plain, *self.cluster.shards]:
            server.sql("CHECKPOINT")
        if self.citus:
            self.citus.checkpoint()
        note(f"Loaded {', '.join(dataset.layout)} in {time.monotonic() - start:.0f} s")

    def run(self, workload: CrossWorkload) -> CrossResult:
        """On a new router, so that its peak memory is this workload's."""
        with closing(self.start_router()) as router:
            sides = self.sides(router)
            faults = self.check(workload, sides)
            right = {name: side for name, side in sides.items() if name not in faults}
            outcomes = {**faults, **self.measure(workload, right)}
            peak_mb = memory_kb(router.process.pid, "VmHWM") * 1024 / 1e6
            for side in sides.values():
                side.close_clients()
        return CrossResult(workload, outcomes, peak_mb)

    def check(self, workload: CrossWorkload, sides: dict[str, Endpoint]) -> dict[str, Outcome]:
        """What went wrong on each side that does not give the plain server's answer."""
        expected = answer_digest(self.plain, workload.check)
        faults: dict[str, Outcome] = {}
        for name, side in sides.items():
            try:
                if side is not self.plain and answer_digest(side, workload.check) != expected:
                    faults[name] = "WRONG"
            except NoAnswer as failure:
                note(f"{workload.name} on {name}: {str(failure).splitlines()[0]}")
                faults[name] = failure.outcome
        return faults

    def measure(self, workload: CrossWorkload, sides: dict[str, Endpoint]) -> dict[str, Outcome]:
        running = {name: workload.rounds(side, self.seconds) for name, side in sides.items()}
        figures: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(self.rounds):
            for name in list(figures):
                try:
                    figures[name].append(next(running[name]))
                except (psycopg.Error, RuntimeError) as failure:
                    note(f"{workload.name} on {name}: {failure}")
                    del figures[name]
        for name, values in figures.items():
            note(f"{workload.name} on {name}: {', '.join(f'{value:.1f}' for value in values)}")
        return {
            name: statistics.median(figures[name]) if name in figures else "failed"
            for name in sides
        }
