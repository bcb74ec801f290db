"""Real PostgreSQL servers in a temporary folder."""

import contextlib
import hashlib
import hmac
import os
import secrets
import shutil
import signal
import tempfile
import weakref
from base64 import b64encode
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psycopg

from harness.process import (
    REPOSITORY,
    SERVER_ACCOUNT,
    free_port,
    freeze_family,
    run,
    spawn,
    wait_for,
    wait_for_start,
)


def find_programs(wanted: str) -> Path:
    """`wanted` is a major version, a folder of programs, or empty for the distribution's newest."""
    if not wanted:
        return max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    places = [f"/usr/lib/postgresql/{wanted}", f"/opt/postgresql-{wanted}"]
    places.append(f"{REPOSITORY}/build/postgresql-{wanted}")
    for folder in [Path(place, "bin") for place in places] if wanted.isdigit() else [Path(wanted)]:
        if (folder / "initdb").exists():
            return folder.resolve()
    raise RuntimeError(f"no PostgreSQL for POSTGRES={wanted}; scripts/test installs a version")


PROGRAMS = find_programs(os.environ.get("POSTGRES", ""))
MAJOR = int(run([PROGRAMS / "postgres", "--version"]).stdout.split()[2].split(".")[0])
# Routers and tests need client programs that are as new as the servers.
os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
ADMIN = "postgres"
DATABASE = "postgres"
PASSWORD = secrets.token_hex(16)

SETTINGS: dict[str, object] = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "max_connections": 200,
    "max_prepared_transactions": 200,
    "wal_level": "logical",
}
FAST_SETTINGS = {"fsync": "off", "shared_buffers": "32MB", "autovacuum": "off", "jit": "off"}


class Endpoint:
    """Anything on loopback that speaks PostgreSQL's protocol."""

    def __init__(self, port: int, password: str = PASSWORD) -> None:
        self.port = port
        self.password = password
        self.clients: weakref.WeakSet[Any] = weakref.WeakSet()

    @property
    def url(self) -> str:
        return f"postgresql://{ADMIN}@127.0.0.1:{self.port}/{DATABASE}"

    @property
    def env(self) -> dict[str, str]:
        return {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(self.port),
            "PGDATABASE": DATABASE,
            "PGUSER": ADMIN,
            "PGPASSWORD": self.password,
        }

    def connect(self, **options: Any) -> psycopg.Connection[Any]:
        """An autocommit connection, which `close_clients` closes."""
        options = {"password": self.password, "autocommit": True, **options}
        connection = psycopg.connect(self.url, **options)
        self.clients.add(connection)
        return connection

    def sql(self, text: str, parameters: Any = None) -> list[Any]:
        """Runs `text` on a connection of its own, and returns any rows."""
        with self.connect() as connection:
            cursor = connection.execute(text, parameters)
            # A row of no columns has no description.
            has_rows = cursor.pgresult and cursor.pgresult.status == psycopg.pq.ExecStatus.TUPLES_OK
            return cursor.fetchall() if has_rows else []

    def value(self, text: str, parameters: Any = None) -> Any:
        [(value,)] = self.sql(text, parameters)
        return value

    def is_ready(self) -> bool:
        return psycopg.pq.PGconn.ping(self.url.encode()) == psycopg.pq.Ping.OK

    def close_clients(self) -> None:
        for client in list(self.clients):
            client.close()


class Workspace:
    """A folder that servers can use, with one initdb for all of them to copy."""

    def __init__(self, path: Path, scram_iterations: int) -> None:
        self.path = path
        self.template = self.folder("template") / "data"
        password = path / "password"
        password.write_text(verifier_of(PASSWORD, scram_iterations))
        hand_over(password)
        command = [PROGRAMS / "initdb", self.template, "--no-sync", f"--username={ADMIN}"]
        command += [f"--pwfile={password}", "--auth=scram-sha-256", "--locale=C.UTF-8"]
        log = path / "initdb.log"
        if spawn(command, log, account=SERVER_ACCOUNT).wait() != 0:
            raise RuntimeError(f"initdb failed:\n{log.read_text()}")

    def folder(self, name: str) -> Path:
        return hand_over(Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.path)))

    def certificate(self) -> tuple[Path, Path]:
        """A new self-signed certificate for 127.0.0.1, and its key."""
        folder = self.folder("tls")
        certificate, key = folder / "certificate.pem", folder / "key.pem"
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        subject = f"-subj /CN={folder.name} -addext subjectAltName=IP:127.0.0.1"
        run([*request.split(), *subject.split(), "-out", certificate, "-keyout", key])
        return hand_over(certificate), hand_over(key)


def verifier_of(password: str, iterations: int) -> str:
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = (b64encode(part).decode() for part in (salt, hashlib.sha256(client).digest(), server))
    return "SCRAM-SHA-256${}:{}${}:{}".format(iterations, *parts)


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def hand_over(path: Path) -> Path:
    if SERVER_ACCOUNT:
        shutil.chown(path, SERVER_ACCOUNT, SERVER_ACCOUNT)
    return path


