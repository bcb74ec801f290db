"""Who may log in, from where, and from when on."""

import base64
import signal
import socket
import struct

import psycopg
import pytest

from harness import wire
from harness.process import SHOAL, run, wait_for


def attempt(endpoint, password="old", **parameters):
    """The SQLSTATE and message with which a login fails, or None."""
    client = wire.Socket(endpoint)
    error = wire.error(client.log_in(password, **{"user": "clerk", **parameters}))
    client.close()
    return (error["C"], error["M"]) if error else None


CHANGES = [
    ("ALTER ROLE clerk NOLOGIN", "ALTER ROLE clerk LOGIN"),
    ("ALTER ROLE clerk VALID UNTIL '2000-01-01'", "ALTER ROLE clerk VALID UNTIL 'infinity'"),
    ("ALTER ROLE clerk CONNECTION LIMIT 0", "ALTER ROLE clerk CONNECTION LIMIT -1"),
    (
        "REVOKE CONNECT ON DATABASE postgres FROM PUBLIC",
        "GRANT CONNECT ON DATABASE postgres TO PUBLIC",
    ),
    ("ALTER DATABASE postgres CONNECTION LIMIT 0", "ALTER DATABASE postgres CONNECTION LIMIT -1"),
    ("ALTER ROLE clerk RENAME TO former", "ALTER ROLE former RENAME TO clerk"),
    ("REVOKE boss FROM clerk", "GRANT boss TO clerk"),
    ("ALTER ROLE clerk PASSWORD 'new'", "ALTER ROLE clerk PASSWORD '{verifier}'"),
]


@pytest.mark.parametrize("way", ["router", "home"])
def test_a_change_counts_at_once_on_every_router(cluster, plain, way):
    other = cluster.start_router(threads=1)
    for endpoint in cluster.router, plain:
        endpoint.sql("CREATE ROLE boss; CREATE ROLE clerk LOGIN PASSWORD 'old' IN ROLE boss")
    verifier = cluster.home.value("SELECT rolpassword FROM pg_authid WHERE rolname = 'clerk'")
    changers = [getattr(cluster, way).connect(), plain.connect()]
    for change, undo in CHANGES:
        assert attempt(other, role="boss") is None  # It leaves keys and a pooled connection.
        for changer in changers:
            changer.execute(change)
        try:
            assert attempt(other, role="boss") == attempt(plain, role="boss") is not None, change
        finally:
            for changer in changers:
                changer.execute(undo.format(verifier=verifier))


def test_old_sessions_and_connections_serve_no_other_standing(cluster, db, accounts):
    router = cluster.start_router(threads=1)
    db.execute("CREATE ROLE clerk SUPERUSER LOGIN PASSWORD 'old'")
    old = router.connect(user="clerk", password="old")
    old.execute("TABLE accounts")
    db.execute("ALTER ROLE clerk NOSUPERUSER CONNECTION LIMIT 2")
    demoted = router.connect(user="clerk", password="old")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        demoted.execute("SET SESSION AUTHORIZATION postgres")
    assert attempt(router) == ("53300", 'too many connections for role "clerk"')
    demoted.close()
    wait_for(lambda: attempt(router) is None, "the closed session to stop counting")

    db.execute("DROP ROLE clerk")
    assert attempt(router)[0] == "28P01"
    db.execute("CREATE ROLE clerk LOGIN PASSWORD 'new'; GRANT SELECT ON accounts TO clerk")
    assert router.connect(user="clerk", password="new").execute("TABLE accounts").rowcount == 100
    with pytest.raises(psycopg.Error):
        old.execute("TABLE accounts")


def test_an_unknown_role_looks_like_a_wrong_password(cluster, db):
    db.execute("CREATE ROLE clerk LOGIN PASSWORD 'x'; CREATE ROLE barred PASSWORD 'x'")
    other = cluster.start_router()

    def challenge(router, role):
        client = wire.Socket(router)
        start = struct.pack("!i", wire.VERSION_3_0) + f"user\0{role}\0\0".encode()
        offer = client.exchange(wire.message("", start), until="RE")
        first = b"SCRAM-SHA-256\0" + struct.pack("!i", 9) + b"n,,n=,r=a"
        [(_, body)] = client.exchange(wire.message("p", first), until="RE")
        _, salt, rounds = body[4:].split(b",")
        return base64.b64decode(salt[2:]), rounds, offer

    real = challenge(other, "clerk")
    for role in "clerk", "barred", "nobody":
        salt, *rest = challenge(cluster.router, role)
        assert (len(salt), *rest) == (len(real[0]), *real[1:])
        assert challenge(other, role)[0] == salt
        failure = attempt(other, user=role, database="absent")
        assert failure == ("28P01", f'password authentication failed for user "{role}"')


def test_a_login_has_a_deadline_and_a_size_limit(workspace, cluster):
    certificate, key = workspace.certificate()
    router = cluster.start_router(login_timeout=1, tls_certificate=certificate, tls_key=key)
    start = wire.message("", struct.pack("!i", wire.VERSION_3_0) + b"user\0clerk\0\0")
    in_tls, in_scram, oversized = (wire.Socket(router) for _ in range(3))
    in_tls.send(wire.message("", struct.pack("!i", wire.SSL_CODE)))
    in_scram.send(start, b"p")
    oversized.send(start, b"p" + struct.pack("!i", 1 << 29))
    assert wire.error(oversized.read_until("E"))["C"] in ("08P01", "54000")
    assert wire.error(in_scram.read_until("E"))["C"] == "57014"
    assert in_tls.input.read() == b"S"


