"""Behind a load balancer, a cancel request may come to any router."""

import random
import ssl
import struct

from harness import wire
from harness.observe import wait_for_event


def cancel(router, key, over_tls=False):
    """Returns once the router has closed the connection, or its TLS."""
    connection = wire.Socket(router).socket
    if over_tls:
        connection.sendall(wire.message("", struct.pack("!i", wire.SSL_CODE)))
        assert connection.recv(1) == b"S"
        connection = ssl.create_default_context(cafile=router.certificate).wrap_socket(
            connection, server_hostname="127.0.0.1"
        )
    with connection:
        connection.sendall(wire.message("", struct.pack("!i", wire.CANCEL_CODE) + key))
        assert connection.recv(1) == b""


def test_cancel_through_another_router(cluster, accounts, workspace):
    certificate, key = workspace.certificate()
    other = cluster.start_router(threads=3, tls_certificate=certificate, tls_key=key)
    other.certificate = certificate
    for owner, taker, over_tls in [
        (cluster.router, other, False),
        (cluster.router, other, True),
        (other, other, True),
        (other, cluster.router, False),
    ]:
        client = wire.Client(owner)
        client.send(wire.query(f"SELECT pg_sleep(100) FROM accounts WHERE id = {accounts[2]}"))
        wait_for_event(cluster.shards, "PgSleep")
        cancel(taker, client.key, over_tls)
        assert wire.error(client.read_until())["C"] == "57014"
        # One that finds the session idle is over before the next statement.
        cancel(taker, client.key, over_tls)
        client.ok("SELECT pg_sleep(0.05)")
    assert not cluster.home.sql("TABLE shoal.cancel_request")


def test_forged_keys_reach_neither_a_session_nor_a_shard(cluster):
    other = cluster.start_router()
    client = wire.Client(cluster.router)
    dice = random.Random(1)
    # Only one signature fits the first six bytes.
    forged = {client.key[:6] + dice.randbytes(2) for _ in range(200)} - {client.key}
    with cluster.home.connect(autocommit=False) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(1); LOCK shoal.cancel_request IN SHARE MODE")
        client.send(wire.query("SELECT pg_advisory_xact_lock(1)"))
        wait_for_event([cluster.home], "advisory")
        for key in forged:
            cancel(other, key)
            cancel(cluster.router, key)
        assert cluster.home.value("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1
    assert wire.kinds(client.read_until()) == "TDCZ"
