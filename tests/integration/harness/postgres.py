"""Real PostgreSQL servers in a temporary folder."""

import contextlib
import secrets
import shutil
import signal
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psycopg

from harness.process import SERVER_ACCOUNT, free_port, run, spawn, wait_for_start

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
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
            return cursor.fetchall() if cursor.description else []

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

    def __init__(self, path: Path) -> None:
        self.path = path
        self.template = self.folder("template") / "data"
        password = path / "password"
        password.write_text(PASSWORD)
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


def hand_over(path: Path) -> Path:
    if SERVER_ACCOUNT:
        shutil.chown(path, SERVER_ACCOUNT, SERVER_ACCOUNT)
    return path


@contextlib.contextmanager
def temporary_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="shoal-") as path:
        yield Workspace(hand_over(Path(path)))


class Server(Endpoint):
    """Runs from construction until `close`."""

    def __init__(self, workspace: Workspace, name: str, settings: Mapping[str, object]) -> None:
        super().__init__(free_port())
        self.name = name
        self.settings: dict[str, object] = {"port": self.port} | SETTINGS | dict(settings)
        self.folder = workspace.folder(name)
        self.log = self.folder / "log"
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
        self.process.wait()

    def close(self) -> None:
        self.close_clients()
        self.crash()
        shutil.rmtree(self.folder)
