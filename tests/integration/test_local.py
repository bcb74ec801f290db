"""`shoal local`: its first start, its later ones, and each way in which it can end."""

import contextlib
import itertools
import os
import shutil
import signal
import socket

import psycopg
import pytest

from harness.postgres import PROGRAMS, Endpoint
from harness.process import SERVER_ACCOUNT, SHOAL, run, spawn, wait_for, wait_for_start


class Local:
    def __init__(self, parent, program=SHOAL, account=None):
        self.parent, self.program, self.account = parent, program, account
        self.folder = parent / "a cluster's folder"
        self.env = self.folder / "env"
        self.runs = itertools.count()

    def launch(self, *options):
        self.log = self.parent / f"log-{next(self.runs)}"
        command = [self.program, "local", "--dir", self.folder, "--port", 0, *options]
        command += ["--pg-bin", PROGRAMS] * ("POSTGRES" in os.environ)
        self.process = spawn(command, self.log, {"PATH": os.defpath}, self.account)

    def start(self, *options):
        self.launch(*options)
        wait_for_start(self.process, self.log, lambda: "is ready" in self.log.read_text())
        env = dict(line.split(" ")[1].split("=") for line in self.env.read_text().splitlines())
        endpoint = Endpoint(int(env["PGPORT"]), env["PGPASSWORD"])
        assert env.pop("SHOAL_URL").startswith("'postgresql://postgres@127.0.0.1:")
        assert endpoint.env == env
        return endpoint

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.terminate()  # A second signal must not cut the stop short.
        assert self.process.wait() == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def shard_ports(self):
        """Of the servers that are running."""
        files = sorted(self.folder.glob("shards/*/postmaster.pid"))
        return [int(file.read_text().splitlines()[3]) for file in files]

    def refusal(self, *options):
        done = run([SHOAL, "local", "--dir", self.folder, "--port", 0, *options], check=False)
        assert done.returncode == 1
        return done.stderr

    def close(self):
        if hasattr(self, "process"):
            self.process.terminate()
            self.process.wait()


@pytest.fixture
def local(tmp_path):
    """Under a folder that only its owner can enter."""
    tmp_path.chmod(0o700)
    with contextlib.closing(Local(tmp_path)) as local:
        yield local


def fill(router):
    router.sql("CREATE TABLE t (k int); SELECT shoal.distribute('t', 'k')")
    router.sql("INSERT INTO t VALUES " + ", ".join(f"({k})" for k in range(40)))


def test_life_cycle(local):
    router = local.start()
    fill(router)
    assert local.env.stat().st_mode & 0o777 == 0o600
    assert "another `shoal local`" in local.refusal()
    assert local.env.exists()
    ports = local.shard_ports()
    assert len(ports) == 4
    for port in ports:
        shard = Endpoint(port, router.password)
        assert 0 < shard.value("SELECT count(*) FROM t") < 40
        settings = [
            shard.value(f"SHOW {name}") for name in ("fsync", "wal_level", "server_encoding")
        ]
        assert settings == ["on", "logical", "UTF8"]

    local.stop()
    assert not local.env.exists() and not local.shard_ports()
    assert "has 4 shards" in local.refusal("--shards", 2)

    with contextlib.ExitStack() as taken:
        for port in ports:
            taken.enter_context(socket.create_server(("127.0.0.1", port)))
        router = local.start()
        assert router.value("SELECT count(*) FROM t") == 40

    router.sql("DELETE FROM t WHERE k >= 30")
    local.kill()
    router = local.start("--shards", 5)
    assert router.value("SELECT count(*) FROM t") == 30
    assert router.value("SELECT count(*) FROM shoal.shards") == 5
    router.sql("SELECT shoal.wait(shoal.drain_shard('s4'))")
    router.sql("SELECT shoal.remove_shard('s4')")
    local.stop()
    assert local.start().value("SELECT count(*) FROM shoal.shards") == 4
    local.stop()


def test_replicas(local):
    def server(name):
        lines = (local.folder / "shards" / name / "postmaster.pid").read_text().splitlines()
        return Endpoint(int(lines[3]), router.password), int(lines[0])

    def check_replicas(*names):
        urls = sorted((server(name)[0].url,) for name in names)
        assert sorted(router.sql("SELECT url FROM shoal.replicas")) == urls
        assert len(local.shard_ports()) == 2 + len(names)
        reader = router.connect(options="-c shoal.read_from=replica")
        ports = "SELECT DISTINCT current_setting('port')::int FROM t"
        own = {(server(name)[0].port,) for name in names}
        wait_for(lambda: set(reader.execute(ports)) == own, "reads from the replicas")

    router = local.start("--shards", 2, "--replicas", 1)
    fill(router)
    check_replicas("s0r1", "s1r1")
    os.kill(server("s1r1")[1], signal.SIGQUIT)
    router.sql("UPDATE t SET k = k")  # Commits stop waiting for it.
    server("s0r1")[0].sql("SELECT pg_promote()")
    promoted = "SELECT url FROM shoal.shards WHERE name = 's0'"

    def has_followed():
        with contextlib.suppress(psycopg.OperationalError):
            return router.value(promoted) == server("s0r1")[0].url

    wait_for(has_followed, "the router to follow")
    router.sql("INSERT INTO t SELECT generate_series(40, 59)")
    local.kill()

    router = local.start()
    assert router.value("SELECT count(*) FROM t") == 60
    assert [path.name for path in (local.folder / "deposed").iterdir()] == ["s0-1"]
    check_replicas("s0r1", "s1r1")
    local.stop()

    router = local.start("--replicas", 0)
    router.sql("DELETE FROM t WHERE k >= 10")
    assert router.value("SELECT count(*) FROM t") == 10
    assert not router.sql("TABLE shoal.replicas") and not list(local.folder.glob("shards/s?r?"))
    local.stop()


def test_an_interrupted_first_start(local):
    for progress in "shards/s1.new/PG_VERSION", "shards/s1":
        local.launch("--shards", 2)
        wait_for((local.folder / progress).exists, progress)
        local.kill()
    router = local.start()
    fill(router)
    assert router.value("SELECT count(*) FROM shoal.shards") == 2
    local.stop()


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
def test_as_an_ordinary_user(workspace):
    home = workspace.folder("home")
    with contextlib.closing(Local(home, shutil.copy(SHOAL, home), SERVER_ACCOUNT)) as local:
        assert local.start("--shards", 1).value("SELECT count(*) FROM shoal.shards") == 1
        local.stop()


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("env", "somebody's own file", "Give --dir a new folder"),
        ("cluster.toml", "format = 3", "newer version"),
        ("cluster.toml", "format = 1\npostgresql = 9\nshards = 1\npassword = 'a'", "PostgreSQL 9"),
    ],
)
def test_a_folder_that_it_cannot_use_is_left_alone(local, file, text, expected):
    local.folder.mkdir()
    (local.folder / file).write_text(text)
    assert expected in local.refusal()
    assert {path.name: path.read_text() for path in local.folder.iterdir()} == {file: text}
