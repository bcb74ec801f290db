"""Clusters as the release with format 1 left them, made by its own frozen SQL."""

import json
import lzma
import re
import secrets
import uuid

from harness.process import REPOSITORY

FOLDER = REPOSITORY / "tests/released"


def shop_blocks(superuser):
    """The kind and the text of each block of shop.sql."""
    blocks = re.findall(
        r"^-- @(\w+)( superuser)?\n(.*?)(?=^-- @|\Z)",
        (FOLDER / "shop.sql").read_text(),
        re.M | re.S,
    )
    return [(kind, text) for kind, restricted, text in blocks if superuser or not restricted]


class OldRouter:
    """Makes the calls that a router of that release made, one shard at a time."""

    def __init__(self, servers, user):
        self.secret = secrets.token_hex(32)
        self.shards = [server.connect(user=user) for server in servers]
        self.home = self.shards[0]
        schema = lzma.decompress((FOLDER / "format1.sql.xz").read_bytes()).decode()
        cluster = uuid.uuid4()
        instances = {}
        for number, shard in enumerate(self.shards):
            shard.add_notice_handler(lambda _: None)
            shard.execute(f"SET search_path = pg_catalog, pg_temp; {schema}; RESET search_path")
            insert = "INSERT INTO shoal.cluster VALUES (1, %s, %s, %s) RETURNING instance::text"
            [instances[number]] = shard.execute(insert, [cluster, self.secret, number]).fetchone()
        urls = [f"host=127.0.0.1 port={server.port}" for server in servers]
        self.home.execute("SELECT shoal.found_cluster('s0', %s)", [urls[0]])

        self.begin()
        for number, url in list(enumerate(urls))[1:]:
            self.home.execute("SELECT shoal.add_shard(%s, %s)", [f"s{number}", url])
        self.call(self.home, "admit_shards", json.dumps({"instances": instances, "occupied": []}))
        self.commit()

    def call(self, shard, function, *arguments):
        places = ", ".join(["%s"] * (1 + len(arguments)))
        cursor = shard.execute(
            f"SELECT * FROM shoal.{function}({places})", [self.secret, *arguments]
        )
        return cursor.fetchall()

    def begin(self):
        for shard in self.shards:
            shard.execute("BEGIN")
        [(self.version,)] = self.home.execute("SELECT version FROM shoal.placement_state")
        self.call(self.home, "begin_change", self.version, True)

    def commit(self):
        self.carry_errands()
        [(exported,)] = self.call(self.home, "export_map", True)
        for number, shard in enumerate(self.shards):
            [(report,)] = self.call(shard, "install_map", exported)
            if report:
                self.call(self.home, "record_report", number, report)
        while batch := self.call(self.home, "drain_changes", self.version)[0][0]:
            for shard in self.shards[1:]:
                self.call(shard, "apply_changes", batch)
        self.carry_errands()
        for shard in self.shards:
            shard.execute("COMMIT")

    def carry_errands(self):
        parcels = [(number, "") for number in range(len(self.shards))]
        while parcels:
            number, parcel = parcels.pop(0)
            shard = self.shards[max(number, -1 - number)]
            parcels += self.call(shard, "exchange", parcel, "public", 1)

    def load_shop(self, superuser):
        for kind, text in shop_blocks(superuser):
            self.begin()
            for shard in [self.home] if kind == "home" else self.shards:
                shard.execute(f"SET LOCAL shoal.broadcast = {'on' if kind == 'ddl' else 'off'}")
                shard.execute(text)
            self.commit()

    def heartbeat(self):
        self.home.execute("SELECT shoal.heartbeat('old', 'old-host', 1)")
