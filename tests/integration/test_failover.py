"""Routers follow promotions, and shun deposed primaries."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psycopg
import pytest

from harness import wire
from harness.bank import Bank
from harness.cluster import Router
from harness.jobs import clean_up, gated_job
from harness.observe import stored_rows, wait_for_event
from harness.process import wait_for
from harness.switch import Switch

NOTES = "CREATE TABLE notes (k int, n int); SELECT shoal.distribute('notes', 'k')"


def add_replica(cluster, index, synchronous=False):
    replica = cluster.start_replica(cluster.shards[index], synchronous)
    cluster.router.sql("SELECT shoal.add_replica(%s, %s)", [f"s{index}", replica.url])
    return replica


def promote(cluster, index, replica):
    replica.promote()
    replica.name = f"s{index}"
    cluster.shards[index] = replica
    cluster.home = cluster.shards[0]


def await_replicas(router, *rows):
    shown = "SELECT shard, url, state FROM shoal.replicas"
    wait_for(lambda: set(router.sql(shown)) == set(rows), f"shoal.replicas to show {rows}")


def await_failovers(router, count):
    wait_for(lambda: router.log.read_text().count("has a new primary") == count, "the failover")


def refusal(router, sql, parameters=None):
    with pytest.raises(psycopg.Error) as raised:
        router.sql(sql, parameters)
    return f"{raised.value.sqlstate} {raised.value.diag.message_primary}"


def router_at(cluster, *servers):
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
    door = SimpleNamespace(
        url=f"postgresql://postgres@{hosts}/postgres", password=cluster.home.password
    )
    cluster.extra_routers.append(Router(door, cluster.workspace.folder("router"), ""))
    return cluster.extra_routers[-1]


def test_a_promoted_replica_deposes_a_primary_that_runs_on(new_cluster):
    cluster = new_cluster(2)
    router, old = cluster.router, cluster.shards[1]
    router.sql(NOTES)
    at_home, key = cluster.keys("notes")
    replica, twin = cluster.start_replica(old), cluster.start_replica(old)

    add, remove = "SELECT shoal.add_replica(%s, %s)", "SELECT shoal.remove_replica(%s, %s)"
    assert refusal(router, add, ["s9", replica.url]).startswith("42704")
    assert refusal(router, add, ["s1", cluster.home.url]).endswith("is not a standby")
    assert refusal(router, add, ["s0", replica.url]).endswith("another shard or cluster")
    assert refusal(router, add, ["s1", replica.url[:-8] + "template1"]).endswith("the shard's")
    assert refusal(router, remove, ["s1", replica.url]).startswith("42704")
    router.sql(add, ["s1", replica.url.replace("postgres@", "postgres:hidden@")])
    router.sql(add, ["s1", twin.url])
    assert refusal(router, add, ["s1", twin.url]).startswith("42710")
    assert refusal(router, remove, ["s1", old.url]).startswith("55000")
    await_replicas(router, ("s1", replica.url, "replica"), ("s1", twin.url, "replica"))

    open_writer = wire.Client(router)
    open_writer.ok(f"BEGIN; INSERT INTO notes VALUES ({key}, 1)")
    promote(cluster, 1, replica)
    await_failovers(router, 1)
    assert wire.error(open_writer.exchange(wire.query("COMMIT")))["C"].startswith("08")
    twin.promote()  # To the same timeline.
    await_replicas(router, ("s1", old.url, "deposed"), ("s1", twin.url, "deposed"))
    insert = "INSERT INTO notes VALUES (%s, %s)"
    router.sql(insert, [key, 2])
    assert router.value("SELECT url FROM shoal.shards WHERE id = 1") == replica.url

    # Only home can tell this router that the servers that answer are not the primary.
    replica.crash()
    late = cluster.start_router(failover_timeout=1)
    assert refusal(late, insert, [key, 3]).startswith('08001 could not connect to shard "s1"')
    late.sql(insert, [at_home, 4])
    replica.start()
    assert router.sql("SELECT n FROM notes ORDER BY n") == [(2,), (4,)]
    assert old.sql("TABLE notes") == twin.sql("TABLE notes") == []

    twin.sql("SELECT shoal.declare_primary()")
    await_failovers(router, 2)
    await_replicas(router, ("s1", old.url, "deposed"), ("s1", replica.url, "deposed"))
    router.sql(remove, ["s1", old.url])
    await_replicas(router, ("s1", replica.url, "deposed"))
    assert router.sql("SELECT n FROM notes") == [(4,)]


def test_home_s_servers_can_be_removed(new_cluster):
    cluster = new_cluster(1)
    first, heir, trial = cluster.home, add_replica(cluster, 0), add_replica(cluster, 0)
    router = router_at(cluster, first, trial)
    remove = "SELECT shoal.remove_replica('s0', %s)"
    router.sql(remove, [trial.url])
    trial.promote()
    wait_for(
        lambda: not trial.sql("SELECT FROM pg_stat_activity WHERE query ~ 'shoal[.]probe'"), "quiet"
    )
    router.sql("CREATE TABLE kept ()")
    assert first.sql("TABLE kept") == []

    first_url = router.value("SELECT url FROM shoal.shards")
    heir.catch_up_with(first)
    first.crash()
    promote(cluster, 0, heir)
    await_replicas(router, ("s0", first_url, "down"))
    router.sql(remove, [first_url])
    assert router.sql("TABLE kept") == cluster.router.sql("TABLE kept") == []


def test_an_address_comes_to_lead_to_the_promoted_server(new_cluster):
    cluster = new_cluster(1)
    router, old = cluster.router, cluster.start_server()
    with contextlib.closing(Switch(old)) as switch, ThreadPoolExecutor() as pool:
        router.sql("SELECT shoal.add_shard('s1', %s)", [switch.url])
        router.sql(NOTES)
        insert = f"INSERT INTO notes VALUES ({cluster.keys('notes')[1]}, %s)"
        replica = cluster.start_replica(old, synchronous=True)
        router.sql(insert, [1])

        # A commit that no standby has confirmed is neither acknowledged nor repeated.
        replica.promote()
        for level in "notice", "error":
            cancelled = router.connect(options=f"-c client_min_messages={level}")
            doubt = pool.submit(cancelled.execute, insert, [2])
            wait_for_event([old], "SyncRep", 1)
            cancelled.cancel()
            assert doubt.exception().sqlstate == "08007"
        # A session that does without standbys cannot do so for part of a commit.
        hasty = router.connect(options="-c synchronous_commit=local")
        both = "INSERT INTO notes VALUES ({}, 3), ({}, 3)".format(*cluster.keys("notes"))
        doubts = [pool.submit(router.sql, insert, [3]), pool.submit(hasty.execute, both)]
        wait_for_event([old], "SyncRep", 2)
        switch.target = replica
        assert all(doubt.exception().sqlstate.startswith("08") for doubt in doubts)
        router.sql(insert, [4])

        # The name flaps, and the router needs new connections.
        switch.target = old
        replica.sql("SELECT pg_terminate_backend(pid, 10000) FROM shoal.live_backend")
        impatient = router.connect(options="-c statement_timeout=300")
        with pytest.raises(psycopg.errors.QueryCanceled):
            impatient.execute(insert, [5])
        held = pool.submit(router.sql, insert, [6])
        switch.target = replica
        held.result()
        assert replica.sql("SELECT n FROM notes ORDER BY n") == [(1,), (4,), (6,)]
        assert old.sql("SELECT n FROM notes WHERE n > 3") == []


def test_traffic_a_move_and_a_copy_outlast_failovers(new_cluster):
    cluster = new_cluster(2)
    router, (old_home, old) = cluster.router, cluster.shards
    with contextlib.closing(Bank(cluster, [router])) as bank:
        router.sql("SELECT shoal.wait(shoal.create_copy('by_n', 'photos', 'n'))")
        cluster.add_shard(cluster.start_server())
        replicas = [add_replica(cluster, index, synchronous=True) for index in (0, 1)]
        job = gated_job(cluster, old.connect(), "rebalance()")
        router.sql("SELECT shoal.pause(%s)", [job])

        old.freeze()
        promote(cluster, 1, replicas[1])
        bank.await_rounds()
        old.thaw()
        old_home.crash()
        promote(cluster, 0, replicas[0])
        bank.await_rounds()

        old_home.start()
        routers = [router_at(cluster, old_home), router_at(cluster, old_home, cluster.home)]
        for number, late in enumerate(routers):
            late.sql(f"CREATE TABLE made_{number} ()")
        assert old_home.value("SELECT count(*) FROM pg_class WHERE relname ~ '^made_'") == 0
        assert old_home.value("SELECT count(*) FROM shoal.router") == 1

        router.sql("SELECT shoal.resume(%s)", [job])
        router.sql("SELECT shoal.wait(%s)", [job])
        bank.check(router)
    router.sql("UPDATE photos SET bytes = 'new' WHERE account = 7")
    copied = "SELECT count(*), count(*) FILTER (WHERE bytes = 'new') FROM by_n"
    wait_for(lambda: router.sql(copied) == [(4000, 10)], "the copy")
    wait_for(lambda: not any(stored_rows(cluster, "TABLE pg_prepared_xacts")), "recovery")
    router.sql("DROP TABLE by_n")
    wait_for(lambda: not cluster.home.value("SELECT shoal.has_copy_work()"), "the slots to go")
    clean_up(cluster)


def test_a_commit_that_an_asynchronous_replica_lacks(new_cluster):
    cluster = new_cluster(2)
    router, old = cluster.router, cluster.shards[1]
    router.sql(NOTES)
    both = "INSERT INTO notes VALUES ({}, %(n)s), ({}, %(n)s)".format(*cluster.keys("notes"))
    replica = add_replica(cluster, 1)
    router.sql(both, {"n": 1})
    replica.catch_up_with(old)
    replica.crash()
    router.sql(both, {"n": 10})
    old.crash()
    replica.start()
    promote(cluster, 1, replica)

    with pytest.raises(psycopg.Error, match="accept_lost_commits") as raised:
        router.sql("SELECT sum(n) FROM notes")
    assert raised.value.sqlstate == "XX001"
    router.sql("SELECT shoal.accept_lost_commits()")
    router.sql(both, {"n": 100})
    assert router.value("SELECT sum(n) FROM notes") == 212
