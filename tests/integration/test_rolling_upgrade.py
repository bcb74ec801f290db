"""Routers are replaced one at a time. tests/next_release makes this program a later one."""

import contextlib

import psycopg
import pytest

from harness.bank import Bank
from harness.cluster import Router
from harness.postgres import PASSWORD
from harness.process import SHOAL, run, wait_for

NEXT = SHOAL.with_name("shoal_next")
pytestmark = pytest.mark.timeout(240)


def release(later, oldest):
    return {"NEXT_FORMAT": str(later), "NEXT_OLDEST": str(oldest), "PGPASSWORD": PASSWORD}


def start(cluster, later, oldest):
    folder = cluster.workspace.folder("router")
    router = Router(cluster.home, folder, "", program=NEXT, env=release(later, oldest))
    cluster.extra_routers.append(router)
    return router


def refusal(cluster, program, env):
    done = run([program, "serve", cluster.home.url, "--listen", "127.0.0.1:0"], env, check=False)
    assert done.returncode == 1
    return done.stderr


def test_routers_are_replaced_under_traffic(new_cluster, new_server):
    cluster = new_cluster(2)
    old = cluster.router
    present = cluster.home.value("SELECT format FROM shoal.cluster")

    def formats():
        return {s.value("SELECT format FROM shoal.cluster") - present for s in cluster.shards}

    old.sql("GRANT SELECT ON shoal.tables TO PUBLIC")
    with contextlib.closing(Bank(cluster, [old])) as bank:
        # It has been through the guards, and keeps its locks throughout.
        lasting = old.connect(autocommit=False)
        lasting.execute("INSERT INTO photos SELECT n, 11, '' FROM generate_series(1, 9) n")
        bank.await_rounds()
        new = start(cluster, later=1, oldest=0)
        assert formats() == {1} and new.value("SELECT shoal.count_novelties()") == 0
        assert new.value("SELECT has_table_privilege('public', 'shoal.tables', 'SELECT')")
        lasting.execute("DELETE FROM photos WHERE n = 11")
        lasting.commit()

        # The old release can still be started, and change the schema.
        again = cluster.start_router()
        bank.routers = [old, new, again]
        again.sql("ALTER TABLE photos ADD caption text")
        bank.await_rounds()
        bank.check(new)
        assert not bank.errors
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="later release"):
        old.sql("SELECT shoal.add_shard('s2', %s)", [new_server("s2").url])

    assert "too old for this release" in refusal(cluster, NEXT, release(later=2, oldest=1))
    assert "Stop all" in refusal(cluster, NEXT, release(later=2, oldest=2))
    assert formats() == {1}

    # One that is frozen is passed over, and gives up when it thaws.
    cluster.extra_routers.remove(again)
    again.close()
    held = old.connect()
    old.freeze()
    live = "SELECT count(*) FROM shoal.routers WHERE is_live"
    wait_for(lambda: all(s.value(live) == 1 for s in cluster.shards), "the old router's silence")
    newest = start(cluster, later=2, oldest=1)
    old.thaw()
    with pytest.raises(psycopg.Error):
        held.execute("UPDATE accounts SET visits = -1")
    assert old.process.wait(60) == 1 and "needs a later release" in old.log.read_text()
    old.killed = True
    assert "needs a later release" in refusal(cluster, SHOAL, {"PGPASSWORD": PASSWORD})
    assert formats() == {2}
    bank.check(new)
    bank.check(newest)
