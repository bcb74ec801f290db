"""Following a job from outside."""

from typing import Any

import psycopg

from harness.cluster import Cluster
from harness.postgres import Endpoint
from harness.process import wait_for


def start(db: psycopg.Connection[Any], call: str) -> Any:
    """The id of the job that a function of schema shoal starts, or None."""
    return db.execute(f"SELECT shoal.{call}").fetchall()[0][0]


def finish(router: Endpoint, call: str) -> int:
    """Starts a job, waits for it, and gives its id."""
    job: int = router.value(f"SELECT shoal.{call}")
    assert job is not None
    router.sql("SELECT shoal.wait(%s)", [job])
    return job


def await_job(server: Endpoint, job: int, condition: str) -> None:
    """`condition` is SQL over the columns of shoal.jobs."""
    sql = f"SELECT {condition} FROM shoal.jobs WHERE id = {job}"
    wait_for(lambda: bool(server.value(sql)), f"job {job} to have {condition}", 60)


def gated_job(cluster: Cluster, source: psycopg.Connection[Any], call: str) -> int:
    """Starts a move that stands at its switch until a transaction on its `source` ends."""
    source.execute("BEGIN; LOCK shoal.gate IN ACCESS SHARE MODE")
    job: int = cluster.router.value(f"SELECT shoal.{call}")
    await_job(cluster.home, job, "phase = 'switching' AND NOT EXISTS (TABLE shoal.lagging_router)")
    return job


def clean_up(cluster: Cluster, router: Endpoint | None = None) -> None:
    """Ends every job's keeping, and checks that nothing of them is left on the shards."""
    router = router or cluster.router
    for (job,) in router.sql("SELECT shoal.cleanup(id) FROM shoal.jobs"):
        router.sql("SELECT shoal.wait(%s)", [job])
    leftovers = """SELECT slot_name::text FROM pg_replication_slots
                   UNION ALL SELECT pubname FROM pg_publication
                   UNION ALL SELECT keyspace FROM shoal.spare"""
    assert [shard.sql(leftovers) for shard in cluster.shards] == [[]] * len(cluster.shards)
