"""The commands that are clients of a router."""

import json
import re

import pytest

from harness.jobs import await_job
from harness.process import SHOAL, free_port, run

pytestmark = pytest.mark.timeout(180)


def shoal(router, command, status=0):
    done = run([SHOAL, *command.split()], router.env, check=False)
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
        ("shard", 2, "subcommand is required"),
        ("shard add s9", 2, "SHARD_URL is required"),
        ("job wait first", 2, "JOB"),
        ("job wait 999", 1, "job 999 does not exist"),
        ("job revert 999", 1, "job 999 does not exist"),
        ("shard remove s1", 1, "drain_shard"),
        ("shard drain x');--", 1, "does not exist"),
        ("rebalance --max-rate fast", 1, "fast"),
        ("rebalance --keep=-1h", 1, "keep must be"),
        ("status --url port=PORT", 1, "Name a router"),
    ],
)
def test_a_mistake(cluster, command, status, expected):
    done = shoal(cluster.router, command.replace("PORT", str(free_port())), status)
    assert re.fullmatch(f"shoal: .*{expected}.*\n", done.stderr) and not done.stdout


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
