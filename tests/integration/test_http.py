"""The HTTP port's limits, health checks and metrics, and JSON logs."""

import contextlib
import json
import os
import re
import signal
import socket
import ssl

import psycopg
import pytest

from harness.postgres import ADMIN, PASSWORD
from harness.process import REPOSITORY, SHOAL, run, spawn, wait_for, wait_for_start
from harness.web import ANY_PORT, Web


def raw(web, request):
    """The statuses of the answers to these bytes."""
    with socket.create_connection(web.address, timeout=60) as peer:
        peer.sendall(request)
        peer.shutdown(socket.SHUT_WR)
        answers = peer.makefile("rb").read()
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+) ", answers)]


def test_requests_have_limits_and_a_known_host(cluster):
    assert "dashboard" not in cluster.router.log.read_text()
    web = Web(cluster.start_router(http=ANY_PORT, http_hosts="a.example Router.Example"))
    health = b"GET /healthz?x HTTP/1.1\r\nHost: localhost\r\n\r\n"
    post = b"POST /api/login HTTP/1.1\r\nHost: localhost\r\n"
    chunked = post + b"Transfer-Encoding: chunked\r\n\r\n"
    for request, statuses in [
        (health * 3, [200] * 3),
        (b"GET /readyz HTTP/1.0\r\n\r\n" + health, [200]),
        (b"GET /../CMakeLists.txt HTTP/1.1\r\nHost: localhost\r\n\r\n", [404]),
        (b"\x16\x03\x01 hello\r\n\r\n", [400]),
        (b"GET /" + b"x" * 20_000, [431]),
        (post + b"A: b\r\n" * 5000, [431]),
        (post + b"Content-Length: 1000000000\r\n\r\n" + b"x" * 300_000, [413]),
        (chunked + b"4000\r\n%s\r\n" % (b"x" * 0x4000) * 5, [413]),
        (chunked + b"1;" + b"x" * 300_000, [413]),
    ]:
        assert raw(web, request) == statuses, request[:80]

    for host, status in [("other.example", 421), ("router.example:1", 200), ("[::1]:1", 200)]:
        assert [web.ask(path, Host=host).status for path in ["/", "/metrics"]] == [status] * 2
    assert web.ask("/healthz", Host="other.example").status == 200
    assert "default-src 'none'" in web.ask("/").headers["Content-Security-Policy"]

    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(web.address)) for _ in range(300)]
        assert web.ask("/healthz").text == "ok\n"
        assert silent[0].recv(1) == b""


def test_passwords_do_not_cross_a_network_in_the_clear(cluster, workspace):
    refused = run([SHOAL, "serve", cluster.home.url, "--http", "0.0.0.0:0"], check=False)
    assert refused.returncode == 1
    assert "on 0.0.0.0 without TLS" in refused.stderr and "tls_required = false" in refused.stderr

    certificate, key = workspace.certificate()
    router = cluster.start_router(
        http=ANY_PORT, tls_certificate=certificate, tls_key=key, tls_required=True
    )
    web = Web(router, ssl.create_default_context(cafile=certificate))
    assert web.url.startswith("https://")
    assert web.log_in(ADMIN, PASSWORD).headers["Set-Cookie"].endswith("; Secure")
    assert len(web.ask("/api/overview").json["shards"]["rows"]) == 4
    with pytest.raises(ConnectionError):
        Web(router).ask("/healthz")


