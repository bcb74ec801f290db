-- Takes a shard that owns nothing out of the cluster, without its help.

-- Ids are never used again. Statements that began before a removal may still visit the shard.
CREATE TABLE shoal.removed_shard (
  id int PRIMARY KEY,
  name text NOT NULL,
  url text NOT NULL,
  instance uuid NOT NULL
);

CREATE FUNCTION shoal.strike_off(shard_id int) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  WITH struck AS (DELETE FROM shoal.shard WHERE id = shard_id
                  RETURNING id, name, coalesce(shoal.primary_url(id), url), instance)
  INSERT INTO shoal.removed_shard SELECT * FROM struck;
END;

CREATE FUNCTION shoal.require_removable(leaving shoal.shard) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  job bigint := (
    SELECT min(j.id) FROM shoal.job j
    WHERE j.outcome IS NULL
      AND j.id IN (SELECT g.job FROM shoal.job_goal g WHERE g.shard = leaving.id
                   UNION ALL
                   SELECT m.job FROM shoal.move m WHERE leaving.id IN (m.source, m.target)));
  keyspaces text := (
    SELECT string_agg(format('"%s"', k.name), ', ' ORDER BY k.name)
    FROM shoal.keyspace k, shoal.owners_within(k.name, shoal.all_keys()) o
    WHERE o.shard = leaving.id);
BEGIN
  IF leaving.id = 0 THEN
    PERFORM shoal.fail('55000', format('cannot remove "%s", which is the home shard', leaving.name),
                       'It holds the catalog, and every table that is not sharded.');
  ELSIF job IS NOT NULL THEN
    PERFORM shoal.fail('55006',
      format('cannot remove shard "%s" while job %s moves keys to or from it', leaving.name, job),
      format('Wait for the job with shoal.wait(%s).', job));
  ELSIF keyspaces IS NOT NULL THEN
    RAISE 'cannot remove shard "%", which still owns keys', leaving.name
    USING ERRCODE = '55000', DETAIL = format('They are in these keyspaces: %s.', keyspaces),
          HINT = format('Run SELECT shoal.wait(shoal.drain_shard(%L)) first.', leaving.name);
  END IF;
END $$;

CREATE FUNCTION shoal.remove_shard(name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  leaving shoal.shard;
BEGIN
  PERFORM shoal.begin_administration('remove_shard');
  IF NOT shoal.sees_latest_commits() THEN
    PERFORM shoal.fail('0A000', 'cannot remove a shard at this isolation level',
                       'Do it in a READ COMMITTED transaction.');
  END IF;
  SELECT * INTO leaving FROM shoal.shard s WHERE s.name = remove_shard.name;
  IF NOT FOUND THEN
    PERFORM shoal.fail('42704', format('shard "%s" does not exist', name),
                       'The view shoal.shards lists them.');
  END IF;
  PERFORM shoal.require_removable(leaving);

  -- A transaction that still visits the shard does no harm, so none need fail.
  PERFORM shoal.note_move_change();
  UPDATE shoal.job SET is_mirrored = false
  WHERE id IN (SELECT unnest(ARRAY[job, mirror]) FROM shoal.move WHERE leaving.id IN (source, target));
  -- Keys cannot go back to it.
  UPDATE shoal.job SET keep_until = least(keep_until, now())
  WHERE id IN (SELECT job FROM shoal.job_origin WHERE shard = leaving.id);
  DELETE FROM shoal.move WHERE leaving.id IN (source, target);
  DELETE FROM shoal.spare WHERE shard = leaving.id;
  DELETE FROM shoal.oid_map WHERE shard = leaving.id;
  DELETE FROM shoal.pinned_key WHERE shard = leaving.id;
  PERFORM shoal.strike_off(leaving.id);
  RETURN NULL;
END $$;

-- On the shard itself, once its removal has committed. A router that has missed that learns of it
-- by the version.
CREATE FUNCTION shoal.mark_removed(shard_id int, new_version bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF shoal.this_shard() = shard_id THEN
    UPDATE shoal.state SET version = greatest(version, new_version);
    PERFORM shoal.strike_off(shard_id), shoal.drop_mirrors_except('{}');
  END IF;
END $$;
