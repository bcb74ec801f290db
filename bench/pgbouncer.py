"""PgBouncer in front of one server."""

from pathlib import Path

from harness.postgres import ADMIN, DATABASE, Endpoint, Server
from harness.process import SERVER_ACCOUNT, free_port, spawn, wait_for_start


class PgBouncer(Endpoint):
    """Runs from construction until `close`."""

    def __init__(self, server: Server, folder: Path, **settings: object) -> None:
        super().__init__(free_port())
        verifier = server.value("SELECT rolpassword FROM pg_authid WHERE rolname = %s", [ADMIN])
        (folder / "users").write_text(f'"{ADMIN}" "{verifier}"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": folder / "users",
            "max_client_conn": 20_000,
            "log_connections": 0,
            "log_disconnections": 0,
            **settings,
        }
        lines = ["[databases]", f"{DATABASE} = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        log = folder / "log"
        command = ["/usr/sbin/pgbouncer", folder / "pgbouncer.ini"]
        self.process = spawn(command, log, account=SERVER_ACCOUNT)
        wait_for_start(self.process, log, self.is_ready)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_clients()
