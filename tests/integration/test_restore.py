"""Every shard is restored from a base backup and archived WAL to a point of shoal.restore_point."""

import contextlib
import shutil
import types

import pytest
from psycopg import errors

from harness import jobs
from harness.bank import ACCOUNTS, Bank
from harness.cluster import Cluster, Router
from harness.observe import assert_placed
from harness.postgres import FAST_SETTINGS, PASSWORD, PROGRAMS, Server
from harness.process import SERVER_ACCOUNT, SHOAL, run, spawn, wait_for

pytestmark = pytest.mark.timeout(240)


class Backup:
    def __init__(self, workspace, server):
        self.workspace, self.server = workspace, server
        self.archive, self.base = workspace.folder("archive"), workspace.folder("base") / "data"
        part = self.archive / "part"
        server.configure(archive_command=f"cp %p {part} && mv {part} {self.archive}/%f")
        command = [PROGRAMS / "pg_basebackup", "-D", self.base, "--no-sync", "--checkpoint=fast"]
        command += ["--no-manifest", "--wal-method=none"]
        assert spawn(command, server.log, server.env, SERVER_ACCOUNT).wait() == 0

    def restore(self, stack, **target):
        """Passes for a workspace, whose template a server copies."""
        (self.base / "recovery.signal").touch()
        source = types.SimpleNamespace(folder=self.workspace.folder, template=self.base)
        settings = {
            "restore_command": f"cp {self.archive}/%f %p",
            "recovery_target_action": "promote",
        }
        server = Server(source, self.server.name, FAST_SETTINGS | settings | target)
        stack.callback(server.close)
        wait_for(lambda: not server.value("SELECT pg_is_in_recovery()"), "the recovery", 60)
        return server


def shoal(*arguments):
    return run([SHOAL, *arguments], {"PGPASSWORD": PASSWORD}, check=False)


def finish_restore(servers, *options):
    shards = [word for s in servers[1:] for word in ("--shard", f"{s.name}={s.url}")]
    return shoal("restore", servers[0].url, *shards, *options)


def refusal_to_serve(home):
    done = shoal("serve", home.url, "--listen", "127.0.0.1:0")
    assert done.returncode == 1
    return done.stderr


@pytest.fixture(scope="module")
def history(workspace):
    """Two points under traffic: one with a transaction in doubt, and one during a move."""
    with contextlib.ExitStack() as stack:
        settings = FAST_SETTINGS | {"archive_mode": "on"}
        cluster = stack.enter_context(contextlib.closing(Cluster(workspace, settings, 3)))
        router = cluster.router
        bank = stack.enter_context(contextlib.closing(Bank(cluster, [router])))
        router.sql(
            "CREATE TABLE notes (id serial PRIMARY KEY); SELECT shoal.distribute('notes', 'id')"
        )
        backups = [Backup(workspace, shard) for shard in cluster.shards]
        points = {}

        def make_point(name):
            bank.await_rounds()
            router.sql("INSERT INTO notes SELECT FROM generate_series(1, 50)")
            before = set(bank.acknowledged)
            router.sql("SELECT shoal.restore_point(%s)", [name])
            points[name] = types.SimpleNamespace(before=before, first_after=next(bank.numbers))

        # This one is prepared at the first point, and commits only afterwards.
        undecided = cluster.keys("accounts")[1]
        cluster.shards[1].sql(
            f"BEGIN; INSERT INTO photos VALUES ({undecided}, 99, '');"
            "PREPARE TRANSACTION 'shoal:0:late'"
        )
        with cluster.home.connect(autocommit=False) as decider:
            decider.execute("SELECT shoal.decide(secret, 'shoal:0:late') FROM shoal.cluster")
            make_point("calm")
            decider.rollback()
        wait_for(lambda: not cluster.shards[1].sql("TABLE shoal.prepared"), "recovery")

        with cluster.shards[2].connect() as source:
            job = jobs.gated_job(cluster, source, "drain_shard('s2')")
            make_point("moving")
        router.sql("SELECT shoal.wait(%s)", [job])
        bank.check(router)
        assert not bank.errors
        for shard, file in router.sql("SELECT shard, wal_file FROM shoal.restore_points"):
            wait_for((backups[int(shard[1:])].archive / file).exists, "the archive")
        yield types.SimpleNamespace(
            cluster=cluster, bank=bank, backups=backups, points=points, job=job
        )
        for backup in backups:
            shutil.rmtree(backup.base)