def test_metrics_count_what_clients_do(cluster, accounts):
    router = cluster.start_router(http=ANY_PORT, threads=2)
    web = Web(router)
    db, other = router.connect(), router.connect()
    wait_for(lambda: web.metrics()("shoal_catalog_up"), "the catalog's metrics")
    before = web.metrics()
    for client in [db, other] * 5:
        client.execute(f"SELECT * FROM accounts WHERE id = {accounts[2]}")
    db.execute("SELECT id FROM accounts ORDER BY id LIMIT 3")
    db.execute("SELECT note, avg(balance) FROM accounts GROUP BY note")
    db.execute("SELECT a.id, b.id FROM accounts a JOIN accounts b ON a.balance = b.id")
    db.execute(f"UPDATE accounts SET note = 'a secret' WHERE id = {accounts[1]}")
    for keys in [accounts[:1], accounts[:2]]:
        with db.transaction():
            for key in keys:
                db.execute(f"UPDATE accounts SET balance = 0 WHERE id = {key}")
    db.execute(f"SELECT pg_sleep(0.11) FROM accounts WHERE id = {accounts[3]}")
    for mistake in ["SELECT 1 / 0", "DO $$BEGIN RAISE SQLSTATE 'QQ123'; END$$"]:
        with pytest.raises(psycopg.Error):
            db.execute(mistake)
    other.execute(f"BEGIN; SELECT * FROM accounts WHERE id = {accounts[1]}")
    after = web.metrics()

    def rise(name, **labels):
        return after(f"shoal_{name}", **labels) - before(f"shoal_{name}", **labels)

    assert [rise("statement_duration_seconds_count", tier=t) for t in "234"] == [1, 1, 1]
    assert rise("statement_duration_seconds_count", tier="1") >= 17
    assert rise("shard_round_trip_seconds_count", shard="s2") >= 10
    for name, labels in [
        ("statement_duration", {"tier": "1"}),
        ("shard_round_trip", {"shard": "s3"}),
    ]:
        quick, every = (rise(f"{name}_seconds_bucket", le=le, **labels) for le in ["0.1", "+Inf"])
        assert quick < every and rise(f"{name}_seconds_sum", **labels) >= 0.11
    assert [rise("commits_total", protocol=p) for p in ["one_phase", "two_phase"]] == [2, 1]
    assert [rise("errors_total", **{"class": c}) for c in ["22", "other", "42"]] == [1, 1, 0]
    assert (after("shoal_clients"), after("shoal_shard_up"), after("shoal_routers")) == (2, 4, 2)
    assert after("shoal_pool_running_transactions") == 1
    assert after("shoal_pool_busy_connections", shard="s1") == 1
    assert after("shoal_pool_connections") >= 4
    assert not re.search("secret|accounts|QQ", after.text)
    assert all(family.documentation and family.type != "unknown" for family in after.families)

    names = set(re.findall(r"^# TYPE (\w+)", after.text, re.MULTILINE))
    assert (
        set(re.findall(r"`(shoal_\w+)", (REPOSITORY / "docs/monitoring.md").read_text())) == names
    )
    alerts = (REPOSITORY / "examples/alerts.yml").read_text()
    assert {name.removesuffix("_bucket") for name in re.findall(r"shoal_\w+", alerts)} <= names

    # The open transaction keeps the router draining.
    assert web.ask("/readyz").status == 200
    router.process.send_signal(signal.SIGTERM)
    wait_for(lambda: web.ask("/readyz").text == "draining\n", "the router to drain")
    assert (web.ask("/readyz").status, web.ask("/healthz").status) == (503, 200)
    other.close()
    router.process.wait(60)


def test_each_line_of_a_json_log_is_json(cluster, tmp_path):
    folder = tmp_path / os.fsdecode(b'a"b\\c\n\x01\xff')
    folder.mkdir()
    config, log = folder / "shoal.toml", tmp_path / "log"
    config.write_text('log_format = "json"')
    command = [SHOAL, "serve", cluster.home.url, "--listen", ANY_PORT, "--config", config]
    process = spawn(command, log, {"PGPASSWORD": PASSWORD})
    try:
        wait_for_start(process, log, lambda: "listening on" in log.read_text())
        config.write_text('log_format = "xml"')
        process.send_signal(signal.SIGHUP)
        wait_for(lambda: "could not reload" in log.read_text(), "the reload to fail")
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(60)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert all(list(line) == ["time", "level", "message"] for line in lines)
    [failure] = [line for line in lines if "could not reload" in line["message"]]
    assert failure["level"] == "warning" and 'a"b\\c\n\x01\ufffd' in failure["message"]
