"""Routers, and a cluster of shards behind them."""

import contextlib
import itertools
import json
import re
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.postgres import Endpoint, Server, Workspace
from harness.process import SHOAL, run, spawn, wait_for, wait_for_start

SANITIZER_REPORT = re.compile(r"==ERROR: \w+Sanitizer|WARNING: ThreadSanitizer|: runtime error: ")
# Freed memory must return to use soon, or the tests of bounded memory would measure the sanitizer.
SANITIZER_OPTIONS = {"ASAN_OPTIONS": "quarantine_size_mb=16", "UBSAN_OPTIONS": "print_stacktrace=1"}


def toml(config: Mapping[str, object]) -> str:
    return "".join(f"{key} = {json.dumps(config[key], default=str)}\n" for key in config)


class Router(Endpoint):
    def __init__(
        self,
        home: Server,
        folder: Path,
        config: str,
        host: str = "127.0.0.1",
        program: Path = SHOAL,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.log = folder / "log"
        self.killed = False
        self.file = file = folder / "shoal.toml"
        file.write_text(config)
        command = [program, "serve", home.url, "--listen", f"{host}:0", "--config", file]
        env = {"PGPASSWORD": home.password, **SANITIZER_OPTIONS, **(env or {})}
        self.process = spawn(command, self.log, env)
        announced = wait_for_start(
            self.process,
            self.log,
            lambda: re.search(r"listening on \S+:(\d+)\n", self.log.read_text()),
        )
        super().__init__(int(announced[1]))

    def reload(self, **config: object) -> str:
        """Returns what the router logs about it."""
        self.file.write_text(toml(config))
        seen = len(self.log.read_text())
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reload" in self.log.read_text()[seen:], "the reload")
        return self.log.read_text()[seen:]

    def kill(self) -> None:
        self.killed = True
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def check(self, status: int | None = None) -> None:
        """Raises if the router has crashed or a sanitizer has spoken."""
        log = self.log.read_text(errors="replace")
        if SANITIZER_REPORT.search(log) or not (self.killed or self.process.poll() == status):
            raise RuntimeError(f"the router failed (status {self.process.poll()}):\n{log}")

    def close(self) -> None:
        self.thaw()
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.close_clients()
        self.check(status=0)


class Cluster:
    """Shards s0, s1 and so on, joined through `router`. Runs from construction until `close`."""

    server_type = Server

    def __init__(
        self, workspace: Workspace, settings: Mapping[str, object], shards: int = 4
    ) -> None:
        self.workspace = workspace
        self.settings = settings
        self.shards: list[Server] = []
        self.extra_routers: list[Router] = []
        self.replica_numbers = itertools.count(1)
        with contextlib.ExitStack() as self.cleanup:
            self.home = self.start_server()
            run([SHOAL, "init", self.home.url], {"PGPASSWORD": self.home.password})
            self.router = Router(self.home, workspace.folder("router"), "")
            try:
                for _ in range(1, shards):
                    self.add_shard(self.start_server())
            except BaseException:
                self.router.close()
                raise
            self.cleanup = self.cleanup.pop_all()

    def start_server(self) -> Server:
        server = self.server_type(self.workspace, f"s{len(self.shards)}", self.settings)
        self.cleanup.callback(server.close)
        # Equal OIDs on all shards would hide a missing translation.
        server.sql(
            "SELECT count(lo_unlink(lo_create(0))) FROM generate_series(1, %s::int)",
            [1000 * len(self.shards)],
        )
        self.shards.append(server)
        return server

    def start_replica(self, primary: Server, synchronous: bool = False) -> Server:
        """A streaming replica, of which the catalog knows nothing yet."""
        name = f"{primary.name}r{next(self.replica_numbers)}"
        replica = self.server_type(self.workspace, name, self.settings, primary)
        self.cleanup.callback(replica.close)
        if synchronous:
            primary.require_replicas(replica)
        return replica

    def add_shard(self, server: Server, url_options: str = "") -> None:
        self.router.sql("SELECT shoal.add_shard(%s, %s)", [server.name, server.url + url_options])

    def start_router(self, host: str = "127.0.0.1", **config: object) -> Router:
        """Another router, with the given keys in its config file."""
        router = Router(self.home, self.workspace.folder("router"), toml(config), host)
        self.extra_routers.append(router)
        return router

    def stop_extra_routers(self) -> None:
        with contextlib.ExitStack() as stack:
            while self.extra_routers:
                stack.callback(self.extra_routers.pop().close)

    def shard_for(self, table: str, key: object) -> Server:
        name = self.router.value("SELECT shoal.shard_for(%s, %s)", [table, str(key)])
        return next(shard for shard in self.shards if shard.name == name)

    def keys(self, table: str) -> list[int]:
        """For each shard in order, the least positive integer key that it owns."""
        owners = self.router.sql(
            "SELECT k, shoal.shard_for(%s, k::text) FROM generate_series(1, 100) k", [table]
        )
        return [min(key for key, owner in owners if owner == shard.name) for shard in self.shards]

    def close(self) -> None:
        with self.cleanup:
            self.cleanup.callback(self.router.close)
            self.stop_extra_routers()
