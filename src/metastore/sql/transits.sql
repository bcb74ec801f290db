-- A transit keyspace holds a job's tables while their map differs from that of the keyspace which
-- they join or leave, and which it stands for.

CREATE FUNCTION shoal.transit_name(keyspace text, job bigint) RETURNS text LANGUAGE sql STABLE
RETURN format('%s (job %s)', keyspace, job);

CREATE FUNCTION shoal.transits_of(job bigint) RETURNS SETOF shoal.keyspace LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM shoal.keyspace WHERE name = shoal.transit_name(stands_for, job);
END;

CREATE FUNCTION shoal.tables_in(keyspace text) RETURNS regclass[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT relation FROM shoal.placed_table p JOIN pg_class c ON c.oid = relation
             WHERE p.keyspace = tables_in.keyspace ORDER BY relation);

CREATE FUNCTION shoal.is_in_transit(target regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM shoal.placed_table JOIN shoal.keyspace ON name = keyspace
                 WHERE relation = target AND stands_for IS NOT NULL);
END $$;

CREATE FUNCTION shoal.is_all_at_home(keyspace text) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT EXISTS (SELECT FROM shoal.owners_within(keyspace, shoal.all_keys()) WHERE shard <> 0);

-- Its keys are where `model` has them. Without one they are all on home.
CREATE FUNCTION shoal.open_transit(job bigint, stood_for text, model text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  transit shoal.keyspace := (SELECT k FROM shoal.keyspace k WHERE name = stood_for);
BEGIN
  transit.name := shoal.transit_name(stood_for, job);
  transit.stands_for := stood_for;
  IF EXISTS (SELECT FROM shoal.transits_of(job) WHERE name = transit.name) THEN
    RETURN transit.name;
  END IF;
  INSERT INTO shoal.keyspace SELECT (transit).*;
  IF shoal.lists_keys(transit.strategy) THEN
    INSERT INTO shoal.directory_entry (keyspace, locator, keys, shard, changed_by)
    SELECT transit.name, locator, keys, CASE WHEN model IS NULL THEN 0 ELSE shard END,
           pg_current_xact_id()
    FROM shoal.directory_entry WHERE keyspace = coalesce(model, stood_for);
    PERFORM shoal.send_entries(array_agg(id), format('keyspace = %L', transit.name))
    FROM shoal.shard WHERE id <> 0;
  ELSIF model IS NULL THEN
    PERFORM shoal.give(transit.name, shoal.all_keys(), 0);
  ELSE
    PERFORM shoal.give(transit.name, keys, shard) FROM shoal.owners_within(model, shoal.all_keys());
  END IF;
  PERFORM shoal.add_spare(transit.name, shard, keys) FROM shoal.spare WHERE keyspace = model;
  RETURN transit.name;
END $$;

-- A step after their tables have left, as the tables' guards name them until they are mended.
CREATE FUNCTION shoal.drop_transits(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  transit text;
BEGIN
  FOR transit IN DELETE FROM shoal.keyspace
                 WHERE stands_for IS NOT NULL AND shoal.tables_in(name) = '{}' RETURNING name LOOP
    DELETE FROM shoal.move WHERE keyspace = transit;
    DELETE FROM shoal.spare WHERE keyspace = transit;
    DELETE FROM shoal.placement WHERE keyspace = transit;
    PERFORM shoal.send(id, 'forget_directory', transit, '{""}') FROM shoal.shard ORDER BY id;
    PERFORM shoal.note_move_change();
  END LOOP;
END $$;

CREATE FUNCTION shoal.forget_directory(transit text, items text[], sender int) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.directory_entry WHERE keyspace = transit;
END;

-- Keys that are assigned while a directory has a transit keyspace. They have no rows there, so they
-- can begin where its job would take them, once it has looked at the tables on home.
CREATE FUNCTION shoal.extend_transits(own_parcel int) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO shoal.directory_entry
  SELECT t.name, locator, keys,
         CASE WHEN EXISTS (SELECT FROM shoal.pending_goal g WHERE g.keyspace = t.name AND g.shard <> 0)
              THEN shard ELSE 0 END, parcel, changed_by
  FROM shoal.keyspace t JOIN shoal.directory_entry e ON e.keyspace = t.stands_for
  WHERE changed_by = pg_current_xact_id() AND parcel = own_parcel
  ON CONFLICT (keyspace, locator) DO UPDATE
  SET keys = excluded.keys, parcel = excluded.parcel, changed_by = excluded.changed_by;
END;

CREATE FUNCTION shoal.relabel(tables regclass[], new_keyspace text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.placed_table SET keyspace = new_keyspace WHERE relation = ANY (tables);
  SELECT shoal.note_relabelled(tables);
END;

-- For a sharded table, which may be in the transit of a job that did not get to its end.
CREATE FUNCTION shoal.take_into_transit(job bigint, target regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  held shoal.keyspace := (SELECT k FROM shoal.keyspace k JOIN shoal.placed_table ON keyspace = name
                          WHERE relation = target);
  transit text := shoal.open_transit(job, coalesce(held.stands_for, held.name), held.name);
BEGIN
  PERFORM shoal.relabel(shoal.tree_of(target), transit);
  -- A revert takes along its job's waves, whose mirror spares it the copy.
  UPDATE shoal.move m SET keyspace = transit FROM shoal.job j
  WHERE j.id = take_into_transit.job AND j.kind = 'undistribute' AND m.job = j.reverts
    AND m.keyspace = held.name;
END $$;

-- For a table whose rows are all on home.
CREATE FUNCTION shoal.enter_from_home(job bigint, target regclass, destination shoal.standing)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.require_assigned_keys(target, destination);
  destination.keyspace := shoal.open_transit(job, destination.keyspace, NULL);
  PERFORM shoal.set_standing(target, destination);
  PERFORM shoal.note_relabelled(shoal.tree_of(target));
  UPDATE shoal.relocation r SET is_bare = true
  WHERE r.job = enter_from_home.job AND relation = target;
  INSERT INTO shoal.global_index (relation, kind, column_number, pending)
  SELECT target, 'lookup', number, 'add' FROM shoal.relocation r, unnest(lookups) AS number
  WHERE r.job = enter_from_home.job AND relation = target AND number <> ALL (destination.key)
    AND shoal.lookup_family(target, number) IS NOT NULL
    AND NOT EXISTS (SELECT FROM shoal.global_index WHERE relation = target AND kind = 'lookup');
END $$;

CREATE FUNCTION shoal.refuse_misplaced(target regclass, verb text) RETURNS void LANGUAGE sql
RETURN shoal.fail('55000', format('cannot %s %s, as an earlier job has not brought it home',
                                  verb, target), 'See why in shoal.jobs, and call it again.');

CREATE FUNCTION shoal.enter_keyspaces(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  r shoal.open_relocation;
BEGIN
  FOR r IN SELECT * FROM shoal.open_relocation WHERE job = chore.job AND NOT is_bare LOOP
    PERFORM shoal.note_move_change();
    IF shoal.standing_of(r.relation) = shoal.at_home() THEN
      PERFORM shoal.enter_from_home(r.job, r.relation, r.destination);
      PERFORM shoal.convert_materialized_views();
    ELSIF shoal.standing_of(r.relation) <> r.destination THEN
      PERFORM shoal.refuse_misplaced(r.relation, 'distribute');
    ELSIF shoal.is_in_transit(r.relation) THEN
      PERFORM shoal.take_into_transit(r.job, r.relation);
    END IF;
  END LOOP;
END $$;

CREATE FUNCTION shoal.leave_keyspaces(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.note_move_change();
  PERFORM shoal.take_into_transit(job, relation) FROM shoal.open_relocation
  WHERE job = chore.job AND (shoal.standing_of(relation)).distribution = 'sharded';
END $$;

CREATE FUNCTION shoal.aim_at_keyspaces(chore shoal.chore) RETURNS void LANGUAGE sql
RETURN shoal.add_goals((chore).job, ARRAY(
  SELECT ROW(name, keys, shard)::shoal.goal
  FROM shoal.transits_of((chore).job), shoal.owners_within(stands_for, shoal.all_keys())));

-- A revert that turns its job's waves round moves nothing else. So it copies again if other keys
-- have left home since.
CREATE FUNCTION shoal.aim_at_home(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.add_goals(chore.job, ARRAY(SELECT ROW(name, shoal.all_keys(), 0)::shoal.goal
                                           FROM shoal.transits_of(chore.job)));
  UPDATE shoal.job j SET is_mirrored = false
  WHERE id = (SELECT reverts FROM shoal.job WHERE id = chore.job) AND EXISTS (
    SELECT FROM shoal.job_leg l WHERE l.job = chore.job AND NOT l.keys <@ (
      SELECT coalesce(range_agg(m.keys), '{}') FROM shoal.move m
      WHERE m.job = j.id AND m.keyspace = l.keyspace AND m.target = l.source));
END $$;

CREATE FUNCTION shoal.have_one_map(first text, second text) RETURNS boolean LANGUAGE sql STABLE
RETURN ARRAY(SELECT o FROM shoal.owners_within(first, shoal.all_keys()) AS o ORDER BY shard)
       = ARRAY(SELECT o FROM shoal.owners_within(second, shoal.all_keys()) AS o ORDER BY shard);

CREATE FUNCTION shoal.join_keyspaces(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  transit shoal.keyspace;
BEGIN
  PERFORM shoal.note_move_change();
  FOR transit IN SELECT * FROM shoal.transits_of(chore.job)
                 WHERE shoal.have_one_map(name, stands_for) LOOP
    PERFORM shoal.relabel(shoal.tables_in(transit.name), transit.stands_for);
    PERFORM shoal.add_spare(transit.stands_for, shard, keys) FROM shoal.spare
    WHERE keyspace = transit.name;
    UPDATE shoal.move SET keyspace = transit.stands_for WHERE keyspace = transit.name;
  END LOOP;
  PERFORM shoal.doubt_new_tenant_keys(chore);
END $$;

-- After this step, routers send nothing for the job's tables to other shards than home.
CREATE FUNCTION shoal.announce_departures(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.note_move_change();
  PERFORM shoal.set_watch(job, relation, 'relay') FROM shoal.open_relocation
  WHERE job = chore.job AND kind = 'undistribute'
    AND relation IN (SELECT relation FROM shoal.reference_table);
END $$;

-- Reference tables that routers are to take for home tables already.
CREATE VIEW shoal.departing_copy AS
SELECT relation FROM shoal.open_relocation WHERE kind = 'undistribute' AND watch IS NOT NULL;

-- Rows and entries are deleted afterwards, when no client can be waiting for that.
CREATE FUNCTION shoal.return_home(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  transits text[];
  tables regclass[];
BEGIN
  PERFORM shoal.note_move_change();
  transits := ARRAY(SELECT name FROM shoal.transits_of(chore.job) WHERE shoal.is_all_at_home(name));
  tables := ARRAY(SELECT unnest(shoal.tables_in(name)) FROM unnest(transits) AS name
                  UNION
                  SELECT relation FROM shoal.open_relocation
                  WHERE job = chore.job AND watch IS NOT NULL);
  PERFORM shoal.lock_together(tables, 'ACCESS EXCLUSIVE');  -- To drop triggers.
  DELETE FROM shoal.placed_table WHERE relation = ANY (tables);
  PERFORM shoal.note_relabelled(tables), shoal.unbare(chore.job);
  UPDATE shoal.job SET is_mirrored = false WHERE id = chore.job AND transits <> '{}';
  PERFORM shoal.set_watch(job, relation, NULL) FROM shoal.open_relocation WHERE job = chore.job;
  PERFORM shoal.add_chore(chore.job, chore.step, 'clear_shells', root::oid::text)
  FROM unnest(tables) AS root;
  UPDATE shoal.global_index SET pending = 'drop' WHERE relation = ANY (tables);
  PERFORM shoal.add_chore(chore.job, chore.step, 'clear_index', id::text)
  FROM shoal.global_index WHERE relation = ANY (tables) AND kind <> 'id';
END $$;

CREATE FUNCTION shoal.clear_index(chore shoal.chore) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.send(id, 'forget_index', (chore).subject, '{""}') FROM shoal.shard ORDER BY id;
END;

CREATE FUNCTION shoal.forget_index(id text, items text[], sender int) RETURNS void LANGUAGE sql
RETURN shoal.forget_entries(id::bigint);

-- On the other shards: follows what jobs have changed in home's list of tables.
CREATE FUNCTION shoal.follow_relabelling(tables jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  t record;
  disabled name;
BEGIN
  FOR t IN
    SELECT relation, given.keyspace, shoal.column_numbers(relation, given.key) AS key,
           given.relation IS NULL AS has_gone
    FROM shoal.placed_table p
    LEFT JOIN jsonb_to_recordset(tables) AS given (relation regclass, keyspace text, key name[])
    USING (relation)
    WHERE (given.relation IS NULL OR given.keyspace IS DISTINCT FROM p.keyspace)
      AND EXISTS (SELECT FROM pg_class WHERE oid = relation)
  LOOP
    -- shoal.adopt takes such a table for empty.
    IF NOT shoal.is_mover() AND NOT t.has_gone AND shoal.has_row(t.relation) THEN
      PERFORM shoal.fail('0A000',
        format('cannot distribute a table with rows after writing to %s in this transaction', t.relation),
        'Distribute all of the tables first, or commit in between.');
    END IF;
    PERFORM shoal.note_relabelled(ARRAY[t.relation]);
    FOR disabled IN SELECT name FROM shoal.copy_trigger
                    WHERE relation = t.relation AND is_internal AND NOT is_enabled LOOP
      EXECUTE format('ALTER TABLE %s ENABLE TRIGGER %I', t.relation, disabled);
    END LOOP;
    UPDATE shoal.placed_table SET keyspace = t.keyspace, key = t.key WHERE relation = t.relation;
    DELETE FROM shoal.placed_table WHERE relation = t.relation AND t.has_gone;
  END LOOP;
END $$;
