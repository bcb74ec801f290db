"""The commands that are clients of a router."""

import json
import re
import shlex

import pytest

from harness.jobs import await_job
from harness.process import REPOSITORY, SHOAL, free_port, run

pytestmark = pytest.mark.timeout(180)


def shoal(router, command, status=0):
    done = run([SHOAL, *shlex.split(command)], router.env, check=False)
    assert done.returncode == status, done
    return done


def answer(router, command):
    return json.loads(shoal(router, command + " --json").stdout)


def test_status(cluster, accounts):
    status = answer(cluster.router, "status")
    assert [(shard["name"], shard["is_up"]) for shard in status["shards"]] == [
        (shard.name, True) for shard in cluster.shards
    ]
    assert status["tables"] == [{"distribution": "sharded", "keyspace": "integer", "tables": 1}]

    url = f"{cluster.router.url}?password={cluster.router.password}"
    header, *rows = run([SHOAL, "shard", "list", "--url", url]).stdout.splitlines()
    assert [row[header.index("name") :].split()[0] for row in rows] == ["s0", "s1", "s2", "s3"]
    assert [row[header.index("is_home") :].split()[0] for row in rows] == ["yes", "no", "no", "no"]


@pytest.mark.parametrize(
    ("command", "status", "expected"),
    [
        ("shard", 2, "command is required. See `shoal shard --help`"),
        ("shard add s9", 2, "SHARD_URL is required"),
        ("job wait first", 2, "JOB"),
        ("job wait 999", 1, "job 999 does not exist"),
        ("job revert 999", 1, "job 999 does not exist"),
        ("shard remove s1", 1, "drain_shard"),
        ('shard drain "x\');--"', 1, "does not exist"),
        ("rebalance --max-rate fast", 1, "fast"),
        ("rebalance --keep=-1h", 1, "keep must be"),
        ("status --url port=PORT", 1, "Name a router"),
    ],
)
def test_a_mistake(cluster, command, status, expected):
    done = shoal(cluster.router, command.replace("PORT", str(free_port())), status)
    assert re.fullmatch(f"shoal: .*{expected}.*\n", done.stderr) and not done.stdout


def commands(words=()):
    """Every command, as the help lists them."""
    text = run([SHOAL, *words, "--help"]).stdout
    listed = re.findall(r"^  ([a-z][a-z-]+)\s", text, re.MULTILINE)
    return [found for word in listed for found in commands((*words, word))] or [" ".join(words)]


def test_each_command_is_in_the_manual_and_each_function_has_one():
    manual = (REPOSITORY / "docs/commands.md").read_text()
    assert [name for name in commands() if not re.search(f"`(shoal )?{name}[` ]", manual)] == []

    def found(pattern, files):
        return set(re.findall(pattern, "".join(f.read_text() for f in REPOSITORY.glob(files))))

    functions = found(r"(?:begin_administration|require_administrator)\('(\w+)'", "src/**/*.sql")
    assert len(functions) > 25 and functions <= found(r'(?:"|shoal\.)(\w+)', "src/cli/*.cpp")


