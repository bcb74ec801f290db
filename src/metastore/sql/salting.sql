-- shoal.salt and shoal.unsalt, and their jobs' chores. The mover takes ways from shard to shard. A
-- salt is added or dropped only while its ways lie with its key, and are spare wherever that is. So
-- statements of the epochs before and after it agree on every row.

CREATE FUNCTION shoal.salt_job_of(chore shoal.chore) RETURNS shoal.salt_job LANGUAGE sql STABLE
RETURN (SELECT j FROM shoal.salt_job j WHERE id = (chore).job);

CREATE FUNCTION shoal.salt_of(target regclass, key_hash bigint) RETURNS shoal.key_salt
LANGUAGE sql STABLE
RETURN (SELECT salt FROM shoal.salted_key WHERE relation = target AND (salt).hash = key_hash);

CREATE FUNCTION shoal.own_key(salt shoal.key_salt) RETURNS shoal.key_set LANGUAGE sql IMMUTABLE
RETURN shoal.key_set(shoal.key_of_hash((salt).hash));

-- Where the key's rows of other tables are.
CREATE FUNCTION shoal.own_shard(keyspace text, salt shoal.key_salt) RETURNS int LANGUAGE sql STABLE
RETURN shoal.owner_at(keyspace, int8send((salt).hash));

