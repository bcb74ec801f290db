-- Tables on their way between home and a keyspace, or between home and every shard. One that goes
-- from one such place to another takes two jobs, and is at home in between. Home only.

-- Where a table is, as users see it. `distribution` is home, sharded or reference.
CREATE TYPE shoal.standing AS (distribution text, keyspace text, key smallint[]);

CREATE TABLE shoal.relocation (
  job bigint,
  relation regclass,
  origin shoal.standing NOT NULL,  -- Before the call, and so after a revert.
  destination shoal.standing NOT NULL,
  lookups smallint[] NOT NULL,  -- The columns of shoal.create_index, which home has no use for.
  made_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
  is_bare boolean NOT NULL DEFAULT false,  -- See shoal.bare_tables.
  watch text,       -- What its trigger in backlog.sql does, if it has one.
  is_over boolean NOT NULL DEFAULT false,
  PRIMARY KEY (job, relation)
);

-- What a job has left to do, each in a transaction of its own. A chore's handler is a function
-- shoal.<name>(chore), and the chores that it adds come before the next step.
CREATE TABLE shoal.chore (
  job bigint,
  step int,
  serial bigint,
  handler name NOT NULL,
  subject text,
  items text[],
  PRIMARY KEY (job, step, serial)
);

CREATE FUNCTION shoal.add_chore(job bigint, step int, handler name, subject text DEFAULT NULL,
                                items text[] DEFAULT NULL) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO shoal.chore
  SELECT add_chore.job, add_chore.step, coalesce(max(serial), 0) + 1, add_chore.handler,
         add_chore.subject, add_chore.items
  FROM shoal.chore c WHERE c.job = add_chore.job AND c.step = add_chore.step;
END;

-- In place of whatever was left.
CREATE FUNCTION shoal.set_steps(job bigint, handlers name[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.chore c WHERE c.job = set_steps.job;
  SELECT shoal.add_chore(job, step::int, handler)
  FROM unnest(handlers) WITH ORDINALITY AS listed (handler, step);
END;

-- True if there was none left.
CREATE FUNCTION shoal.do_chore(job bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  next shoal.chore;
BEGIN
  SELECT * INTO next FROM shoal.chore c WHERE c.job = do_chore.job ORDER BY step, serial LIMIT 1;
  IF NOT FOUND THEN
    RETURN true;
  END IF;
  DELETE FROM shoal.chore c WHERE (c.job, step, serial) = (next.job, next.step, next.serial);
  EXECUTE format('SELECT shoal.%I($1)', next.handler) USING next;
  RETURN false;
END $$;

CREATE FUNCTION shoal.at_home() RETURNS shoal.standing LANGUAGE sql IMMUTABLE
RETURN ROW('home', NULL, NULL)::shoal.standing;

CREATE FUNCTION shoal.on_every_shard() RETURNS shoal.standing LANGUAGE sql IMMUTABLE
RETURN ROW('reference', NULL, NULL)::shoal.standing;

CREATE FUNCTION shoal.tree_of(target regclass) RETURNS regclass[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT target UNION SELECT relid FROM pg_partition_tree(target));

CREATE FUNCTION shoal.standing_of(target regclass) RETURNS shoal.standing LANGUAGE sql STABLE
RETURN coalesce((
  SELECT ROW(CASE WHEN keyspace IS NULL THEN 'reference' ELSE 'sharded' END,
             coalesce(stands_for, keyspace),
             CASE WHEN salts IS NULL THEN key ELSE key[:1] END)::shoal.standing
  FROM shoal.placed_table LEFT JOIN shoal.keyspace ON name = keyspace WHERE relation = target),
  shoal.at_home());

-- A dropped table's is over.
CREATE VIEW shoal.open_relocation AS
SELECT r.*, j.kind,
       CASE WHEN j.outcome IS NULL OR j.outcome = 'served' THEN destination
            WHEN j.kind = 'undistribute' THEN origin ELSE shoal.at_home() END AS prospect
FROM shoal.relocation r JOIN shoal.job j ON j.id = r.job JOIN pg_class c ON c.oid = r.relation
WHERE NOT is_over;

CREATE FUNCTION shoal.last_job_of(target regclass) RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT max(job) FROM shoal.open_relocation WHERE relation = target);

-- Once every job has run.
CREATE FUNCTION shoal.future_standing(target regclass) RETURNS shoal.standing LANGUAGE sql STABLE
RETURN coalesce((SELECT prospect FROM shoal.open_relocation WHERE relation = target
                 ORDER BY job DESC LIMIT 1), shoal.standing_of(target));

CREATE FUNCTION shoal.set_standing(target regclass, standing shoal.standing) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM shoal.placed_table WHERE relation = ANY (shoal.tree_of(target));
  IF standing.distribution <> 'home' THEN
    INSERT INTO shoal.placed_table (relation, keyspace, key)
    VALUES (target, standing.keyspace, standing.key);
  END IF;
  IF (SELECT relkind FROM pg_class WHERE oid = target) = 'p' THEN
    PERFORM shoal.adopt_partitions();
  END IF;
END $$;

-- Tables that this transaction gives another place in the map, while their rows stay as they are.
-- So their foreign keys hold still, and need no look at the rows.
CREATE FUNCTION shoal.relabelled() RETURNS regclass[] LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('shoal.relabelled', true), ''), '{}')::oid[]::regclass[];

