"""pgbench's tables, made through a router or on a plain server."""

from harness.postgres import PROGRAMS, Endpoint
from harness.process import run

KEYS = {"accounts": "aid", "tellers": "tid", "branches": "bid", "history": "aid"}


def pgbench(endpoint: Endpoint, *arguments: object) -> str:
    return run([PROGRAMS / "pgbench", *arguments], endpoint.env).stdout


def initialize(endpoint: Endpoint, scale: int, distribute: bool) -> None:
    pgbench(endpoint, "-i", "-I", "dt")
    if distribute:
        for table, key in KEYS.items():
            endpoint.sql("SELECT shoal.distribute(%s, %s)", [f"pgbench_{table}", key])
    pgbench(endpoint, "-i", "-I", "gvp", "-s", scale)
