-- Which jobs may take the keys of a geo keyspace to another region.

-- Of the keys that a goal names, those whose shard will by then be in another region.
CREATE FUNCTION shoal.keys_abroad(goal shoal.goal) RETURNS TABLE (region text, keys shoal.key_set)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF shoal.strategy_of(goal.keyspace) = 'geo' THEN
    RETURN QUERY SELECT s.region, o.keys
    FROM shoal.future_owners(goal.keyspace, goal.keys) o JOIN shoal.shard s ON s.id = o.shard
    WHERE s.region IS DISTINCT FROM (SELECT t.region FROM shoal.shard t WHERE id = goal.shard);
  END IF;
END $$;

CREATE FUNCTION shoal.refuse_leaving(keyspace text, region text) RETURNS void LANGUAGE sql
RETURN shoal.fail('0A000', format('cannot move keys of keyspace %I out of region "%s"', keyspace, region),
                  'Give a key another home region with shoal.assign.');

-- Judges the goals that a job is about to be given. A revert's come from shoal.way_back.
CREATE FUNCTION shoal.admit_goals(kind text, goals shoal.goal[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.refuse_draining(s.name) FROM unnest(goals) g JOIN shoal.shard s ON s.id = g.shard
  WHERE s.is_draining AND g.keyspace IN (SELECT name FROM shoal.keyspaces);
  PERFORM shoal.refuse_leaving(g.keyspace, region) FROM unnest(goals) g, shoal.keys_abroad(g)
  WHERE kind <> 'revert';
END $$;

-- A revert may do what its job did.
CREATE FUNCTION shoal.keeps_regions(job bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT CASE kind WHEN 'revert' THEN shoal.keeps_regions(reverts)
                           ELSE kind IN ('rebalance', 'drain_shard', 'move_key') END
          FROM shoal.job j WHERE id = job);
END $$;

-- The goals that undo a job. A key that has since been given another region stays there.
CREATE FUNCTION shoal.way_back(job bigint) RETURNS shoal.goal[] LANGUAGE sql STABLE
RETURN ARRAY(
  SELECT ROW(keyspace, returning_keys, shard)::shoal.goal
  FROM shoal.job_origin o,
  LATERAL (SELECT o.keys - coalesce(range_agg(a.keys), '{}')
           FROM shoal.keys_abroad(ROW(o.keyspace, o.keys, o.shard)) AS a
           WHERE shoal.keeps_regions(o.job)) AS rest (returning_keys)
  WHERE o.job = way_back.job AND returning_keys <> '{}');

-- For a job that has its waves. It was planned before the jobs ahead of it had ended, and one that
-- was to change a key's region may not have. No copy is kept in a region that a key has left.
CREATE FUNCTION shoal.heed_regions(job_id bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  crossing record;
BEGIN
  SELECT m.keyspace, s.region INTO crossing
  FROM shoal.move m JOIN shoal.shard s ON s.id = m.source JOIN shoal.shard t ON t.id = m.target
  WHERE m.job = job_id AND shoal.strategy_of(m.keyspace) = 'geo' AND s.region IS DISTINCT FROM t.region;
  IF NOT FOUND THEN
    RETURN;
  ELSIF shoal.keeps_regions(job_id) THEN
    PERFORM shoal.refuse_leaving(crossing.keyspace, crossing.region);
  END IF;
  UPDATE shoal.job SET is_mirrored = false WHERE id = job_id;
END $$;

CREATE FUNCTION shoal.without_values(error text[]) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN CASE WHEN error[1] ~ '^(22|23|P0|XX001)'
  THEN ARRAY[error[1], regexp_replace(error[2], '( in [(]|: ").*', ''),
             'The log of the router that ran the job has the rest, which must not be stored here.',
             error[4]]
  ELSE error END;

-- A job's error is stored on home, so it loses the parts that may quote a geo table's values.
CREATE FUNCTION shoal.storable_error(job_id bigint, error text[]) RETURNS text[] LANGUAGE sql STABLE
RETURN CASE WHEN EXISTS (SELECT FROM shoal.job_goal g
                         WHERE job = job_id AND shoal.strategy_of(keyspace) = 'geo')
            THEN shoal.without_values(error) ELSE error END;
