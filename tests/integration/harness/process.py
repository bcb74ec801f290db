"""Child processes that cannot outlive their parent, and waiting for them."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

REPOSITORY = Path(__file__).resolve().parents[3]
SHOAL = Path(os.environ.get("SHOAL_BINARY", REPOSITORY / "build/release/shoal")).resolve()
# PostgreSQL and PgBouncer refuse to run as root.
SERVER_ACCOUNT = "postgres" if os.geteuid() == 0 else None

# The caller's libpq settings could lead a connection to the caller's own servers.
for variable in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[variable]


def spawn(
    command: Sequence[object],
    log: Path,
    env: Mapping[str, str] | None = None,
    account: str | None = None,
    death_signal: str = "KILL",
) -> "subprocess.Popen[bytes]":
    prefix = ["setpriv", f"--pdeathsig={death_signal}"]
    if account:
        prefix += [f"--reuid={account}", f"--regid={account}", "--clear-groups"]
    with log.open("ab") as output:
        return subprocess.Popen(
            prefix + [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **(env or {})},
            cwd="/",
        )


def run(
    command: Sequence[object],
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    check: bool = True,
) -> "subprocess.CompletedProcess[str]":
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env={**os.environ, **(env or {})}, input=stdin, capture_output=True, text=True
    )
    if check and done.returncode != 0:
        raise RuntimeError(f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 30) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def wait_for_start(
    process: "subprocess.Popen[bytes]", log: Path, ready: Callable[[], T | None]
) -> T:
    def poll() -> T | None:
        if process.poll() is not None:
            raise RuntimeError(f"ended with {process.returncode} at its start:\n{log.read_text()}")
        return ready()

    return wait_for(poll, f"the process that writes {log}", seconds=90)


def freeze_family(parent: int) -> list[int]:
    """Stops a process and then its children, and gives their ids, the parent's first."""

    def status(pid: object) -> list[str]:
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return ["Z", "0"]

    def stop(pids: list[int]) -> list[int]:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: all(status(pid)[0] in "TZ" for pid in pids), "processes to stop")
        return pids

    # A stopped parent neither forks nor reaps, so its children keep their ids.
    stop([parent])
    everyone = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [parent, *stop([pid for pid in everyone if status(pid)[1] == str(parent)])]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def memory_kb(pid: int, field: str = "VmRSS") -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0])
