"""A client that sends and reads single messages of protocol 3.0."""

import base64
import functools
import hashlib
import hmac
import secrets
import socket
import struct
from collections.abc import Sequence
from typing import Any

from harness.postgres import DATABASE, Endpoint

VERSION_3_0 = 3 << 16
CANCEL_CODE = 80877102
SSL_CODE = 80877103
GSS_CODE = 80877104

Text = str | bytes
Numbers = Sequence[int]
Values = Sequence[object]
Row = tuple[bytes | None, ...]
Replies = list[tuple[str, bytes]]

_salt_password = functools.cache(hashlib.pbkdf2_hmac)


def string(text: Text) -> bytes:
    return (text if isinstance(text, bytes) else text.encode()) + b"\0"


def message(kind: str, body: bytes = b"") -> bytes:
    return kind.encode() + struct.pack("!i", len(body) + 4) + body


def _array(code: str, items: Numbers) -> bytes:
    return struct.pack(f"!H{len(items)}{code}", len(items), *items)


def _values(values: Values) -> bytes:
    body = struct.pack("!H", len(values))
    for value in values:
        data = value if isinstance(value, bytes) else str(value).encode()
        body += struct.pack("!i", -1) if value is None else struct.pack("!i", len(data)) + data
    return body


def query(sql: Text) -> bytes:
    return message("Q", string(sql))


def parse(sql: Text, name: str = "", types: Numbers = ()) -> bytes:
    return message("P", string(name) + string(sql) + _array("I", types))


def bind(
    values: Values = (),
    statement: str = "",
    portal: str = "",
    formats: Numbers = (),
    results: Numbers = (),
) -> bytes:
    names = string(portal) + string(statement)
    return message("B", names + _array("h", formats) + _values(values) + _array("h", results))


def describe(kind: str, name: str = "") -> bytes:
    return message("D", kind.encode() + string(name))


def execute(portal: str = "", limit: int = 0) -> bytes:
    return message("E", string(portal) + struct.pack("!i", limit))


def close(kind: str, name: str = "") -> bytes:
    return message("C", kind.encode() + string(name))


def function_call(oid: int, values: Values) -> bytes:
    return message("F", struct.pack("!I", oid) + _array("h", []) + _values(values) + b"\0\0")


def extended(sql: Text, values: Values = (), types: Numbers = (), **formats: Any) -> bytes:
    """What libpq sends for one statement, without the Sync."""
    return parse(sql, types=types) + bind(values, **formats) + describe("P") + execute()


SYNC = message("S")
FLUSH = message("H")
COPY_DONE = message("c")


def fields(body: bytes) -> dict[str, str]:
    """The fields of an error or a notice."""
    return {chr(part[0]): part[1:].decode("latin1") for part in body.split(b"\0") if part}


def columns(body: bytes) -> list[tuple[Any, ...]]:
    """(name, table, attribute, type, size, modifier, format) for each column of a description."""
    result, rest = [], body[2:]
    while rest:
        name, rest = rest.split(b"\0", 1)
        result.append((name, *struct.unpack_from("!IhIhih", rest)))
        rest = rest[18:]
    return result


def row(body: bytes) -> Row:
    values, at = [], 2
    while at < len(body):
        (size,) = struct.unpack_from("!i", body, at)
        values.append(None if size < 0 else body[at + 4 : at + 4 + size])
        at += 4 + max(size, 0)
    return tuple(values)


def kinds(messages: Replies) -> str:
    return "".join(kind for kind, _ in messages)


def rows(messages: Replies) -> list[Row]:
    return [row(body) for kind, body in messages if kind == "D"]


def error(messages: Replies) -> dict[str, str]:
    """The fields of the first error, or none."""
    return next((fields(body) for kind, body in messages if kind == "E"), {})


class Socket:
    """A connection on which nothing has been sent yet."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.user = endpoint.env["PGUSER"]
        self.endpoint = endpoint
        self.socket = socket.create_connection(("127.0.0.1", endpoint.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        endpoint.clients.add(self)

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def send(self, *messages: bytes) -> None:
        self.socket.sendall(b"".join(messages))

    def read(self) -> tuple[str, bytes] | None:
        """The next (kind, body), or None once the other side has closed."""
        try:
            header = self.input.read(5)
        except ConnectionResetError:
            return None
        if not header:
            return None
        return chr(header[0]), self.input.read(int.from_bytes(header[1:], "big") - 4)

    def read_until(self, last: str = "Z") -> Replies:
        """Up to and including a message of one of the kinds in `last`, or to the end."""
        messages = []
        while reply := self.read():
            messages.append(reply)
            if reply[0] in last:
                break
        return messages

    def exchange(self, *messages: bytes, until: str = "Z") -> Replies:
        self.send(*messages)
        return self.read_until(until)

    def log_in(self, password: str = "", version: int = VERSION_3_0, **parameters: str) -> Replies:
        """Returns the server's messages, apart from those of authentication."""
        parameters = {"user": self.user, "database": DATABASE, **parameters}
        body = b"".join(string(name) + string(value) for name, value in parameters.items())
        replies = self.exchange(message("", struct.pack("!i", version) + body + b"\0"), until="RE")
        if kinds(replies).endswith("R"):
            replies += self._prove(password or self.endpoint.password)
        return [reply for reply in replies if reply[0] != "R"]

    def _prove(self, password: str) -> Replies:
        first = f"n=,r={secrets.token_hex(12)}"
        opening = string("SCRAM-SHA-256") + _values([f"n,,{first}"])[2:]
        [(_, body)] = self.exchange(message("p", opening), until="RE")
        challenge = body[4:].decode()
        given = dict(part.split("=", 1) for part in challenge.split(","))
        salted = _salt_password(
            "sha256", password.encode(), base64.b64decode(given["s"]), int(given["i"])
        )
        key = hmac.digest(salted, b"Client Key", "sha256")
        final = f"c=biws,r={given['r']}"
        signed = f"{first},{challenge},{final}".encode()
        signature = hmac.digest(hashlib.sha256(key).digest(), signed, "sha256")
        proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
        return self.exchange(message("p", f"{final},p=".encode() + proof))


class Client(Socket):
    """A connection that has logged in."""

    def __init__(self, endpoint: Endpoint, **parameters: Any) -> None:
        super().__init__(endpoint)
        self.greeting = self.log_in(**parameters)
        assert kinds(self.greeting).endswith("Z"), self.greeting
        self.key = dict(self.greeting)["K"]

    def ok(self, sql: Text) -> list[Row]:
        """The rows of a simple query that must succeed."""
        replies = self.exchange(query(sql))
        assert kinds(replies).endswith("Z") and not error(replies), (sql, replies)
        return rows(replies)

    def cancel(self, key: bytes = b"") -> None:
        """Returns once the other side has dealt with the request."""
        other = Socket(self.endpoint)
        other.exchange(message("", struct.pack("!i", CANCEL_CODE) + (key or self.key)))
        other.close()
