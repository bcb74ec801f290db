"""The command line: a mistake gets one line and a failing status."""

import re
import signal

import psycopg
import pytest

from harness.postgres import PASSWORD
from harness.process import SHOAL, free_port, run


def mistake(*arguments, password=PASSWORD):
    done = run([SHOAL, *arguments], {"PGPASSWORD": password}, check=False)
    assert done.returncode in (1, 2), done
    [line] = [line for line in done.stderr.splitlines() if not line.startswith("[")]
    assert line.startswith("shoal: ")
    return line


@pytest.fixture
def nowhere():
    return f"postgresql://postgres@127.0.0.1:{free_port()}/postgres"


def test_version_and_help():
    assert re.fullmatch(r"shoal \d+\.\d+\.\d+\n", run([SHOAL, "--version"]).stdout)
    assert "--listen" in run([SHOAL, "serve", "--help"]).stdout


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("", "command is required"),
        ("sevre", 'sevre. Did you mean "serve"?'),
        ("job lst", 'Did you mean "list"? See `shoal job --help`'),
        ("serve URL --lisen x", 'Did you mean "--listen"? See `shoal serve --help`'),
        ("init", "URL is required"),
        ("init URL", "refused. Check the URL's host and port"),
        ("serve URL", "refused. Check the URL's host and port"),
        ("serve 127.0.0.1:5432/shop", "Write postgresql://user@host:port/database"),
        ("serve URL --http 8080", "HOST:PORT"),
        ("serve URL --listen 6432", "HOST:PORT"),
        ("serve URL --listen ::1:6432", "HOST:PORT"),
        ("serve URL --listen 127.0.0.1:65536", "HOST:PORT"),
        ("serve URL --config DIR", "No such file"),
        ("local", "--dir is required"),
        ("local --dir DIR --port 0 --shards 0", "--shards"),
        ("local --dir DIR --port 70000", "--port"),
        ("local --dir DIR --port 0 --replicas 9", "--replicas"),
        ("local --dir DIR --port 0 --pg-bin DIR", "could not find PostgreSQL"),
        ("local --dir /dev/null/x --port 0", "a folder that you can write to"),
    ],
)
def test_mistakes(tmp_path, nowhere, command, expected):
    words = [{"URL": nowhere, "DIR": tmp_path / "new"}.get(word, word) for word in command.split()]
    assert expected in mistake(*words)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pool = 3", 'unknown key "pool". The keys are listen, threads, pool_size'),
        ("pool_sise = 3", 'unknown key "pool_sise". Did you mean "pool_size"?'),
        ("[pool]", 'unknown key "pool"'),
        ("pool_size = '3'", "pool_size must be a whole number from 1 to 10000"),
        ("pool_size = 0", "pool_size must be a whole number from 1 to 10000"),
        ("idle_timeout = 1.5", "idle_timeout must be a whole number"),
        ("tls_required = 1", "tls_required must be true or false"),
        ("tls_required = true", "TLS needs both"),
        ("tls_key = 'key.pem'", "TLS needs both"),
        ("http_hosts = 'a:80'", "http_hosts must be host names"),
        ("log_format = 'xml'", 'log_format must be "text" or "json"'),
        ("listen = 'here'", '"here" is not an address'),
        ("pool_size 3", ""),
    ],
)
def test_mistakes_in_the_config_file(tmp_path, nowhere, line, expected):
    file = tmp_path / "shoal.toml"
    file.write_text(f"threads = 1\n\n{line}\n")
    assert f"{file}:3: {expected}" in mistake("serve", nowhere, "--config", file)


def test_init(new_server):
    server = new_server()
    server.sql("CREATE TABLE kept AS SELECT 1 AS n")
    assert "shoal init" in mistake("serve", server.url, "--listen", "127.0.0.1:0")
    assert "PGPASSWORD" in mistake("init", server.url, password="wrong")
    assert "does not exist. Check the role, the database" in mistake("init", server.url + "x")
    run([SHOAL, "init", server.url, "--name", "first"], {"PGPASSWORD": PASSWORD})
    assert server.sql("SELECT name, n FROM shoal.shards, kept") == [("first", 1)]
    assert "already" in mistake("init", server.url)


def test_a_port_in_use(cluster):
    address = f"127.0.0.1:{cluster.router.port}"
    assert "in use. Choose another address or port" in mistake(
        "serve", cluster.home.url, "--listen", address
    )


def test_paths_are_relative_to_the_config_file(cluster, tmp_path):
    file = tmp_path / "shoal.toml"
    file.write_text("listen = '127.0.0.1:0'\ntls_certificate = 'a.pem'\ntls_key = 'b.pem'\n")
    assert str(tmp_path / "a.pem") in mistake("serve", cluster.home.url, "--config", file)


def test_ipv6(cluster):
    router = cluster.start_router(host="[::1]")
    assert f"listening on [::1]:{router.port}" in router.log.read_text()
    assert router.connect(host="::1").execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_router_and_ends_its_transactions(cluster, db, accounts, stop):
    router = cluster.start_router(drain_timeout=1)
    client = router.connect(autocommit=False)
    client.execute("UPDATE accounts SET balance = 0")
    router.process.send_signal(stop)
    assert router.process.wait() == 0
    with pytest.raises(psycopg.OperationalError):
        client.commit()
    assert db.execute("DELETE FROM accounts WHERE balance = 100").rowcount == 100
