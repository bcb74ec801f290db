"""Looks at servers directly, behind the router's back."""

from harness.process import wait_for


def wait_for_event(servers, event, count=1):
    """Waits until `count` backends wait on `event`, a wait_event or its type."""
    sql = "SELECT count(*) FROM pg_stat_activity WHERE %s IN (wait_event, wait_event_type)"
    wait_for(lambda: sum(server.value(sql, [event]) for server in servers) >= count, event)


def client_backends(server, role):
    return server.value("SELECT count(*) FROM pg_stat_activity WHERE usename = %s", [role])


def stored_rows(cluster, sql):
    """The sorted rows of `sql` on each shard."""
    return [sorted(shard.sql(sql), key=repr) for shard in cluster.shards]


def assert_placed(cluster, table, key):
    """Each stored row is on the shard that owns its key."""
    for shard in cluster.shards:
        keys = [value for (value,) in shard.sql(f"SELECT DISTINCT {key}::text FROM {table}")]
        owners = cluster.router.sql(
            "SELECT DISTINCT shoal.shard_for(%s, k) FROM unnest(%s::text[]) k WHERE k IS NOT NULL",
            [table, keys],
        )
        assert set(owners) <= {(shard.name,)}
