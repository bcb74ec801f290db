"""Stops a job at a known point, and compares what it has moved."""

import contextlib

from harness.observe import wait_for_event

TABLES = """
SELECT oid::regclass::text FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
"""


@contextlib.contextmanager
def copied_but_not_following(cluster, call, source, target):
    """Starts a job. The block runs when its copy is made, and before any change is applied."""
    job = cluster.home.value("SELECT coalesce(max(id), 0) + 1 FROM shoal.job")
    with target.connect() as holder, holder.transaction(force_rollback=True):
        holder.execute(
            "INSERT INTO shoal.mirror_position VALUES (%s, %s, '0/0', 0)",
            [job, cluster.shards.index(source)],
        )
        assert cluster.router.value(f"SELECT {call}") == job
        wait_for_event([target], "transactionid")
        yield job


def contents(endpoint, tables_of):
    """Each table's rows, as sorted texts."""
    with endpoint.connect() as connection:
        connection.execute("SET DateStyle = ISO; SET extra_float_digits = 1")
        return {
            table: sorted(connection.execute(f"SELECT t::text FROM {table} t").fetchall())
            for (table,) in tables_of.sql(TABLES)
        }
