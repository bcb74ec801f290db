"""The .deb and `cmake --install`, made from the build that is under test."""

import contextlib
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from harness.process import REPOSITORY, SHOAL, run, spawn, wait_for, wait_for_start
from test_local import Local, fill

BUILD = Path(os.environ.get("SHOAL_BUILD", SHOAL.parent))
pytestmark = pytest.mark.skipif(
    not (BUILD / "CPackConfig.cmake").exists(), reason="the program lies outside its build folder"
)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder])
    [deb] = folder.glob("shoal_*.deb")
    return deb


def check_contents(package, root):
    assert re.match(
        r"postgresql-client, .*libpq5", run(["dpkg-deb", "-f", package, "Depends"]).stdout
    )
    assert run(["dpkg-deb", "-f", package, "Recommends"]).stdout == "postgresql\n"
    settings = run(["dpkg-deb", "--info", package, "conffiles"]).stdout.split()
    assert sorted(root.glob("etc/shoal/*")) == [root / name.lstrip("/") for name in settings]
    assert (root / "etc/shoal/environment").stat().st_mode & 0o777 == 0o600
    assert (root / "usr/share/doc/shoal/docs/install.md").exists()
    manual = run(["zcat", root / "usr/share/man/man1/shoal.1.gz"]).stdout
    commands = re.findall(r'^\.TP\n\.BI? "?shoal (\w+)', manual, re.MULTILINE)
    assert "serve" in commands
    for command in commands:
        assert f"shoal {command} " in run([root / "usr/bin/shoal", command, "--help"]).stdout


def check_service(root, home_url, password, log):
    """Runs the unit's commands as systemd would, but on a free port."""
    lines = (root / "usr/lib/systemd/system/shoal.service").read_text().replace("$$", "$")
    unit = dict(re.findall(r"^(\w+)=(.*)", lines.replace("/etc/", f"{root}/etc/"), re.MULTILINE))
    env = {"PATH": f"{root}/usr/bin:{os.defpath}", "SHOAL_URL": home_url, "PGPASSWORD": password}
    condition = shlex.split(unit["ExecCondition"])
    assert run(condition, {"SHOAL_URL": ""}, check=False).returncode == 1
    run(condition, env)
    start = shlex.split(unit["ExecStart"].replace("${SHOAL_URL}", home_url))
    router = spawn([*start, "--listen", "127.0.0.1:0"], log, env)
    try:
        wait_for_start(router, log, lambda: "listening on" in log.read_text())
        config = root / "etc/shoal/shoal.toml"
        config.write_text(config.read_text().replace("#pool_size = 32", "pool_size = 8"))
        run(shlex.split(unit["ExecReload"]), {"MAINPID": str(router.pid)})
        wait_for(lambda: "new values of pool_size" in log.read_text(), "the reload")
    finally:
        router.send_signal(signal.SIGTERM)
    assert router.wait() == 0


def test_the_package_runs_outside_the_checkout(package, tmp_path):
    root = tmp_path / "root"
    assert not root.is_relative_to(REPOSITORY)
    run(["dpkg-deb", "--extract", package, root])
    check_contents(package, root)
    with contextlib.closing(Local(tmp_path, root / "usr/bin/shoal")) as local:
        router = local.start("--shards", 2)
        fill(router)
        assert router.value("SELECT count(*) FROM t") == 40
        home_url = f"postgresql://postgres@127.0.0.1:{local.shard_ports()[0]}/postgres"
        check_service(root, home_url, router.password, tmp_path / "service.log")
        local.stop()


def test_install_keeps_to_its_prefix(tmp_path):
    run(["cmake", "--install", BUILD, "--prefix", "/opt/shoal"], {"DESTDIR": str(tmp_path)})
    assert [folder.name for folder in tmp_path.iterdir()] == ["opt"]
    installed = run([tmp_path / "opt/shoal/bin/shoal", "--version"])
    assert installed.stdout == run([SHOAL, "--version"]).stdout
