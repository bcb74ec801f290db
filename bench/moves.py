"""Grows four shards to five under writes, beside Citus moving one of its four shards."""

import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.citus import Citus
from bench.cross_contest import CITUS, SHOAL, note
from bench.report import Row, figure, ratio
from harness.cluster import Cluster
from harness.jobs import finish
from harness.pgbench import pgbench
from harness.postgres import PROGRAMS, Endpoint, Workspace
from harness.process import memory_kb, spawn, wait_for

NAMES = ["move-rate", "move-stall", "move-stream", "move-memory"]
ROWS = 10_000_000
WRITES_A_SECOND = 500
TABLE = "CREATE TABLE moved (id bigint PRIMARY KEY, branch int, balance int, note text)"
WRITE = "UPDATE moved SET balance = balance + 1 WHERE id = :id"
# For the new shard itself, so that every write is one that its mirror must carry.
DIRECT_WRITE = """
UPDATE moved SET balance = balance + 1
WHERE id = ANY (ARRAY(SELECT id FROM moved WHERE id >= :id ORDER BY id LIMIT {size}))"""
CLIENTS_BY_ROWS_A_WRITE = {1: 16, 100: 1}
CITUS_MOVE = """
SELECT citus_move_shard_placement(shardid, nodename, nodeport, name, port, 'force_logical')
FROM citus_shards,
LATERAL (SELECT node_name, node_port::int FROM citus_get_active_worker_nodes()
         WHERE (node_name, node_port) <> (nodename, nodeport) LIMIT 1) t (name, port)
WHERE shardid = %s
"""

Figures = dict[tuple[str, str], float]  # By workload and unit.
RATE = "move-rate", "MB/s"
STALL = "move-stall", "ms"
MEMORY = "move-memory", "MB"
TARGETS = {RATE: "≥ 1.5", STALL: "Under 50 ms", MEMORY: "The same at a tenth"}


def fill(endpoint: Endpoint, rows: int) -> None:
    with endpoint.connect() as db, db.cursor().copy("COPY moved FROM STDIN") as copy:
        for first in range(1, rows + 1, 50_000):
            ids = range(first, min(first + 50_000, rows + 1))
            copy.write("".join(f"{n}\t{n % 100}\t0\t{n:084}\n" for n in ids))
    endpoint.sql("VACUUM ANALYZE moved")


def seconds_to_catch_up(cluster: Cluster) -> float:
    """Until a write on the new shard shows on an old one."""
    old, new = cluster.home, cluster.shards[-1]
    mark = "INSERT INTO marks SELECT k, %s FROM unnest(%s::bigint[]) k"
    keys = [key for (key,) in new.sql("SELECT id FROM moved ORDER BY id LIMIT 100")]
    with old.connect() as reader, new.connect() as writer:
        start = time.monotonic()
        writer.execute(mark, [start, keys])
        arrived = "SELECT 1 FROM marks WHERE at = %s"
        wait_for(lambda: reader.execute(arrived, [start]).fetchall(), "the old side", 300)
        return time.monotonic() - start


