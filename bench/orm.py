"""What an ORM's statements cost through Shoal, beside ones that were written for sharding."""

import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.contest import WARM_UP_SECONDS
from bench.workloads import CLIENTS, drive
from harness.cluster import Router

TENANTS = 1_000
USERS = 100_000
REPEATED_USERS = 10_000

TABLES = {
    "users": "id bigserial PRIMARY KEY, tenant int, email text UNIQUE, value int",
    "generated_ids": "id bigserial PRIMARY KEY, tenant int, value int",
    "explicit_ids": "id bigint, tenant int, value int, PRIMARY KEY (tenant, id)",
}

# Every script computes them all, so that pgbench has the same work on both sides.
VARIABLES = f"""
\\set known random(1, {REPEATED_USERS})
\\set tenant :known % {TENANTS}
\\set counter :counter + 1
\\set new :counter * {CLIENTS} + :client_id
"""

KEYED_READ = "SELECT value FROM users WHERE tenant = :tenant AND id = :known"
READ_BY_ID = "SELECT value FROM users WHERE id = :known"
READ_BY_EMAIL = "SELECT value FROM users WHERE email = {quote}:known{quote}"
EXPLICIT_INSERT = (
    "INSERT INTO explicit_ids (tenant, id, value) VALUES (:tenant, :new, 0) RETURNING id"
)
GENERATED_INSERT = "INSERT INTO generated_ids (tenant, value) VALUES (:tenant, 0) RETURNING id"
SIGN_UP = (
    "INSERT INTO users (tenant, email, value) VALUES (:tenant, {quote}:new{quote}, 0) RETURNING id"
)


@dataclass(frozen=True)
class OrmWorkload:
    name: str
    unit: str
    target: str
    mode: str
    sql: str
    baseline: str


@dataclass(frozen=True)
class OrmResult:
    rate: float
    baseline: float
    ratios: list[float]  # Of each round.


def all_orm_workloads() -> list[OrmWorkload]:
    # Writes come last, since the vacuuming that follows them would disturb the reads.
    pairs = [
        ("by-id", "reads/s", ">= 0.8", READ_BY_ID, KEYED_READ),
        ("by-email", "reads/s", "", READ_BY_EMAIL, KEYED_READ),
        ("generated-id", "inserts/s", ">= 0.8", GENERATED_INSERT, EXPLICIT_INSERT),
        ("sign-up", "inserts/s", "", SIGN_UP, EXPLICIT_INSERT),
    ]
    # pgbench pastes a variable into the text in simple mode, and binds it in the others.
    quotes = {"simple": "'", "extended": "", "prepared": ""}
    return [
        OrmWorkload(f"{name}-{mode}", unit, target, mode, sql.format(quote=quote), baseline)
        for name, unit, target, sql, baseline in pairs
        for mode, quote in quotes.items()
    ]


@dataclass(frozen=True)
class OrmContest:
    router: Router
    seconds: int
    rounds: int

    def load(self) -> None:
        for table, columns in TABLES.items():
            self.router.sql(
                f"CREATE TABLE {table} ({columns}); SELECT shoal.distribute('{table}', 'tenant')"
            )
        self.router.sql(
            "INSERT INTO users (tenant, email, value)"
            f" SELECT n % {TENANTS}, n, n FROM generate_series(1, {USERS}) n"
        )
        if self.router.value("SELECT count(*) FROM users WHERE id = value") != USERS:
            raise RuntimeError("the users' ids are not in order, so the reads would find nothing")
        self.router.sql("VACUUM ANALYZE")

    def drop(self) -> None:
        self.router.sql(f"DROP TABLE {', '.join(TABLES)}")

    def run(self, workload: OrmWorkload) -> OrmResult:
        for sql in workload.sql, workload.baseline:
            self.measure(sql, workload.mode, WARM_UP_SECONDS)
        rates, baselines = [], []
        for _ in range(self.rounds):
            rates.append(self.measure(workload.sql, workload.mode, self.seconds))
            baselines.append(self.measure(workload.baseline, workload.mode, self.seconds))
            print(f"{workload.name}: {rates[-1]:.0f} and {baselines[-1]:.0f}", file=sys.stderr)
        ratios = [rate / baseline for rate, baseline in zip(rates, baselines, strict=True)]
        return OrmResult(statistics.median(rates), statistics.median(baselines), ratios)

    def measure(self, sql: str, mode: str, seconds: int) -> float:
        # No client counts as fast as this clock, so each run starts past the last one's values.
        counter = f"--define=counter={time.time_ns() // 1000}"
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "script")
            script.write_text(f"{VARIABLES}{sql};\n")
            return drive(self.router, seconds, mode, CLIENTS, counter, "-f", script)
