"""Clients of a router's HTTP port: a plain one, and a browser."""

import contextlib
import http.client
import json
import os
import re
import shutil
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness.cluster import Router

ANY_PORT = "127.0.0.1:0"


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


class Metrics:
    def __init__(self, text: str) -> None:
        self.text = text
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def __call__(self, name: str, **labels: str) -> float | None:
        """The sum of the samples that have these labels, if there are any."""
        found = [
            sample.value
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(found) if found else None


class Web:
    """Sends what the page's script would, unless a header is given another value or None."""

    def __init__(self, router: Router, tls: ssl.SSLContext | None = None) -> None:
        [self.url] = re.findall(r"the dashboard is at (\S+)/", router.log.read_text())
        self.address = ("127.0.0.1", urlsplit(self.url).port or 0)
        self.tls = tls
        self.source = "127.0.0.1"
        self.headers: dict[str, str | None] = {"Origin": self.url}

    def ask(self, path: str, body: object = None, **headers: str | None) -> Answer:
        """A POST if there is a body."""
        options: dict[str, Any] = {"timeout": 90, "source_address": (self.source, 0)}
        connection = (
            http.client.HTTPSConnection(*self.address, context=self.tls, **options)
            if self.tls
            else http.client.HTTPConnection(*self.address, **options)
        )
        wanted = self.headers | {name.replace("_", "-"): value for name, value in headers.items()}
        with contextlib.closing(connection):
            connection.request(
                "GET" if body is None else "POST",
                path,
                None if body is None else json.dumps(body),
                {name: value for name, value in wanted.items() if value is not None},
            )
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def log_in(self, role: str, password: str) -> Answer:
        answer = self.ask("/api/login", {"role": role, "password": password})
        if answer.status == 200:
            self.headers["Cookie"] = answer.headers["Set-Cookie"].split(";")[0]
            self.headers["Shoal-Token"] = answer.json["token"]
        return answer

    def metrics(self) -> Metrics:
        answer = self.ask("/metrics")
        assert answer.status == 200, answer.text
        return Metrics(answer.text)


@contextlib.contextmanager
def chromium() -> Iterator[Any]:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-dev-shm-usage window-size=1280,1000"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = webdriver.Chrome(service=Service("chromedriver"), options=options)
    try:
        yield browser
    finally:
        browser.quit()