@dataclass(frozen=True)
class MoveContest:
    workspace: Workspace
    settings: dict[str, object]
    citus: Citus | None
    seconds: int
    rounds: int

    def script(self, statement: str, rows: int) -> Path:
        path = self.workspace.folder("move") / "script.sql"
        path.write_text(f"\\set id random(1, {rows})\n{statement};\n")
        return path

    @contextmanager
    def writes(self, endpoint: Endpoint, rows: int) -> Iterator[list[float]]:
        """Writes during the block. The list then has each write's milliseconds."""
        script = self.script(WRITE, rows)
        log = script.parent / "log"
        options = f"-n -c4 -Mprepared -T3600 -R{WRITES_A_SECOND} -l"
        command = [PROGRAMS / "pgbench", *options.split(), f"--log-prefix={script.parent}/times"]
        process = spawn([*command, "-f", script], log, endpoint.env)
        times: list[float] = []
        try:
            time.sleep(1)
            start = time.time()
            yield times
            end = time.time()
            time.sleep(0.5)  # The last times are in a buffer, which the signal loses.
            if process.poll() is not None or "aborted" in log.read_text():
                raise RuntimeError(log.read_text())
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
        for line in next(script.parent.glob("times*")).read_text().splitlines()[:-1]:
            _, _, latency, _, seconds, micros, lag = map(int, line.split())
            ended, took = seconds + micros / 1e6, (latency - lag) / 1e6
            if ended >= start and ended - took <= end:
                times.append(took * 1000)

    def time_move(self, endpoint: Endpoint, rows: int, move: Callable[[], int]) -> Figures:
        """`move` gives the bytes of the table that it has moved, without its index."""
        with self.writes(endpoint, rows) as times:
            start = time.monotonic()
            moved = move()
            seconds = time.monotonic() - start
        return {RATE: moved / 1e6 / seconds, STALL: max(times)}

    def time_stream(self, cluster: Cluster, rows: int) -> Figures:
        figures: Figures = {}
        for size, clients in CLIENTS_BY_ROWS_A_WRITE.items():
            script = self.script(DIRECT_WRITE.format(size=size), rows)
            options = f"-n -c{clients} -Mprepared -T{self.seconds}"
            report = pgbench(cluster.shards[-1], *options.split(), "-f", script)
            writes = float(report.split("tps = ")[1].split()[0])
            figures["move-stream", f"rows/s, {size} a write"] = writes * size
            figures["move-stream", f"ms behind, {size} a write"] = (
                seconds_to_catch_up(cluster) * 1000
            )
        return figures

    def run_shoal(self, rows: int, with_stream: bool) -> Figures:
        with closing(Cluster(self.workspace, self.settings)) as cluster:
            router = cluster.router
            router.sql(f"{TABLE}; CREATE TABLE marks (id bigint, at float8)")
            router.sql("SELECT shoal.distribute('moved', 'id'), shoal.distribute('marks', 'id')")
            fill(router, rows)
            new = cluster.start_server()
            # As Citus's target has, it touches its buffers and makes its log's files beforehand.
            new.sql(TABLE)
            fill(new, rows // 4)
            new.sql("DROP TABLE moved")
            cluster.add_shard(new)
            for shard in cluster.shards:
                shard.sql("CHECKPOINT")

            def rebalance() -> int:
                finish(router, "rebalance()")
                return int(new.value("SELECT pg_table_size('moved')"))

            figures = self.time_move(router, rows, rebalance)
            figures[MEMORY] = memory_kb(router.process.pid, "VmHWM") * 1024 / 1e6
            return figures | (self.time_stream(cluster, rows) if with_stream else {})

    def run_citus(self, citus: Citus, rows: int) -> Figures:
        citus.sql(TABLE)
        citus.sql("SELECT create_distributed_table('moved', 'id')")
        fill(citus, rows)
        citus.checkpoint()
        [(shard, size)] = citus.sql(
            "SELECT shardid, result::bigint "
            "FROM run_command_on_shards('moved', 'SELECT pg_table_size(''%s'')') LIMIT 1"
        )

        def move_shard() -> int:
            citus.sql(CITUS_MOVE, [shard])
            return int(size)

        figures = self.time_move(citus, rows, move_shard)
        citus.sql("DROP TABLE moved")
        citus.sql("CALL citus_cleanup_orphaned_resources()")
        return figures

    def run(self, names: set[str]) -> list[Row]:
        rounds: dict[str, list[Figures]] = {SHOAL: [], CITUS: []}
        for _ in range(self.rounds):
            ours = self.run_shoal(ROWS, "move-stream" in names)
            if "move-memory" in names:
                small = self.run_shoal(ROWS // 10, with_stream=False)
                ours["move-memory", "MB, a tenth of the rows"] = small[MEMORY]
            rounds[SHOAL].append(ours)
            if self.citus and names & {"move-rate", "move-stall"}:
                rounds[CITUS].append(self.run_citus(self.citus, ROWS))
            note(str({side: figures[-1] for side, figures in rounds.items() if figures}))

        def median(side: str, key: tuple[str, str]) -> float | str:
            found = [figures[key] for figures in rounds[side] if key in figures]
            return statistics.median(found) if found else ""

        return [
            {
                "Workload": key[0],
                "Unit": key[1],
                **{side: figure(median(side, key)) for side in rounds},
                "Ratio": ratio(median(SHOAL, key), median(CITUS, key)),
                "Target": TARGETS.get(key, ""),
            }
            for name in NAMES
            for key in rounds[SHOAL][0]
            if key[0] == name and name in names
        ]