@pytest.mark.parametrize("name", ["calm", "moving"])
def test_restore(history, workspace, name):
    original = history.cluster
    identity = "SELECT c::text, s::text FROM shoal.cluster c, shoal.shard s ORDER BY s.id"
    identities = [shard.sql(identity) for shard in original.shards]
    with contextlib.ExitStack() as stack:
        servers = [backup.restore(stack, recovery_target_name=name) for backup in history.backups]
        assert f'stands at restore point "{name}"' in refusal_to_serve(servers[0])
        assert '"s2" has been given no server' in finish_restore(servers[:2]).stderr
        assert "a router is using" in finish_restore([*servers[:2], original.shards[2]]).stderr
        assert "a router is using" in finish_restore(original.shards, "--without-point").stderr
        if name == "calm":
            assert servers[1].sql("SELECT FROM shoal.prepared WHERE gid = 'shoal:0:late'")
        else:
            wrong = history.backups[1].restore(stack, recovery_target_name="calm")
            assert (
                'not been restored to "moving"'
                in finish_restore([servers[0], wrong, servers[2]]).stderr
            )
        done = finish_restore(servers)
        assert done.returncode == 0 and f'as of "{name}"' in done.stdout, done.stderr
        assert not any(server.sql("TABLE shoal.prepared") for server in servers)

        router = Router(servers[0], workspace.folder("router"), "")
        stack.callback(router.close)
        if name == "moving":
            router.sql("SELECT shoal.wait(%s)", [history.job])
            jobs.clean_up(types.SimpleNamespace(router=router, shards=servers))
            assert servers[2].value("SELECT count(*) FROM accounts") == 0
        for table, key in ("accounts", "id"), ("entries", "account"):
            assert_placed(types.SimpleNamespace(router=router, shards=servers), table, key)
        transfers = router.sql("SELECT transfer, count(*), sum(amount) FROM entries GROUP BY 1")
        assert {row[1:] for row in transfers} == {(2, 0)}
        point, kept = history.points[name], {row[0] for row in transfers}
        assert point.before <= kept and max(kept) < point.first_after
        entered = dict(router.sql("SELECT account, sum(amount) FROM entries GROUP BY 1"))
        balances = router.sql("SELECT id, balance FROM accounts ORDER BY id")
        assert balances == [(n, entered.get(n, 0)) for n in range(1, ACCOUNTS + 1)]
        assert router.value("SELECT count(*) FROM photos") == ACCOUNTS * 10

        router.sql("INSERT INTO notes SELECT FROM generate_series(1, 50)")
        router.sql("UPDATE accounts SET balance = 0; DROP TABLE photos")
        assert all(
            shard.value("SELECT count(*) FROM shoal.router") == 1 for shard in original.shards
        )
    assert identities == [shard.sql(identity) for shard in original.shards]
    history.bank.check(original.router)


def test_bad_calls(history):
    router = history.cluster.router
    for name, error in [
        ("calm", errors.DuplicateObject),
        (None, errors.InvalidParameterValue),
        ("", errors.InvalidParameterValue),
        ("é" * 32, errors.InvalidParameterValue),
    ]:
        with pytest.raises(error):
            router.sql("SELECT shoal.restore_point(%s)", [name])
    with pytest.raises(errors.FeatureNotSupported):
        history.cluster.home.sql("SELECT shoal.restore_point('direct')")
    with pytest.raises(errors.InsufficientPrivilege):
        router.sql("SET ROLE pg_monitor; SELECT shoal.restore_point('unfit')")

    router.sql("BEGIN; SELECT shoal.restore_point('it''s'); ROLLBACK")
    router.sql("BEGIN; SELECT shoal.restore_point('it''s'); COMMIT")
    assert router.value("SELECT count(*) FROM shoal.restore_points WHERE name = 'it''s'") == 3
    history.cluster.shards[2].crash()
    with pytest.raises(errors.Error, match='could not make restore point "partial"'):
        router.sql("SELECT shoal.restore_point('partial')")
    assert not router.sql("SELECT FROM shoal.restore_points WHERE name = 'partial'")
    assert not any(shard.sql("TABLE shoal.restore_mark") for shard in history.cluster.shards[:2])


def test_a_copy_of_home_from_no_point_is_not_served(history):
    """Comes last, as it ends the original."""
    with contextlib.ExitStack() as stack:
        copy = history.backups[0].restore(stack, recovery_target="immediate")
        assert "the server that its catalog names is running too" in refusal_to_serve(copy)
        history.cluster.home.crash()
        assert "it has a new timeline" in refusal_to_serve(copy)