def test_commands_for_data(new_cluster):
    cluster = new_cluster(2)
    router = cluster.router
    router.sql("""
        CREATE TABLE tenants (id int PRIMARY KEY);
        CREATE TABLE "Line Items" (id int PRIMARY KEY, tenant int, item text);
        CREATE TABLE days (day int);
        CREATE TABLE colours (name text PRIMARY KEY);
        CREATE FUNCTION one(tenant int) RETURNS int RETURN 1""")
    items = shlex.quote('"Line Items"')
    steps = shlex.quote(json.dumps([{"name": "add", "do": "INSERT INTO colours VALUES (:name)"}]))

    def column(command, name):
        return [row[name] for row in answer(router, command)]

    def run_all(*lines):
        for line in lines:
            shoal(router, line)

    run_all(
        "keyspace create time int --strategy range",
        "keyspace create listed int --strategy directory",
        "keyspace assign listed 5 s1",
        "table distribute tenants id",
        f"table distribute {items} tenant --max-rate 1GB",
        "table distribute days day --keyspace time",
        "table replicate colours",
        "keyspace split time -10 s1 --keep 0",
        "keyspace auto-split time 1GB",
        "keyspace auto-split time off",
        "shard alter s1 --weight 2",
        "key move tenants 7 s1 --keep 0",
        f"index create {items} item",
        "function route one(int) tenant",
        f"saga define paint {steps}",
        """saga start paint '{"name": "red"}' --request-id first""",
    )
    assert sorted(column("table list", "distribution")) == ["reference"] + ["sharded"] * 3
    assert set(column("keyspace list", "strategy")) == {"hash", "directory", "range"}
    assert column("keyspace placements time", "shard") == ["s0", "s1"]
    assert column("keyspace assignments listed", "shard") == column("key pins", "shard") == ["s1"]
    assert shoal(router, "key locate tenants 7").stdout == "s1\n"
    assert column("shard list", "weight") == [1, 2]
    assert column("saga list", "phase") == ["done"] and router.sql("TABLE colours") == [("red",)]
    assert len(answer(router, "function list")) == len(answer(router, "saga definitions")) == 1
    assert "item" in shoal(router, "index list").stdout

    router.sql("CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM days")
    router.sql("CREATE UNIQUE INDEX ON total (n)")
    run_all(
        "keyspace merge time -10 --keep 0",
        "key unpin tenants 7",
        f"index drop {items} item",
        "function route one(int) off",
        "saga define paint off",
        "view refresh-every total '1 hour'",
        "table undistribute colours --keep 0",
        f"copy create by_id {items} id",
        "copy verify by_id",
    )
    assert column("keyspace placements time", "shard") == ["s0"]
    assert len(answer(router, "view list")) == len(answer(router, "copy list")) == 1
    assert shoal(router, "view refresh-every total off").stdout == "Done.\n"
    for listing in ["key pins", "key salts", "function list", "saga definitions", "view list"]:
        assert answer(router, listing) == [], listing
    run_all("key hot", "statements", "rebalance --dry-run --by size")
    for call, refusal in [
        ("key salt days 1 2", "salt"),
        ("table scope-foreign-key days none tenant", "none"),
        ("saga skip-undo 99 add", "99"),
    ]:
        assert refusal in shoal(router, call, status=1).stderr


def test_too_low_a_wal_level(new_cluster):
    router = new_cluster(2, wal_level="replica").router
    router.sql("CREATE TABLE t AS SELECT generate_series(1, 9) AS k")
    assert re.fullmatch(
        r"shoal: .*wal_level is replica.* Set wal_level = logical, and restart the server\.\n",
        shoal(router, "table distribute t k", status=1).stderr.splitlines(True)[-1],
    )


def test_growing_and_shrinking(new_cluster):
    cluster = new_cluster(1)
    router = cluster.router
    router.sql("CREATE TABLE t (k int PRIMARY KEY); SELECT shoal.distribute('t', 'k')")
    router.sql("INSERT INTO t SELECT generate_series(1, 20000)")
    server = cluster.start_server()

    def owns_keys():
        return router.value(
            "SELECT bool_or(shard = 's1') FROM shoal.placements WHERE keyspace = 'integer'"
        )

    assert answer(router, f"shard add s1 {server.url} --region eu")[1]["region"] == "eu"
    assert re.search(r"integer +s0 +s1 .* kB", shoal(router, "rebalance --dry-run").stdout)
    assert answer(router, "job list") == []

    slow = answer(router, "rebalance --max-rate 1kB --no-wait")["id"]
    await_job(router, slow, "time_left > '0' AND copied_bytes < total_bytes")
    router.sql("INSERT INTO t SELECT -generate_series(1, 2000); DELETE FROM t WHERE k < 0")
    await_job(router, slow, "lag_bytes > 100000")
    assert answer(router, f"job pause {slow}")["is_paused"]
    assert not answer(router, f"job resume {slow}")["is_paused"]
    shoal(router, f"job revert {slow}")
    assert f"job {slow}" in shoal(router, f"job wait {slow}", status=1).stderr
    assert not owns_keys()

    done = shoal(router, "rebalance --json")
    job = json.loads(done.stdout)
    assert re.search(rf"job {job['id']} keeping +\[#+\] 100%", done.stderr) and owns_keys()
    await_job(router, job["id"], "lag_bytes = 0")
    assert shoal(router, "rebalance").stdout == "There is nothing to move.\n"
    shoal(router, f"job cleanup {job['id']}")
    assert sum(shard.value("SELECT count(*) FROM t") for shard in cluster.shards) == 20000

    shoal(router, "shard drain s1 --keep 1day")
    server.crash()
    assert re.search(r"s1 .* no\n", shoal(router, "status", status=3).stdout)
    assert [shard["name"] for shard in answer(router, "shard remove s1")] == ["s0"]
    assert router.value("SELECT count(*) FROM t") == 20000
