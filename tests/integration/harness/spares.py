"""Gives every shard copies of the others' rows, as moves in all directions would, without a job."""

import contextlib

from harness.process import wait_for

# The comment makes it a change to the catalog, which sends the map to every shard.
CHANGE = "{}; SELECT shoal.note_move_change(); COMMENT ON SCHEMA public IS NULL"
UNLISTED = "FROM shoal.keyspace WHERE name NOT IN (SELECT keyspace FROM shoal.spare)"
LIST_SPARES = f"""
SELECT shoal.add_spare(k.name, id, shoal.all_keys() - coalesce(keys, '{{}}'))
FROM (SELECT name {UNLISTED}) AS k CROSS JOIN shoal.shard
LEFT JOIN shoal.owners_within(k.name, shoal.all_keys()) AS o ON o.shard = id
"""
TABLES = """
SELECT relation::text, shoal.owned_sql(relation, 't.'), shoal.stored_columns(relation, '')
FROM shoal.keyspace_table WHERE keyspace <> 'shoal_index'
"""
# Gives each column of some spare rows another row's value, wherever the constraints allow.
SCRAMBLE = """
DO $$
DECLARE
  c record;
BEGIN
  PERFORM setseed(0);
  FOR c IN SELECT relation, attname, shoal.owned_sql(relation, 't.') AS owned
           FROM shoal.keyspace_table JOIN shoal.placed_table USING (relation)
           JOIN pg_attribute ON attrelid = relation AND attnum > 0 AND attnum <> ALL (key)
           WHERE NOT attisdropped AND attgenerated = '' AND attidentity = '' ORDER BY 1, attnum
  LOOP
    BEGIN
      EXECUTE format('UPDATE ONLY %1$s t SET %2$I = (SELECT %2$I FROM %1$s WHERE ctid <> t.ctid '
                     'ORDER BY random() LIMIT 1) WHERE NOT %3$s AND random() < 0.3',
                     c.relation, c.attname, c.owned);
    EXCEPTION WHEN integrity_constraint_violation THEN
    END;
  END LOOP;
END $$
"""
# A router that had the seat would run jobs, and clean the rows up.
TAKE_SEAT = "SELECT shoal.take_seat()"
ATTACH = "SELECT shoal.attach(secret, r.id) FROM shoal.cluster, shoal.router r WHERE host LIKE %s"
AS_MOVER = "-c session_replication_role=replica -c shoal.mover=on -c shoal.moving=on"


class Spares:
    """The copies go out of date as rows change, until the next `refresh`."""

    def __init__(self, cluster):
        self.router = cluster.router
        options = f"{AS_MOVER} -c search_path=pg_catalog,public -c lock_timeout=10s"
        self.movers = [shard.connect(options=options) for shard in cluster.shards]
        self.movers[0].execute(ATTACH, [f"%(pid {self.router.process.pid})%"])
        wait_for(lambda: self.movers[0].execute(TAKE_SEAT).fetchone()[0], "the runner's seat")

    def tables(self):
        return self.movers[0].execute(TABLES).fetchall()

    def delete(self):
        steps = [f"DELETE FROM ONLY {name} t WHERE NOT {owned}" for name, owned, _ in self.tables()]
        for mover in self.movers:
            mover.execute("; ".join(steps))

    def refresh(self):
        if self.movers[0].execute(f"SELECT {UNLISTED}").fetchall():
            self.router.sql(CHANGE.format(LIST_SPARES))
        self.delete()
        for name, _, columns in self.tables():
            reading = f"COPY {name} ({columns}) TO STDOUT"
            data = []
            for mover in self.movers:
                with mover.cursor().copy(reading) as copy:
                    data.append(b"".join(copy))
            for mover in self.movers:
                others = [part for own, part in zip(self.movers, data, strict=True) if own != mover]
                with mover.cursor().copy(f"COPY {name} ({columns}) FROM STDIN") as copy:
                    copy.write(b"".join(others))

    def scramble(self):
        for mover in self.movers:
            mover.execute(SCRAMBLE)

    def close(self):
        self.router.close_clients()
        with contextlib.ExitStack() as stack:
            for mover in self.movers:
                stack.callback(mover.close)
            self.delete()
            self.router.sql(CHANGE.format("DELETE FROM shoal.spare"))
