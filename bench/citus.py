"""A Citus cluster that is already running."""

import psycopg
from psycopg.conninfo import make_conninfo

from harness.dataset import Placement, Unsharded
from harness.postgres import Endpoint

SCHEMA = "shoal_bench"
SETTINGS = {
    "search_path": SCHEMA,
    # Without this, Citus refuses joins that do not follow the key.
    "citus.enable_repartition_joins": "on",
}


class Citus(Endpoint):
    """Its coordinator. Tables go in a schema of their own, which `close` drops."""

    def __init__(self, url: str, shards: int) -> None:
        settings = SETTINGS | {"citus.shard_count": str(shards)}
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        self.conninfo = make_conninfo(url, options=options, sslmode="disable")
        with psycopg.connect(self.conninfo) as probe:
            super().__init__(probe.info.port, probe.info.password)
        self.version = self.value("SELECT split_part(citus_version(), ' ', 2)")
        self.workers = self.value("SELECT count(*) FROM citus_get_active_worker_nodes()")
        self.sql(f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE")
        self.sql(f"CREATE SCHEMA {SCHEMA}")

    @property
    def url(self) -> str:
        return self.conninfo

    @property
    def env(self) -> dict[str, str]:
        options = psycopg.pq.Conninfo.parse(self.conninfo.encode())
        return {o.envvar.decode(): o.val.decode() for o in options if o.envvar and o.val}

    def checkpoint(self) -> None:
        self.sql("SELECT run_command_on_all_nodes('CHECKPOINT')")

    def close(self) -> None:
        self.close_clients()
        self.sql(f"DROP SCHEMA {SCHEMA} CASCADE")


def place_in_citus(coordinator: Endpoint, table: str, placement: Placement) -> None:
    if placement is Unsharded.REPLICATED:
        coordinator.sql("SELECT create_reference_table(%s)", [table])
    elif placement is not Unsharded.HOME:
        coordinator.sql("SELECT create_distributed_table(%s, %s)", [table, placement])