RULES = """
# The first rule that matches decides.
deny 127.0.0.2 role postgres
allow ::ffff:127.0.0.2/127 plain
allow ::1/128 role "a clerk" role postgres tls
allow ::/0 role nobody
"""


def test_login_rules(workspace, cluster, db, monkeypatch):
    db.execute("""CREATE ROLE "a clerk" LOGIN PASSWORD 'x'""")
    certificate, key = workspace.certificate()
    keys = {"tls_certificate": certificate, "tls_key": key, "login_rules": RULES}
    # It sees its IPv4 clients under mapped addresses.
    mapped, ipv6 = (cluster.start_router(host, **keys) for host in ["[::ffff:127.0.0.1]", "[::1]"])
    connect = socket.create_connection

    def from_address(source, user):
        with monkeypatch.context() as patch:
            patch.setattr(
                socket, "create_connection", lambda to, timeout: connect(to, timeout, (source, 0))
            )
            return attempt(mapped, "x" if user == "a clerk" else "", user=user)

    assert from_address("127.0.0.2", "a clerk") is None
    assert from_address("127.0.0.3", "postgres") is None
    for source, user in (
        ("127.0.0.2", "postgres"),
        ("127.0.0.4", "a clerk"),
        ("127.0.0.1", "nobody"),
    ):
        refusal = f'no login rule admits host "{source}", user "{user}", without TLS'
        assert from_address(source, user) == ("28000", refusal)
    assert ipv6.connect(host="::1", sslmode="require", user="a clerk", password="x")
    with pytest.raises(psycopg.OperationalError, match="no login rule"):
        ipv6.connect(host="::1", sslmode="disable")

    (mapped.log.parent / "shoal.toml").write_text('login_rules = "allow 127.0.0.4"')
    mapped.process.send_signal(signal.SIGHUP)
    wait_for(lambda: from_address("127.0.0.4", "a clerk") is None, "the new rules")


@pytest.mark.parametrize(
    "rules",
    ["", "permit all", "allow 10.0.0.1/8", "allow ::/129", "deny all role a,b", "deny all x"],
)
def test_bad_rules(tmp_path, cluster, rules):
    (tmp_path / "c.toml").write_text(f"login_rules = '{rules}'")
    done = run([SHOAL, "serve", cluster.home.url, "--config", tmp_path / "c.toml"], check=False)
    assert done.returncode == 1 and "c.toml:1: " in done.stderr and "rule" in done.stderr


def test_listening_beyond_loopback_needs_tls(workspace, cluster):
    for address in "0.0.0.0:0", "[::]:0":
        done = run([SHOAL, "serve", cluster.home.url, "--listen", address], check=False)
        assert done.returncode == 1 and "tls_required = false" in done.stderr
    certificate, key = workspace.certificate()
    keys = {"tls_certificate": certificate, "tls_key": key, "login_rules": "allow 127.0.0.1"}
    router = cluster.start_router("0.0.0.0", **keys)
    assert router.connect(sslmode="require")
    assert attempt(router, "", user="postgres") == (
        "28000",
        "this router takes only TLS connections",
    )
    router = cluster.start_router("0.0.0.0", tls_required=False, login_rules="allow 127.0.0.1")
    assert attempt(router, "", user="postgres") is None


def test_tasks_pass_the_rules_and_nobody_else_is_a_deputy(new_cluster):
    cluster = new_cluster(1)
    db = cluster.router.connect()
    db.execute("CREATE TABLE visits (who name)")
    steps = '[{"do": "INSERT INTO visits VALUES (session_user)"}]'
    db.execute("SELECT shoal.define_saga('visit', %s)", [steps])
    (cluster.router.log.parent / "shoal.toml").write_text('login_rules = "deny all"')
    cluster.router.process.send_signal(signal.SIGHUP)
    wait_for(lambda: attempt(cluster.router, "", user="postgres"), "the rules")
    db.execute("SELECT shoal.wait(shoal.start_saga('visit', '{}'))")
    [(deputy,)] = db.execute("TABLE visits")
    db.execute(f"ALTER ROLE {deputy} PASSWORD 'old'")
    refusal = attempt(cluster.start_router(), user=deputy, **{"shoal.pass": ""})
    assert refusal == ("28000", "only a router itself may log in as a deputy")


def test_logins_while_home_is_down_heed_earlier_changes(new_cluster):
    cluster = new_cluster(2)
    other = cluster.start_router(threads=1)
    roles = ["kept", "barred", "dropped", "changed", "expiring"]
    cluster.router.sql("".join(f"CREATE ROLE {role} LOGIN PASSWORD 'old';" for role in roles))
    assert [attempt(other, user=role) for role in roles] == [None] * 5
    soon = cluster.home.value("SELECT (now() + '2 s')::text")
    cluster.router.sql(f"""ALTER ROLE barred NOLOGIN; DROP ROLE dropped;
                           ALTER ROLE changed PASSWORD 'new';
                           ALTER ROLE expiring VALID UNTIL '{soon}'""")
    assert attempt(other, user="kept") is None
    cluster.home.crash()
    assert attempt(other, user="kept") is None
    assert attempt(other, user="barred")[0] == "28000"
    assert attempt(other, user="changed")[0] == "28P01"
    wait_for(
        lambda: (attempt(other, user="expiring") or "0")[0] == "28P01", "the password to expire"
    )
    assert attempt(other, user="dropped")