-- Round the shards, beginning with the key's own.
CREATE FUNCTION shoal.deal_ways(keyspace text, salt shoal.key_salt) RETURNS shoal.goal[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
  own int := shoal.own_shard(keyspace, salt);
  ids int[] := ARRAY(SELECT id FROM shoal.open_shard ORDER BY id < own, id);
BEGIN
  RETURN ARRAY(SELECT (keyspace, keys, ids[way % cardinality(ids) + 1])::shoal.goal
               FROM shoal.each_way(salt));
END $$;

-- A mirror keeps the hashes that rows had when it began.
CREATE FUNCTION shoal.stop_mirroring(space text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.job SET is_mirrored = false
  WHERE id IN (SELECT job FROM shoal.move WHERE keyspace = space);
END;

-- For ways that no row has: places them beside a `model` hash.
CREATE FUNCTION shoal.place_empty_ways(space text, ways shoal.key_set, model bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.give(space, ways, shoal.owner_at(space, int8send(model))), shoal.note_move_change();
  UPDATE shoal.spare SET keys = CASE WHEN keys @> int8send(model) THEN keys + ways ELSE keys - ways END
  WHERE keyspace = space;
  UPDATE shoal.job_origin SET keys = keys - ways WHERE keyspace = space;
END;

CREATE FUNCTION shoal.open_ways(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  j shoal.salt_job := shoal.salt_job_of(chore);
BEGIN
  IF j.id IS NOT NULL AND shoal.salt_of(j.relation, (j.salt).hash) IS NULL THEN
    PERFORM shoal.stop_mirroring(j.keyspace);
    PERFORM shoal.place_empty_ways(j.keyspace, shoal.all_ways(j.salt), (j.salt).hash);
  END IF;
END $$;

CREATE FUNCTION shoal.add_salt(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  j shoal.salt_job := shoal.salt_job_of(chore);
  t shoal.sharded_table := (SELECT s FROM shoal.sharded_table s WHERE relation = j.relation);
  present shoal.key_salt := shoal.salt_of(j.relation, (j.salt).hash);
BEGIN
  IF present.ways <> (j.salt).ways OR t.key[2] <> j.sub_key THEN
    PERFORM shoal.fail('55000', format('cannot salt a key of %s, as an earlier job has not unsalted it',
                                       j.relation), 'See why in shoal.jobs, and call shoal.salt again.');
  ELSIF j.id IS NOT NULL AND present IS NULL THEN
    PERFORM shoal.require_saltable(t, j.sub_key, j.salt);
    PERFORM shoal.set_salts(j.relation, j.sub_key, t.salts || j.salt);
    PERFORM shoal.note_move_change(), shoal.note_relabelled(ARRAY[j.relation]);
  END IF;
END $$;

CREATE FUNCTION shoal.aim_ways(chore shoal.chore) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.add_goals(id, CASE kind WHEN 'salt' THEN shoal.deal_ways(keyspace, present) ELSE ARRAY[
           (keyspace, shoal.all_ways(present), shoal.own_shard(keyspace, present))::shoal.goal] END)
  FROM (SELECT *, shoal.salt_of(relation, (salt).hash) AS present FROM shoal.salt_job
        WHERE id = (chore).job) AS j
  WHERE present IS NOT NULL;
END;

-- If the ways are together, the rows that they have left behind are about to have the key's hash.
CREATE FUNCTION shoal.hide_key(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  j shoal.salt_job := shoal.salt_job_of(chore);
  salt shoal.key_salt := shoal.salt_of(j.relation, (j.salt).hash);
BEGIN
  IF salt IS NULL OR EXISTS (SELECT FROM shoal.owners_within(j.keyspace, shoal.all_ways(salt))
                             WHERE shard <> shoal.own_shard(j.keyspace, salt)) THEN
    RETURN;
  END IF;
  UPDATE shoal.spare SET keys = keys + shoal.own_key(salt)
  WHERE keyspace = j.keyspace AND keys && shoal.all_ways(salt);
  PERFORM shoal.stop_mirroring(j.keyspace), shoal.note_move_change();
  PERFORM shoal.add_chore(j.id, chore.step, 'drop_salt');
  PERFORM shoal.add_chore(j.id, chore.step, 'close_ways', j.keyspace, ARRAY[salt::text]);
END $$;

CREATE FUNCTION shoal.drop_salt(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  j shoal.salt_job := shoal.salt_job_of(chore);
BEGIN
  PERFORM shoal.set_salts(relation, key[2], array_remove(salts, shoal.salt_of(relation, (j.salt).hash)))
  FROM shoal.placed_table WHERE relation = j.relation;
  PERFORM shoal.note_move_change(), shoal.note_relabelled(array_remove(ARRAY[j.relation], NULL));
  -- These have come since the salt, and so their rows may cross tenants.
  INSERT INTO shoal.declared_scope
  SELECT DISTINCT child, child_columns, parent, 'cluster' FROM shoal.foreign_key
  WHERE scope = 'tenant' AND j.relation IN (child, parent)
  ON CONFLICT ON CONSTRAINT declared_scope_pkey DO UPDATE SET scope = excluded.scope;
END $$;

-- Also drops the global indexes that only the salt has made necessary. Any hash below the first
-- job's ways is an ordinary one of the slot.
CREATE FUNCTION shoal.close_ways(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  salt shoal.key_salt := chore.items[1]::shoal.key_salt;
BEGIN
  PERFORM shoal.place_empty_ways(chore.subject, shoal.all_ways(salt), salt.hash # 1);
  UPDATE shoal.global_index g SET pending = 'drop'
  WHERE relation = (shoal.salt_job_of(chore)).relation AND kind = 'unique' AND NOT EXISTS (
    SELECT FROM shoal.keyless_index k WHERE (k.relation, k.signature) = (g.relation, g.signature));
END $$;

-- Once the job's outcome is set. A salt job that has failed takes its salt back if no way has moved.
-- Nothing is kept, as the key's old shard would go on taking all of its writes.
CREATE FUNCTION shoal.plan_salt_finish(job bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  WITH finishing AS (
    UPDATE shoal.job j SET arguments = arguments || '{"is_finishing": true}', is_mirrored = false
    WHERE id = job AND kind IN ('salt', 'unsalt') AND NOT arguments ? 'is_finishing' RETURNING *
  )
  SELECT shoal.set_steps(id, CASE WHEN kind = 'salt' AND outcome = 'served' THEN '{}'
                                  ELSE '{hide_key}' END::name[]) FROM finishing;
END;

-- A salt without its `first` way gets the new job's.
CREATE FUNCTION shoal.add_salt_job(kind text, target regclass, sub_key smallint, salt shoal.key_salt,
                                   former_ways int, max_rate text, keep interval)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  job bigint := shoal.add_job(kind, max_rate, keep);
BEGIN
  salt.first := coalesce(salt.first, shoal.first_way(salt.hash, job));
  UPDATE shoal.job j SET arguments = jsonb_build_object(
    'relation', target::oid, 'sub_key', sub_key, 'salt', salt, 'former_ways', former_ways)
  WHERE id = job;
  PERFORM shoal.set_steps(job, CASE kind WHEN 'salt' THEN '{open_ways, add_salt, aim_ways}'
                                         ELSE '{aim_ways}' END::name[]);
  RETURN job;
END $$;

CREATE FUNCTION shoal.last_salt_job(target regclass, key_hash bigint) RETURNS shoal.salt_job
LANGUAGE sql STABLE
RETURN (SELECT j FROM shoal.salt_job j WHERE relation = target AND (salt).hash = key_hash
        ORDER BY id DESC LIMIT 1);

CREATE FUNCTION shoal.require_staying(target regclass) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('55006', format('a job is changing how %s is placed', target),
                    'Wait for it; the view shoal.jobs shows it.')
  WHERE shoal.last_job_of(target) IS NOT NULL;
END;

-- The hash of one key of a sharded table.
CREATE FUNCTION shoal.hash_of_key(target regclass, key text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.keys_of(target, key), shoal.require_staying(target);
  RETURN shoal.hash_at((shoal.locate(target, key)).locator);
END $$;

CREATE FUNCTION shoal.salt("table" regclass, key text, ways int, by text DEFAULT NULL,
                           max_rate text DEFAULT NULL, keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
  t shoal.sharded_table;
  wanted shoal.key_salt;
  former shoal.key_salt;
  last shoal.salt_job;
  chosen smallint;
BEGIN
  PERFORM shoal.begin_administration('salt');
  wanted := ROW(key, shoal.hash_of_key("table", key), NULL, ways);
  IF (ways BETWEEN 2 AND shoal.most_ways()) IS NOT TRUE THEN
    PERFORM shoal.fail('22023', format('ways must be between 2 and %s', shoal.most_ways()),
                       'To bring the key''s rows together, call shoal.unsalt.');
  END IF;
  SELECT * INTO t FROM shoal.sharded_table WHERE relation = "table";
  PERFORM shoal.require_saltable_place(t);
  chosen := shoal.choose_sub_key(t, by);
  PERFORM shoal.require_saltable(t, chosen, ROW(key, wanted.hash, wanted.hash, ways));
  former := (SELECT f.salt FROM shoal.future_salt f
             WHERE relation = "table" AND (f.salt).hash = wanted.hash);
  last := shoal.last_salt_job("table", wanted.hash);
  IF former.ways <> ways THEN
    PERFORM shoal.add_salt_job('unsalt', "table", chosen, former, former.ways, max_rate, keep);
  ELSIF former.ways = ways THEN
    IF last.is_pending THEN
      RETURN last.id;
    ELSIF (SELECT count(*) FROM shoal.future_owners(t.keyspace, shoal.all_ways(former)))
          >= least(ways, (SELECT count(*) FROM shoal.open_shard)) THEN
      RETURN NULL;
    END IF;
    wanted := former;
  END IF;
  RETURN shoal.add_salt_job('salt', "table", chosen, wanted, former.ways, max_rate, keep);
END $$;

CREATE FUNCTION shoal.salt("table" regclass, key text, ways int, max_rate bigint, by text DEFAULT NULL,
                           keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE sql RETURN shoal.salt("table", key, ways, by, max_rate::text, keep);

CREATE FUNCTION shoal.unsalt("table" regclass, key text, max_rate text DEFAULT NULL,
                             keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
  key_hash bigint;
  former shoal.future_salt;
  last shoal.salt_job;
BEGIN
  PERFORM shoal.begin_administration('unsalt');
  key_hash := shoal.hash_of_key("table", key);
  SELECT * INTO former FROM shoal.future_salt WHERE relation = "table" AND (salt).hash = key_hash;
  IF NOT FOUND THEN
    last := shoal.last_salt_job("table", key_hash);
    RETURN CASE WHEN last.is_pending THEN last.id END;
  END IF;
  RETURN shoal.add_salt_job('unsalt', "table", former.sub_key, former.salt, (former.salt).ways,
                            max_rate, keep);
END $$;

CREATE FUNCTION shoal.unsalt("table" regclass, key text, max_rate bigint, keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE sql RETURN shoal.unsalt("table", key, max_rate::text, keep);

-- NULL for another kind of job. The reverted one may have stopped anywhere.
CREATE FUNCTION shoal.revert_salting(reverted bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  settings shoal.job := (SELECT j FROM shoal.job j WHERE id = reverted);
  j shoal.salt_job := (SELECT s FROM shoal.salt_job s WHERE id = reverted);
  way_back bigint;
BEGIN
  IF settings.kind NOT IN ('salt', 'unsalt') THEN
    RETURN NULL;
  ELSIF (shoal.last_salt_job(j.relation, (j.salt).hash)).id IS DISTINCT FROM reverted
        OR EXISTS (SELECT FROM shoal.relocation WHERE job > reverted AND relation = j.relation) THEN
    PERFORM shoal.fail('55000', format('cannot revert job %s, as its key or table has changed since', reverted),
                       'Call shoal.salt or shoal.unsalt.');
  END IF;
  IF j.kind = 'salt' THEN
    way_back := shoal.add_salt_job('unsalt', j.relation, j.sub_key, j.salt, (j.salt).ways,
                                   settings.max_rate::text, settings.keep);
  END IF;
  IF j.former_ways IS NOT NULL THEN
    way_back := shoal.add_salt_job('salt', j.relation, j.sub_key,
                                   ROW((j.salt).key, (j.salt).hash, NULL, j.former_ways),
                                   CASE j.kind WHEN 'salt' THEN (j.salt).ways END,
                                   settings.max_rate::text, settings.keep);
  END IF;
  RETURN way_back;
END $$;
