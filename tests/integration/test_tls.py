"""TLS between client and router, and between router and shard."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.process import wait_for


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


def test_clients_connections_obey_the_url(workspace, new_cluster, tmp_path):
    certificate, key = workspace.certificate()
    root = tmp_path / "root.pem"
    root.write_text(certificate.read_text())
    cluster = new_cluster(1, ssl="on", ssl_cert_file=certificate, ssl_key_file=key)
    second = cluster.start_server()
    cluster.add_shard(
        second,
        f"?sslmode=verify-full&sslrootcert={root}&channel_binding=require"
        "&ssl_max_protocol_version=TLSv1.2",
    )
    cluster.router.sql("""CREATE ROLE early SUPERUSER LOGIN PASSWORD 'x';
                          CREATE ROLE late SUPERUSER LOGIN PASSWORD 'x'; CREATE TABLE t (k int)""")
    cluster.router.sql("SELECT shoal.distribute('t', 'k')")
    far = cluster.keys("t")[1]
    early = cluster.router.connect(user="early", password="x")
    early.execute("INSERT INTO t VALUES (%s)", [far])
    version = (
        "SELECT version FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'early'"
    )
    assert set(second.sql(version)) == {("TLSv1.2",)}

    with ThreadPoolExecutor() as pool:
        sleep = pool.submit(early.execute, f"SELECT pg_sleep(60) FROM t WHERE k = {far}")
        wait_for(
            lambda: second.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"),
            "the statement to start",
        )
        early.cancel()
        assert isinstance(sleep.exception(), psycopg.errors.QueryCanceled)

    root.write_text(workspace.certificate()[0].read_text())
    with pytest.raises(psycopg.Error, match="certificate"):
        cluster.router.connect(user="late", password="x").execute("TABLE t")
