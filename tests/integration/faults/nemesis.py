"""The faults. Each is a context manager that harms one target, and mends it on the way out."""

import contextlib
import random
import time

import psycopg

from harness.process import wait_for

# Longer than a router may stay silent before the others cut it off.
LONG_SECONDS = 6.5


class Nemesis:
    """Never kills the first router, so that its memory and descriptors can be watched."""

    def __init__(self, cluster, traffic, dice):
        self.cluster, self.traffic, self.dice = cluster, traffic, dice
        self.router_faults = self.deck(self.kill_router, self.freeze_router, self.stop_router)
        self.shard_faults = self.deck(
            self.crash_server,
            self.freeze_server,
            self.disconnect_server,
            self.fill_disk,
            self.fail_over,
        )

    def deck(self, *faults):
        """Deals each fault once before any comes again."""
        while True:
            yield from self.dice.sample(faults, len(faults))

    def strike(self, long_share):
        """Overlaps faults on a router and on one or two shards, and names them."""
        dice = self.dice
        shards = dice.sample(range(len(self.cluster.shards)), dice.choice([1, 2]))
        faults = [(next(self.shard_faults), shard) for shard in shards]
        # The router is mended last, since a new one needs the home shard.
        faults.insert(0, (next(self.router_faults), dice.randrange(len(self.traffic.routers))))
        with contextlib.ExitStack() as stack:
            for fault, target in faults:
                stack.enter_context(fault(target))
                time.sleep(dice.uniform(0, 0.1))
            time.sleep(LONG_SECONDS if dice.random() < long_share else dice.uniform(0, 0.6))
        return [(fault.__name__, target) for fault, target in faults]

    @contextlib.contextmanager
    def replacing(self, index):
        index = max(index, 1)
        router = self.traffic.routers[index]
        yield router
        self.cluster.extra_routers.remove(router)
        router.close()
        self.traffic.routers[index] = self.cluster.start_router()

    @contextlib.contextmanager
    def kill_router(self, index):
        with self.replacing(index) as router:
            router.kill()
            yield

    @contextlib.contextmanager
    def stop_router(self, index):
        with self.replacing(index) as router:
            router.process.terminate()
            yield

    @contextlib.contextmanager
    def freeze_router(self, index):
        self.traffic.routers[index].freeze()
        yield
        self.traffic.routers[index].thaw()

    def some_server(self, shard):
        return self.dice.choices([self.cluster.shards, self.cluster.replicas], [3, 1])[0][shard]

    @contextlib.contextmanager
    def crash_server(self, shard):
        server = self.some_server(shard)
        server.crash()
        yield
        server.start()

    @contextlib.contextmanager
    def freeze_server(self, shard):
        server = self.some_server(shard)
        server.freeze()
        yield
        server.thaw()

    @contextlib.contextmanager
    def disconnect_server(self, shard):
        wire = self.some_server(shard).wire
        share_lost = self.dice.choice([0.3, 1])
        wire.stall()
        yield
        wire.mend(random, share_lost)

    @contextlib.contextmanager
    def fill_disk(self, shard):
        server = self.cluster.shards[shard]
        server.disk.fill()
        # With no room for the log's next file, the server panics.
        if self.dice.random() < 0.5:
            with contextlib.suppress(psycopg.Error):
                server.sql("SELECT pg_switch_wal()")
        yield
        server.disk.clear()
        wait_for(lambda: server.process.poll() is not None or server.is_ready(), "room to count")
        if server.process.poll() is not None:
            server.start()

    @contextlib.contextmanager
    def fail_over(self, shard):
        """The old primary is dead, frozen, or still takes statements."""
        old = self.cluster.shards[shard]
        self.dice.choice([old.crash, old.freeze, lambda: None])()
        self.cluster.replicas[shard].promote()
        yield
        self.cluster.swap_roles(shard)
