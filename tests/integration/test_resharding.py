"""Grows, shrinks and reverts a cluster under traffic through two routers, and under faults."""

import contextlib

import pytest

from harness.bank import Bank
from harness.jobs import await_job, clean_up, finish
from harness.observe import assert_placed
from harness.process import wait_for


def owners(router):
    return dict(router.sql("SELECT id, shoal.shard_for('accounts', id::text) FROM accounts"))


def check_end(cluster, bank):
    router = bank.routers[0]
    bank.check(router)
    clean_up(cluster, router)
    cluster.router, cluster.extra_routers = router, [cluster.router, *cluster.extra_routers]
    cluster.extra_routers.remove(router)
    for table, key in ("accounts", "id"), ("entries", "account"), ("photos", "account"):
        assert_placed(cluster, table, key)
    bank.check(router)


@pytest.mark.timeout(180)
def test_clients_notice_nothing(new_cluster):
    cluster = new_cluster(2)
    router = cluster.router
    with contextlib.closing(Bank(cluster, [router, cluster.start_router()])) as bank:
        bank.await_rounds()
        cluster.add_shard(cluster.start_server())
        on_two = owners(router)
        grown = finish(router, "rebalance()")
        on_three = owners(router)
        assert {on_three[key] for key in on_two if on_two[key] != on_three[key]} == {"s2"}
        bank.await_rounds()

        reverted = finish(router, f"revert({grown})")
        assert owners(router) == on_two
        assert router.value("SELECT copied_bytes FROM shoal.jobs WHERE id = %s", [reverted]) == 0
        bank.await_rounds()

        finish(router, "rebalance()")
        finish(router, "drain_shard('s1')")
        assert set(owners(router).values()) == {"s0", "s2"}
        clean_up(cluster)
        bank.await_rounds()
        check_end(cluster, bank)
    assert bank.errors == []


class Faults:
    """Holds a job in each phase, and harms a process there."""

    def __init__(self, cluster, bank):
        self.cluster, self.bank = cluster, bank

    def runner(self):
        host = wait_for(lambda: self.cluster.home.sql(RUNNER), "a runner")[0][0]
        return next(r for r in self.bank.routers if f"(pid {r.process.pid})" in host)

    def replace(self, router):
        others = [other for other in self.bank.routers if other is not router]
        self.bank.routers = [*others, self.cluster.start_router()]

    def kill_runner(self):
        runner = self.runner()
        runner.kill()
        self.replace(runner)

    def freeze_runner(self):
        runner = self.runner()
        runner.freeze()
        wait_for(lambda: self.runner() is not runner, "another router to take over")
        runner.thaw()

    def restart(self, shard):
        self.cluster.shards[shard].crash()
        self.cluster.shards[shard].start()

    def restart_source(self):
        self.restart(1)

    def restart_target(self):
        self.restart(2)

    def restart_home(self):
        self.restart(0)

    @contextlib.contextmanager
    def holding(self, shard, sql):
        with contextlib.closing(self.cluster.shards[shard].connect()) as holder:
            holder.execute(f"BEGIN; {sql}")
            yield holder

    def strike(self, job, condition, fault):
        await_job(self.cluster.home, job, condition)
        getattr(self, fault)()
        self.bank.await_rounds()


RUNNER = "SELECT host FROM shoal.live_backend JOIN shoal.router ON id = router WHERE seat = 'jobs'"
NO_CHANGES = "LOCK shoal.cluster IN ROW SHARE MODE"
LAST_WAVE = "SELECT shoal.enter(ARRAY[max(id)::int]) FROM shoal.move WHERE source = 1"
# For each phase, the fault of the first run and that of the second.
FAULTS = {
    "planning": ("kill_runner", "restart_source"),
    "copying": ("freeze_runner", "restart_target"),
    "verifying": ("restart_target", "kill_runner"),
    "switching": ("kill_runner", "freeze_runner"),
    "keeping": ("restart_source", "restart_home"),
    "reverting": ("restart_target", "restart_source"),
    "cleaning": ("kill_runner", "restart_target"),
}


@pytest.mark.timeout(240)
@pytest.mark.parametrize("run", [0, 1], ids=["first", "second"])
def test_a_fault_in_each_phase_loses_nothing(new_cluster, run):
    fault_in = {phase: faults[run] for phase, faults in FAULTS.items()}
    cluster = new_cluster(2)
    home = cluster.home
    with contextlib.closing(Bank(cluster, [cluster.router, cluster.start_router()])) as bank:
        faults = Faults(cluster, bank)
        cluster.add_shard(cluster.start_server())
        on_two = owners(cluster.router)

        with cluster.router.connect() as admin, admin.transaction():
            job = admin.execute("SELECT shoal.rebalance(max_rate => '300kB')").fetchone()[0]
            admin.execute("SELECT shoal.pause(%s)", [job])
        with faults.holding(0, NO_CHANGES):
            cluster.router.sql("SELECT shoal.resume(%s)", [job])
            faults.strike(job, "phase = 'planning'", fault_in["planning"])
        await_job(home, job, "copied_bytes > 0")
        with faults.holding(0, NO_CHANGES) as holder:
            faults.strike(job, "copied_bytes > 0", fault_in["copying"])
            faults.strike(job, "phase = 'verifying'", fault_in["verifying"])
            with faults.holding(1, LAST_WAVE):
                holder.close()
                faults.strike(job, "switched_waves > 0", fault_in["switching"])
        faults.strike(job, "phase = 'keeping'", fault_in["keeping"])
        assert "s2" in owners(bank.routers[0]).values()

        with faults.holding(2, "LOCK shoal.gate IN ACCESS SHARE MODE"):
            back = bank.routers[0].value("SELECT shoal.revert(%s)", [job])
            faults.strike(back, "phase = 'switching'", fault_in["reverting"])
        bank.routers[0].sql("SELECT shoal.wait(%s)", [back])
        assert owners(bank.routers[0]) == on_two

        with faults.holding(2, "LOCK shoal.spare IN SHARE MODE"):
            bank.routers[0].sql("SELECT shoal.cleanup(%s)", [back])
            faults.strike(back, "phase = 'cleaning'", fault_in["cleaning"])
        check_end(cluster, bank)