CREATE FUNCTION shoal.note_relabelled(tables regclass[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('shoal.relabelled', (shoal.relabelled() || tables)::oid[]::text, true);
END;

CREATE VIEW shoal.own_relocation AS
SELECT * FROM shoal.open_relocation WHERE made_by = pg_current_xact_id_if_assigned();

-- The tables that one transaction relocates in one way share a job.
CREATE FUNCTION shoal.join_job(kind text, target regclass, origin shoal.standing,
                               destination shoal.standing, max_rate text, keep interval)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  shared bigint := (SELECT max(job) FROM shoal.own_relocation r
                    WHERE r.kind = join_job.kind AND job > coalesce(shoal.last_job_of(target), 0));
  -- Rows that are kept on home would follow their keys' writes out of their regions.
  joined bigint := shoal.add_job(kind, max_rate, CASE shoal.strategy_of(destination.keyspace)
                                                 WHEN 'geo' THEN '0' ELSE keep END);
BEGIN
  IF shared IS NULL THEN
    PERFORM shoal.set_steps(joined, CASE kind
      WHEN 'distribute' THEN '{enter_keyspaces, announce, install_triggers, drop_transits, plan_checks,
                               aim_at_keyspaces}'
      WHEN 'undistribute' THEN '{announce, leave_keyspaces, drop_transits, aim_at_home}'
      ELSE '{begin_backlog, stage_copies, announce, catch_up, become_references}' END::name[]);
  ELSE
    WITH own AS (DELETE FROM shoal.job WHERE id = joined RETURNING *)
    UPDATE shoal.job j SET max_rate = coalesce(own.max_rate, j.max_rate),
                           keep = CASE WHEN j.keep = '0' OR own.keep = '1 hour' THEN j.keep ELSE own.keep END
    FROM own WHERE j.id = shared RETURNING j.id INTO joined;
  END IF;
  INSERT INTO shoal.relocation VALUES (joined, target, origin, destination, ARRAY(
    SELECT column_number FROM shoal.global_index g WHERE relation = target AND g.kind = 'lookup'
    UNION
    SELECT unnest(lookups) FROM shoal.relocation r
    WHERE relation = target AND r.origin = join_job.destination));
  RETURN joined;
END $$;

-- Returns the last of the jobs.
CREATE FUNCTION shoal.relocate(target regclass, origin shoal.standing, destination shoal.standing,
                               max_rate text, keep interval) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  job bigint;
BEGIN
  PERFORM shoal.require_unsalted(target);
  IF origin.distribution <> 'home' THEN
    job := shoal.join_job('undistribute', target, origin, shoal.at_home(), max_rate, keep);
  END IF;
  IF destination.distribution <> 'home' THEN
    job := shoal.join_job(CASE destination.distribution WHEN 'sharded' THEN 'distribute'
                                                        ELSE 'replicate' END,
                          target, origin, destination, max_rate, keep);
  END IF;
  RETURN job;
END $$;

CREATE FUNCTION shoal.is_relocation(job bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.relocation r WHERE r.job = is_relocation.job);

CREATE FUNCTION shoal.revert_relocation(reverted bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  r record;
  way_back bigint;
BEGIN
  FOR r IN SELECT l.*, max_rate, keep FROM shoal.relocation l
           JOIN shoal.job j ON j.id = l.job JOIN pg_class c ON c.oid = l.relation
           WHERE l.job = reverted ORDER BY relation
  LOOP
    IF shoal.last_job_of(r.relation) > reverted
       OR r.is_over AND shoal.standing_of(r.relation) <> r.destination THEN
      PERFORM shoal.fail('55000',
        format('cannot revert job %s, as %s is no longer where it put it', reverted, r.relation),
        'Place the table with shoal.distribute, shoal.replicate or shoal.undistribute.');
    END IF;
    way_back := greatest(way_back, shoal.relocate(r.relation, r.destination, r.origin,
                                                  r.max_rate::text, r.keep));
  END LOOP;
  RETURN way_back;
END $$;

-- The tables of a job that has failed go back to where they were, unless that too has failed.
CREATE FUNCTION shoal.end_relocation(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  ended shoal.job := (SELECT j FROM shoal.job j WHERE id = chore.job);
  r shoal.open_relocation;
BEGIN
  FOR r IN SELECT * FROM shoal.open_relocation
           WHERE job = ended.id AND shoal.last_job_of(relation) = ended.id ORDER BY relation
  LOOP
    IF ended.outcome = 'served' THEN
      -- The keyspace's map has changed under the job.
      PERFORM shoal.join_job(ended.kind, r.relation, r.origin, r.destination,
                             ended.max_rate::text, ended.keep)
      WHERE shoal.is_in_transit(r.relation);
    ELSIF NOT ended.arguments ? 'is_retreat'
          AND (shoal.is_in_transit(r.relation) OR shoal.standing_of(r.relation) <> r.origin) THEN
      PERFORM shoal.relocate(r.relation, CASE shoal.standing_of(r.relation) WHEN r.origin
                                         THEN shoal.at_home() ELSE shoal.standing_of(r.relation) END,
                             r.origin, ended.max_rate::text, ended.keep);
      UPDATE shoal.job SET arguments = arguments || '{"is_retreat": true}'
      WHERE id IN (SELECT job FROM shoal.own_relocation);
    END IF;
  END LOOP;
  UPDATE shoal.relocation SET is_over = true WHERE job = ended.id;
  -- A job is kept for a revert only if it has an origin, and this one may have moved no key.
  INSERT INTO shoal.job_origin SELECT ended.id, '', 0, '{}' WHERE ended.outcome = 'served';
END $$;

-- Called until it returns true, once the job's outcome is set. A table can leave the shards only
-- when no statement of an older epoch is left, so that is never the first step.
CREATE FUNCTION shoal.finish_relocation(job bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  finished shoal.job := (SELECT j FROM shoal.job j WHERE id = job);
BEGIN
  IF shoal.is_relocation(job) AND NOT finished.arguments ? 'is_finishing' THEN
    UPDATE shoal.job j SET arguments = arguments || '{"is_finishing": true}' WHERE id = job;
    PERFORM shoal.set_steps(job, CASE (finished.kind, finished.outcome = 'served')::text
      WHEN '(distribute,t)' THEN '{join_keyspaces}'
      WHEN '(distribute,f)' THEN '{announce_departures, return_home}'
      WHEN '(undistribute,t)' THEN '{announce_departures, return_home}'
      WHEN '(undistribute,f)' THEN '{join_keyspaces}'
      ELSE '{announce_departures, end_backlog}' END::name[] || '{drop_transits, end_relocation}');
  END IF;
  RETURN shoal.do_chore(job);
END $$;

-- What home can tell of a move of these tables. The runner asks the other shards, and finds slots.
CREATE FUNCTION shoal.require_movable(tables regclass[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  tables := ARRAY(SELECT relation FROM shoal.sharded_table
                  WHERE relation = ANY (tables) AND NOT shoal.is_all_at_home(keyspace));
  IF tables <> '{}' THEN
    PERFORM shoal.fail(code, message, hint) FROM shoal.obstacles_to(tables) WHERE code <> '53400';
  END IF;
END $$;

CREATE FUNCTION shoal.check_prospect(tables regclass[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.unplace_keyless(), shoal.check_schema(tables, true);
  PERFORM shoal.export_indexes(tables, false), shoal.refuse_geo_indexes();
END $$;

CREATE FUNCTION shoal.require_way_for(job bigint, tables regclass[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.check_prospect(tables);
EXCEPTION WHEN feature_not_supported THEN
  RAISE 'cannot make a change that would keep job % from ending', job USING ERRCODE = '55006',
    DETAIL = format('The job would fail with: %s.', SQLERRM),
    HINT = format('Call it off with shoal.revert(%s) first.', job);
END $$;

-- Judges the schema as each job will leave it: this transaction's, and others whose tables are
-- `concerned`. A job could neither finish nor give up if its last step were refused.
CREATE FUNCTION shoal.check_relocations(concerned regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  queued record;
BEGIN
  FOR queued IN SELECT job, made_by = pg_current_xact_id() AS is_own, array_agg(member) AS tables,
                       (SELECT is_cancelled FROM shoal.job WHERE id = job)
                FROM shoal.open_relocation, unnest(shoal.tree_of(relation)) AS member
                GROUP BY job, made_by ORDER BY job
  LOOP
    PERFORM shoal.require_movable(queued.tables) WHERE queued.is_own;
    PERFORM shoal.set_standing(relation, prospect) FROM shoal.open_relocation WHERE job = queued.job;
    IF queued.is_own THEN
      PERFORM shoal.check_prospect(queued.tables), shoal.require_movable(queued.tables);
    ELSIF queued.tables && concerned AND NOT queued.is_cancelled THEN
      PERFORM shoal.require_way_for(queued.job, queued.tables);
    END IF;
  END LOOP;
  RAISE SQLSTATE 'SH003';  -- Takes it all back.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN;
END $$;

CREATE FUNCTION shoal.seal_relocations() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  concerned regclass[];
BEGIN
  IF NOT EXISTS (SELECT FROM shoal.relocation WHERE NOT is_over) OR shoal.is_mover() THEN
    RETURN;
  END IF;
  PERFORM shoal.replicate_needed_tables() WHERE EXISTS (TABLE shoal.own_relocation);
  concerned := shoal.with_relatives(shoal.unsettled_relations() || shoal.settled_by_transaction()
                                    || ARRAY(SELECT relation FROM shoal.own_relocation));
  IF EXISTS (SELECT FROM shoal.open_relocation WHERE shoal.tree_of(relation) && concerned) THEN
    PERFORM shoal.check_relocations(concerned);
  END IF;
END $$;
