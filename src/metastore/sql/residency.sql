-- Keeps the rows of geo keyspaces in their regions. A key's home region is that of its shard.

CREATE VIEW shoal.geo_table AS
SELECT relation, keyspace FROM shoal.placed_table
WHERE keyspace IN (SELECT name FROM shoal.keyspace WHERE strategy = 'geo');

CREATE FUNCTION shoal.require_no_residency(target regclass, verb text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('0A000',
    format('cannot %s %s, whose rows must stay in their regions', verb, target),
    'If they may leave them, copy them to a new table with INSERT ... SELECT.')
  FROM shoal.geo_table WHERE relation = target;
END;

-- Entries lie wherever their values hash to, and a unique value is tried out on other shards.
CREATE FUNCTION shoal.refuse_geo_indexes() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.keyspace WHERE strategy = 'geo') THEN
    PERFORM shoal.fail('0A000',
      format('cannot keep a global index of %s, whose rows must stay in their regions', relation),
      CASE kind WHEN 'lookup' THEN 'Use an ordinary index.'
                ELSE format('Include the shard key in %s.', shoal.local_index(g)) END)
    FROM shoal.global_index g
    WHERE pending = 'add' AND kind <> 'id' AND relation IN (SELECT relation FROM shoal.geo_table);
  END IF;
END $$;

CREATE FUNCTION shoal.require_no_residents(holder shoal.shard) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('55000',
    format('cannot change the region of shard "%s", which has keys of keyspace %I', holder.name, k.name),
    'Drain the shard, and clean up after that job.')
  FROM shoal.keyspace k
  WHERE strategy = 'geo' AND (
    EXISTS (SELECT FROM shoal.directory_entry WHERE keyspace = k.name AND shard = holder.id)
    OR EXISTS (SELECT FROM shoal.pending_goal WHERE keyspace = k.name AND shard = holder.id)
    OR EXISTS (SELECT FROM shoal.job_origin WHERE keyspace = k.name AND shard = holder.id)
    OR EXISTS (SELECT FROM shoal.spare WHERE keyspace = k.name AND shard = holder.id AND keys <> '{}'));
END;
