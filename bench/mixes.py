"""What applications send: sysbench's mixes, an ORM's requests, lists, batches and pipelines."""

import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import partial

from bench.cross_workloads import CrossWorkload, milliseconds, pgbench_rates
from bench.workloads import CLIENTS, Proxy, Workload, drive, script
from harness.dataset import Dataset, copy_in
from harness.postgres import PROGRAMS, Endpoint
from harness.process import run

ORDERS_OF_A_TENANT = 100
DOCUMENTS = 500
UUID_PREFIX = "a0eebc99-9c0b-4ef8-bb6d-"
TWELVE_DIGITS = 10**11


def listed(pattern: str, count: int, separator: str = ", ") -> str:
    return separator.join(pattern.format(i=i) for i in range(count))


def statements(*parts: str | Iterable[str]) -> str:
    lines = [line for part in parts for line in ([part] if isinstance(part, str) else part)]
    return "\n".join(line if line.startswith("\\") else f"{line};" for line in lines)


def shop(rows: int) -> Dataset:
    by_tenant = dict.fromkeys(["shops", "orders", "visits"], "tenant")
    return Dataset(
        by_tenant | dict.fromkeys(["profiles", "documents", "devices"], "id"),
        f"""CREATE TABLE shops (tenant int PRIMARY KEY, name text, visits int);
        CREATE TABLE orders (tenant int, id int, total int, note text, PRIMARY KEY (tenant, id));
        CREATE TABLE visits (tenant int, page int, at timestamptz);
        CREATE TABLE profiles (id int PRIMARY KEY, {listed("field{i} text", 60)});
        CREATE TABLE documents (id int PRIMARY KEY, body text);
        CREATE TABLE devices (id uuid PRIMARY KEY, value int)""",
        f"""INSERT INTO shops SELECT n, md5(n::text), 0
          FROM generate_series(1, {rows // ORDERS_OF_A_TENANT}) n;
        INSERT INTO orders SELECT tenant, id, tenant * id % 997, md5(id::text)
          FROM shops, generate_series(1, {ORDERS_OF_A_TENANT}) id;
        INSERT INTO profiles SELECT n, {listed("left(md5(n::text), 20)", 60)}
          FROM generate_series(1, {rows // 20}) n;
        INSERT INTO documents SELECT n, string_agg(md5((n * part)::text), '')
          FROM generate_series(1, {DOCUMENTS}) n, generate_series(1, 3125) part GROUP BY n;
        INSERT INTO devices SELECT ('{UUID_PREFIX}' || {TWELVE_DIGITS} + n)::uuid, n
          FROM generate_series(1, {rows}) n""",
    )


def one_shard_mixes(rows: int) -> list[Workload]:
    def mix(name: str, mode: str, *parts: str | Iterable[str], tls: bool = False) -> Workload:
        picks = [
            f"\\set tenant random(1, {rows // ORDERS_OF_A_TENANT})",
            f"\\set order random(1, {ORDERS_OF_A_TENANT})",
        ]
        options = ["--connect"] if name.startswith("connect") else []

        def measure(proxy: Proxy, seconds: int) -> float:
            with tempfile.TemporaryDirectory() as folder:
                file = script(folder, name, statements(picks, *parts), rows)
                return drive(proxy, seconds, mode, CLIENTS, "-f", file, *options)

        return Workload(name, "scripts/s", ">= 1", measure, pool_sizes=(8, 32), tls=tls)

    order = "SELECT * FROM orders WHERE tenant = :tenant AND id = :order"
    page = (
        "SELECT o.id, o.total, s.name FROM orders o JOIN shops s USING (tenant)"
        " WHERE o.tenant = :tenant ORDER BY o.id DESC LIMIT 20"
    )
    owner = "SELECT * FROM shops WHERE tenant = :tenant LIMIT 21"
    writes = [
        "INSERT INTO visits VALUES (:tenant, :order, now()) RETURNING page",
        "UPDATE orders SET total = :n WHERE tenant = :tenant AND id = :order",
    ]
    some = listed("{i}1", 10)
    return [
        mix("read-block", "extended", "BEGIN", [order] * 5, "COMMIT"),
        mix("tenant-join", "extended", page),
        mix("tenant-sum", "extended", "SELECT sum(total) FROM orders WHERE tenant = :tenant"),
        mix(
            "tenant-list",
            "simple",
            f"SELECT * FROM orders WHERE tenant = :tenant AND id IN ({some})",
        ),
        mix("pipeline", "extended", "\\startpipeline", [order] * 10, "\\endpipeline"),
        mix(
            "wide-row",
            "extended",
            "\\set id (:n + 19) / 20",
            "SELECT * FROM profiles WHERE id = :id",
        ),
        mix(
            "large-value",
            "extended",
            f"\\set id random(1, {DOCUMENTS})",
            "SELECT body FROM documents WHERE id = :id",
        ),
        mix(
            "uuid-key",
            "simple",
            f"\\set id {TWELVE_DIGITS} + :n",
            f"SELECT value FROM devices WHERE id = '{UUID_PREFIX}:id'",
        ),
        mix("connect", "simple", order),
        mix("connect-tls", "simple", order, tls=True),
        mix("write-block", "extended", "BEGIN", writes, "COMMIT"),
        mix("orm-request", "simple", owner, page, "BEGIN", order, writes, "COMMIT"),
        mix("batch-insert", "simple", "INSERT INTO visits VALUES " + listed("(:tenant, {i})", 50)),
    ]


