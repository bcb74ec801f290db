"""TLS between client and router, and between router and shard."""

import psycopg
import pytest


def test_clients(workspace, cluster, accounts):
    certificate, key = workspace.certificate()
    router = cluster.start_router(tls_certificate=certificate, tls_key=key)
    secure = router.connect(
        sslmode="verify-full", sslrootcert=certificate, channel_binding="require"
    )
    note = "n" * 1_000_000
    secure.execute("UPDATE accounts SET note = %s WHERE id <= 8", [note])
    assert secure.execute("SELECT note FROM accounts WHERE id <= 8").fetchall() == [(note,)] * 8
    assert router.connect(sslmode="disable").execute("SELECT 1").fetchone() == (1,)


def test_required(workspace, cluster):
    certificate, key = workspace.certificate()
    router = cluster.start_router(tls_certificate=certificate, tls_key=key, tls_required=True)
    with pytest.raises(psycopg.OperationalError, match="TLS|SSL"):
        router.connect(sslmode="disable")
    assert router.connect(sslmode="require").pgconn.ssl_in_use


def test_shards(workspace, new_cluster):
    certificate, key = workspace.certificate()
    stranger, _ = workspace.certificate()
    cluster = new_cluster(1, ssl="on", ssl_cert_file=certificate, ssl_key_file=key)
    second = cluster.start_server()
    with pytest.raises(psycopg.Error, match="certificate"):
        cluster.add_shard(second, f"?sslmode=verify-full&sslrootcert={stranger}")
    cluster.add_shard(second, f"?sslmode=verify-full&sslrootcert={certificate}")

    cluster.router.sql("CREATE ROLE clerk SUPERUSER LOGIN PASSWORD 'clerk'; CREATE TABLE t (k int)")
    cluster.router.sql("SELECT shoal.distribute('t', 'k')")
    clerk = cluster.router.connect(user="clerk", password="clerk")
    assert clerk.execute("SELECT count(*) FROM t").fetchone() == (0,)
    encrypted = (
        "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'clerk'"
    )
    for shard in cluster.shards:
        assert set(shard.sql(encrypted)) == {(True,)}