@contextlib.contextmanager
def temporary_workspace(scram_iterations: int = 4096) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="shoal-") as path:
        yield Workspace(hand_over(Path(path)), scram_iterations)


class Server(Endpoint):
    """Runs from construction until `close`. With a `primary`, it is a streaming replica."""

    def __init__(
        self,
        workspace: Workspace,
        name: str,
        settings: Mapping[str, object],
        primary: "Server | None" = None,
    ) -> None:
        super().__init__(free_port())
        self.name = name
        self.frozen: list[int] = []
        self.settings: dict[str, object] = {"port": self.port} | SETTINGS | dict(settings)
        self.folder = workspace.folder(name)
        self.log = self.folder / "log"
        if primary:
            self.copy_from(primary)
        else:
            run(["cp", "-a", workspace.template, self.folder])
        self.start()

    def start(self) -> None:
        command = [PROGRAMS / "postgres", "-D", self.folder / "data"]
        command += [f"--{name}={value}" for name, value in self.settings.items()]
        self.process = spawn(command, self.log, account=SERVER_ACCOUNT, death_signal="QUIT")
        wait_for_start(self.process, self.log, self.is_ready)

    def crash(self) -> None:
        """Stops without a checkpoint, so that the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.thaw()
        self.process.wait()

    def freeze(self) -> None:
        """Stops the postmaster and its children. Their sockets stay open."""
        if not self.frozen and self.process.poll() is None:
            self.frozen = freeze_family(self.process.pid)

    def thaw(self) -> None:
        # The postmaster comes last, since it would free the ids of children that end.
        while self.frozen:
            os.kill(self.frozen.pop(), signal.SIGCONT)

    def configure(self, **settings: object) -> None:
        """ALTER SYSTEM, for settings that the constructor was not given."""
        with self.connect() as connection:
            for name, value in settings.items():
                connection.execute(f"ALTER SYSTEM SET {name} = {literal(value)}")
            connection.execute("SELECT pg_reload_conf()")

    def copy_from(self, primary: "Server") -> None:
        # A slot would outlive its replica, and count as a move's leftover.
        primary.configure(wal_keep_size="512MB")
        data = self.folder / "data"
        command = [PROGRAMS / "pg_basebackup", "-D", data, "--no-sync", "--checkpoint=fast"]
        command += ["--no-manifest", "--wal-method=fetch"]
        if spawn(command, self.log, primary.env, SERVER_ACCOUNT).wait() != 0:
            raise RuntimeError(f"pg_basebackup failed:\n{self.log.read_text()}")
        (data / "standby.signal").touch()
        with (data / "postgresql.auto.conf").open("a") as file:
            file.write(f"primary_conninfo = {literal(self.conninfo_of(primary))}\n")
            file.write("synchronous_standby_names = ''\nwal_retrieve_retry_interval = 100ms\n")

    def conninfo_of(self, primary: "Server") -> str:
        login = f"user={ADMIN} password={primary.password} application_name={self.name}"
        return f"host=127.0.0.1 port={primary.port} {login}"

    def follow(self, primary: "Server") -> None:
        """Makes a replica stream from another primary, as after a promotion."""
        self.configure(primary_conninfo=self.conninfo_of(primary))

    def become_replica_of(self, primary: "Server") -> None:
        """Throws the data away, and starts again on the same port."""
        self.crash()
        shutil.rmtree(self.folder / "data")
        self.copy_from(primary)
        self.start()

    def require_replicas(self, *replicas: "Server") -> None:
        """From its return, a commit waits for all of `replicas`. Call with none to end that."""
        names = ", ".join(f'"{replica.name}"' for replica in replicas)
        self.configure(synchronous_standby_names=f"FIRST {len(replicas)} ({names})" * bool(names))
        count = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"
        wait_for(lambda: self.sql(count) == [(len(replicas),)], "synchronous replicas")

    def promote(self) -> None:
        """Returns once the replica takes writes."""
        self.sql("SELECT pg_promote(wait => false)")
        wait_for(lambda: not self.value("SELECT pg_is_in_recovery()"), "the promotion")

    def pause_replay(self) -> None:
        """The replica goes on receiving, but shows nothing new."""
        self.sql("SELECT pg_wal_replay_pause()")
        state = "SELECT pg_get_wal_replay_pause_state()"
        wait_for(lambda: self.sql(state) == [("paused",)], "replay to pause")

    def resume_replay(self) -> None:
        self.sql("SELECT pg_wal_replay_resume()")

    def catch_up_with(self, primary: "Server") -> None:
        """Returns once the replica shows all that `primary` has committed."""
        # This commit flushes the asynchronous ones before it.
        with primary.connect(options="-c synchronous_commit=local") as connection:
            [(lsn,)] = connection.execute("SELECT pg_logical_emit_message(true, 'test', '')::text")
        shown = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
        wait_for(lambda: bool(self.value(shown, [lsn])), "the replica to catch up")

    def close(self) -> None:
        self.close_clients()
        self.crash()
        shutil.rmtree(self.folder)