def sysbench(rows: int) -> Dataset:
    return Dataset(
        {"sbtest": "id", "loaded": "id"},
        "CREATE TABLE sbtest (id int PRIMARY KEY, k int, c char(120), pad char(60));"
        "CREATE TABLE loaded (id int, k int, c char(120), pad char(60))",
        f"INSERT INTO sbtest SELECT n, abs(hashint4(n) % {rows}) + 1, repeat(md5(n::text), 3),"
        f" md5(n::text) FROM generate_series(1, {rows}) n",
        "CREATE INDEX ON sbtest (k)",
    )


def rows_loaded(form: str, endpoint: Endpoint, _seconds: int) -> Iterator[float]:
    with (
        endpoint.connect() as connection,
        connection.cursor().copy(f"COPY sbtest TO STDOUT (FORMAT {form})") as copy,
    ):
        data = b"".join(copy)
    rows = endpoint.value("SELECT count(*) FROM sbtest")
    while True:
        start = time.perf_counter()
        copy_in(endpoint, "loaded", data, form)
        duration = time.perf_counter() - start
        endpoint.sql("TRUNCATE loaded")
        yield rows / duration


def rows_unloaded(endpoint: Endpoint, _seconds: int) -> Iterator[float]:
    rows = endpoint.value("SELECT count(*) FROM sbtest")
    while True:
        start = time.perf_counter()
        run([PROGRAMS / "psql", "-Xo/dev/null", "-cCOPY sbtest TO STDOUT"], endpoint.env)
        yield rows / (time.perf_counter() - start)


def cross_shard_mixes(rows: int) -> list[CrossWorkload]:
    data = sysbench(rows)
    totals = "SELECT count(*), sum(id) FROM sbtest"
    keys = listed(f"\\set key{{i}} random(1, {rows})", 20, "\n")

    def scripts(mode: str, text: str, endpoint: Endpoint, seconds: int) -> Iterator[float]:
        with tempfile.TemporaryDirectory() as folder:
            file = script(folder, "mix", text, rows)
            yield from pgbench_rates(endpoint, seconds, "-M", mode, "--max-tries=3", "-f", file)

    def mix(name: str, mode: str, *parts: str | Iterable[str]) -> CrossWorkload:
        text = statements(keys, "\\set last :n + 99", *parts)
        # Only a lone query has an answer to check before the tables are written.
        is_query = len(parts) == 1 and str(parts[0]).startswith("SELECT")
        check = str(parts[0]) if is_query else totals
        for i in reversed(range(20)):
            check = check.replace(f":key{i}", str(rows // (i + 2)))
        check = check.replace(":n", "1").replace(":last", "100")
        check = f"SELECT * FROM ({check}) AS answer ORDER BY answer"
        rounds = partial(scripts, mode, text)
        return CrossWorkload(name, "scripts/s", ">= 2 x Citus", data, check, rounds)

    points = [f"SELECT c FROM sbtest WHERE id = :key{i}" for i in range(10)]
    span = "FROM sbtest WHERE id BETWEEN :n AND :last"
    ranges = [
        f"SELECT c {span}",
        f"SELECT sum(k) {span}",
        f"SELECT c {span} ORDER BY c",
        f"SELECT DISTINCT c {span} ORDER BY c",
    ]
    writes = [
        "UPDATE sbtest SET k = k + 1 WHERE id = :key10",
        "UPDATE sbtest SET c = 'changed' WHERE id = :key11",
        "DELETE FROM sbtest WHERE id = :key12",
        "INSERT INTO sbtest VALUES (:key12, :n, 'new', 'new') ON CONFLICT DO NOTHING",
    ]
    chain = "SELECT b.c FROM sbtest a JOIN sbtest b ON b.id = a.k WHERE a.id = :n"
    alteration = "ALTER TABLE loaded ALTER k SET DEFAULT 1"
    return [
        mix("in-list", "extended", f"SELECT c FROM sbtest WHERE id IN ({listed(':key{i}', 20)})"),
        mix("pipeline-across", "extended", "\\startpipeline", points, "\\endpipeline"),
        mix("tier-2", "extended", "SELECT id, c FROM sbtest WHERE k = :n"),
        mix("tier-3", "extended", ranges[1]),
        mix("tier-4", "extended", chain),
        mix("sysbench-read-only", "prepared", "BEGIN", points, ranges, "COMMIT"),
        *(
            CrossWorkload(f"copy-{form}", "rows/s", "", data, totals, partial(rows_loaded, form))
            for form in ("text", "csv", "binary")
        ),
        CrossWorkload("copy-out", "rows/s", "", data, totals, rows_unloaded),
        CrossWorkload("ddl", "ms", "<= Citus / 2", data, totals, partial(milliseconds, alteration)),
        mix("batch-across", "simple", "INSERT INTO loaded VALUES " + listed("(:key{i}, {i})", 20)),
        mix("sysbench-write-only", "prepared", "BEGIN", writes, "COMMIT"),
        mix("sysbench-read-write", "prepared", "BEGIN", points, ranges, writes, "COMMIT"),
    ]
