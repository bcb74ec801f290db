"""Runs a workload on each proxy in turn. Only the proxy being measured is running."""

import statistics
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bench.pgbouncer import PgBouncer
from bench.workloads import Proxy, Workload
from harness.cluster import Router
from harness.postgres import Server, Workspace

WARM_UP_SECONDS = 1


@dataclass(frozen=True)
class Result:
    shoal: float
    pgbouncer: float
    pool_size: int
    ratios: list[float]  # Of each round.


@dataclass(frozen=True)
class Contest:
    workspace: Workspace
    home: Server
    plain: Server
    router_config: str
    certificate: tuple[Path, Path]
    seconds: int
    rounds: int

    def run(self, workload: Workload) -> Result:
        pool_size = self.best_pool_size(workload)
        shoal, pgbouncer = [], []
        for _ in range(self.rounds):
            shoal.append(self.measure(workload, self.start_router(workload)))
            pgbouncer.append(self.measure(workload, self.start_pgbouncer(workload, pool_size)))
            print(f"{workload.name}: {shoal[-1]:.0f} and {pgbouncer[-1]:.0f}", file=sys.stderr)
        ratios = [ours / theirs for ours, theirs in zip(shoal, pgbouncer, strict=True)]
        return Result(statistics.median(shoal), statistics.median(pgbouncer), pool_size, ratios)

    def best_pool_size(self, workload: Workload) -> int:
        if len(workload.pool_sizes) == 1:
            return workload.pool_sizes[0]
        figures = {
            size: self.measure(workload, self.start_pgbouncer(workload, size))
            for size in workload.pool_sizes
        }
        best = min if workload.lower_is_better else max
        return best(figures, key=lambda size: figures[size])

    def measure(self, workload: Workload, proxy: Proxy) -> float:
        """Closes the proxy."""
        with closing(proxy):
            with proxy.connect() as probe:
                if probe.pgconn.ssl_in_use != workload.tls:
                    raise RuntimeError("leave TLS out of the router's config: workloads set it")
            if workload.warms_up:
                workload.measure(proxy, WARM_UP_SECONDS)
            return workload.measure(proxy, self.seconds)

    def start_router(self, workload: Workload) -> Router:
        certificate, key = self.certificate
        tls = f"tls_certificate = '{certificate}'\ntls_key = '{key}'\n" if workload.tls else ""
        return Router(self.home, self.workspace.folder("router"), tls + self.router_config)

    def start_pgbouncer(self, workload: Workload, pool_size: int) -> PgBouncer:
        certificate, key = self.certificate
        return PgBouncer(
            self.plain,
            self.workspace.folder("pgbouncer"),
            pool_mode=workload.pool_mode,
            default_pool_size=pool_size,
            client_tls_sslmode="allow" if workload.tls else "disable",
            client_tls_cert_file=certificate,
            client_tls_key_file=key,
        )
