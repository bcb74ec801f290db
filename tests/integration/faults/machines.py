"""Servers that each have a disk that can fill, and a wire to the routers that can break."""

import contextlib
import copy
import os
import random
import shutil
import signal

from harness.cluster import Cluster
from harness.postgres import Server
from harness.process import free_port, freeze_family, run, spawn, wait_for_start

DISK_SIZE = "2g"


class Disk:
    """A file system in memory. Mounting takes a mount namespace of one's own."""

    def __init__(self, path):
        self.path = path
        run(["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "disk", path])

    def resize(self, size):
        return run(["mount", "-o", f"remount,size={size}", self.path], check=False).returncode == 0

    def fill(self):
        # A size below what is in use is refused, and that changes all the time.
        while not self.resize(shutil.disk_usage(self.path).used + 2**20):
            pass
        with contextlib.suppress(OSError), (self.path / "filler").open("wb", 0) as filler:
            while True:
                filler.write(bytes(4096))

    def clear(self):
        assert self.resize(DISK_SIZE)
        (self.path / "filler").unlink(missing_ok=True)

    def close(self):
        run(["umount", "--lazy", self.path])


class Wire:
    """A relay on loopback, with a process for each connection."""

    def __init__(self, target_port, log):
        self.port = free_port()
        listen = f"TCP-LISTEN:{self.port},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=512"
        command = ["socat", "-d", "-d", listen, f"TCP:127.0.0.1:{target_port},nodelay"]
        self.process = spawn(command, log)
        self.stalled = []
        wait_for_start(self.process, log, lambda: "listening on" in log.read_text())

    def stall(self):
        """Nothing passes, and nobody is told."""
        self.stalled = freeze_family(self.process.pid)

    def mend(self, dice, share_lost):
        """Ends a stall. Some connections are lost, with whatever was under way on them."""
        while len(self.stalled) > 1:
            is_lost = dice.random() < share_lost
            os.kill(self.stalled.pop(), signal.SIGKILL if is_lost else signal.SIGCONT)
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.stall()
        self.mend(random, share_lost=1)
        self.process.kill()
        self.process.wait()


class Machine(Server):
    """Routers come through the wire. Replicas and tests reach the server directly."""

    def __init__(self, workspace, name, settings, primary=None):
        self.logs = workspace.folder(name)
        self.disk = Disk(workspace.folder(f"{name}-disk"))
        self.wire = None
        on_disk = copy.copy(workspace)
        on_disk.path = self.disk.path
        super().__init__(on_disk, name, settings, primary)

    def start(self):
        self.log = self.logs / "log"
        self.wire = self.wire or Wire(self.port, self.logs / "wire.log")
        super().start()

    @property
    def url(self):
        return super().url.replace(f":{self.port}/", f":{self.wire.port}/")

    def connect(self, **options):
        return super().connect(port=self.port, **options)

    def close(self):
        super().close()
        self.wire.close()
        self.disk.close()


class FragileCluster(Cluster):
    """Each shard has a synchronous replica, in `replicas` under the same index."""

    server_type = Machine

    def __init__(self, workspace, settings, shards):
        super().__init__(workspace, settings, shards)
        self.names = [shard.name for shard in self.shards]
        self.replicas = [self.start_replica(shard, synchronous=True) for shard in self.shards]
        for name, replica in zip(self.names, self.replicas, strict=True):
            self.router.sql("SELECT shoal.add_replica(%s, %s)", [name, replica.url])

    def swap_roles(self, index):
        """Follows a promotion: the old primary becomes the new one's synchronous replica."""
        old, new = self.shards[index], self.replicas[index]
        self.shards[index], self.replicas[index] = new, old
        self.home = self.shards[0]
        old.become_replica_of(new)
        new.require_replicas(old)
        old.catch_up_with(new)
