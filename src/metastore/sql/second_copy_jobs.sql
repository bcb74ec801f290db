-- What administrators do with second copies, and how far jobs/copy_keeper.cpp has got. Home only.

CREATE TABLE shoal.copy_scan (
  copy bigint PRIMARY KEY,
  revision text NOT NULL,  -- Of the copy and of the list of shards, when the scan began.
  after text  -- The last identity that it has passed. Empty at its start, and NULL at its end.
);

CREATE UNLOGGED TABLE shoal.copy_report (
  copy bigint PRIMARY KEY,
  current_as_of timestamptz,
  error text
);

-- A copy that was made while its keyspace moved waits until it has joined that.
CREATE VIEW shoal.kept_copy AS
SELECT * FROM shoal.second_copy
WHERE identity IS NOT NULL AND shoal.has_sharded(ARRAY[relation]) AND NOT shoal.is_in_transit(relation);

-- These take no turn among the other jobs.
CREATE VIEW shoal.copy_job AS
SELECT id, kind, (arguments ->> 'copy')::bigint AS copy, is_paused, max_rate FROM shoal.job
WHERE kind IN ('create_copy', 'verify_copy') AND outcome IS NULL;

CREATE FUNCTION shoal.has_copy_work() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (TABLE shoal.second_copy) OR EXISTS (TABLE shoal.copy_scan) OR EXISTS (TABLE shoal.copy_job);

-- Without `failure`, which is as shoal.job has it, the job has served.
CREATE FUNCTION shoal.end_copy_job(job bigint, failure text[] DEFAULT NULL) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.job j SET phase = 'done', phase_at = clock_timestamp(), error = failure,
                       outcome = CASE WHEN failure IS NULL THEN 'served' ELSE 'failed' END
  WHERE id = job AND outcome IS NULL;
END;

-- Begins the scans that the catalog asks for. A scan's row outlasts the slots; see forget_copies.
CREATE FUNCTION shoal.plan_scans(kept bigint[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO shoal.copy_scan AS s
  SELECT id, concat(revision, ARRAY(SELECT id FROM shoal.shard ORDER BY id)), '' FROM shoal.second_copy
  WHERE id = ANY (kept)
  ON CONFLICT (copy) DO UPDATE SET revision = excluded.revision, after = ''
  WHERE s.revision <> excluded.revision;
  INSERT INTO shoal.copy_report SELECT unnest(kept) ON CONFLICT DO NOTHING;
  SELECT shoal.end_copy_job(j.id, ARRAY['55000', 'its copy has been dropped, or could not be distributed',
                                        'Its source is as it was.', 'Create the copy again.'])
  FROM shoal.copy_job j
  WHERE NOT EXISTS (SELECT FROM shoal.second_copy c
                    WHERE c.id = j.copy AND shoal.has_sharded(ARRAY[relation]));
END;

CREATE FUNCTION shoal.forget_copies(kept bigint[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.copy_scan WHERE copy <> ALL (kept);
  DELETE FROM shoal.copy_report WHERE copy <> ALL (kept);
END;

CREATE FUNCTION shoal.note_scanned(copy_id bigint, last text, bytes bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.copy_scan SET after = last WHERE copy = copy_id;
  UPDATE shoal.copy_report SET error = NULL WHERE copy = copy_id AND error IS NOT NULL;
  UPDATE shoal.job SET copied_bytes = copied_bytes + bytes WHERE id = copy_id AND outcome IS NULL;
END;

CREATE FUNCTION shoal.note_copy_current(copy_id bigint, moment timestamptz) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.copy_report SET current_as_of = moment, error = NULL WHERE copy = copy_id;
  SELECT shoal.end_copy_job(copy_id);
END;

CREATE FUNCTION shoal.note_copy_error(copy_id bigint, code text, message text, is_passing boolean)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.copy_report SET error = message WHERE copy = copy_id;
  SELECT shoal.end_copy_job(id, ARRAY[code, message, 'The copy keeps trying to follow its source.',
                                      'Mend the cause and watch shoal.copies, or drop the copy.'])
  FROM shoal.copy_job WHERE copy = copy_id AND NOT is_passing;
END;

CREATE FUNCTION shoal.end_verification(job bigint, differing text[], is_whole_list boolean)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.end_copy_job(job, CASE WHEN differing <> '{}' THEN ARRAY['XX001',
    format('%s differs from %s in %s%s of its rows', relation, source,
           CASE WHEN NOT is_whole_list THEN 'at least ' END, cardinality(differing)),
    format('Among them: (%s) = %s.', shoal.quoted_list(shoal.column_names(source, identity)),
           (SELECT string_agg('(' || array_to_string(listed::text[], ', ') || ')', ', ')
            FROM (SELECT unnest(differing) LIMIT 20) AS first (listed))),
    'A scan has begun that mends them. Look for whatever wrote to a shard behind the routers.'] END)
  FROM shoal.copy_job j JOIN shoal.second_copy c ON c.id = j.copy WHERE j.id = job;
END;

CREATE FUNCTION shoal.add_copy_job(kind text, copy_id bigint, max_rate text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  job bigint := shoal.add_job(kind, max_rate, '0');
BEGIN
  UPDATE shoal.job j SET arguments = jsonb_build_object('copy', coalesce(copy_id, job)), keep_until = now(),
                       phase = CASE WHEN copy_id IS NULL THEN 'copying' ELSE 'verifying' END
  WHERE id = job;
  RETURN job;
END $$;

CREATE FUNCTION shoal.create_copy(name text, "table" regclass, key_column text,
                                  keyspace text DEFAULT NULL, max_rate text DEFAULT NULL,
                                  reuse boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  full_name text;
  job bigint;
BEGIN
  PERFORM shoal.begin_administration('create_copy'), shoal.require_user_table("table", 'copy');
  IF (octet_length(name) BETWEEN 1 AND 63) IS NOT TRUE THEN
    RAISE invalid_name USING MESSAGE = 'the name of a copy must be 1 to 63 bytes long';
  END IF;
  full_name := (SELECT format('%s.%I', relnamespace::regnamespace, name) FROM pg_class WHERE oid = "table");
  IF to_regclass(full_name) IS NOT NULL AND (reuse IS NOT TRUE OR to_regclass(full_name) IN (
       SELECT "table" UNION ALL SELECT unnest(ARRAY[relation, source]) FROM shoal.second_copy)) THEN
    RAISE duplicate_table USING MESSAGE = format('relation "%s" already exists', name);
  ELSIF "table" IN (SELECT relation FROM shoal.second_copy) THEN
    PERFORM shoal.fail('0A000', format('cannot copy %s, which is a second copy', "table"),
                       'Copy its source.');
  ELSIF shoal.primary_key_of("table") IS NULL AND to_regclass(full_name) IS NULL THEN
    PERFORM shoal.fail('0A000', format('cannot copy %s, which has no primary key', "table"),
                       'Add one first.');
  ELSIF shoal.lists_keys(shoal.strategy_of(keyspace)) THEN
    PERFORM shoal.fail('0A000', format('cannot keep a copy in keyspace %I, which may lack a key', keyspace),
                       'Name a hash or range keyspace.');
  END IF;
  PERFORM shoal.usable_family("table", shoal.key_columns("table", key_column), keyspace);
  job := shoal.add_copy_job('create_copy', NULL, max_rate);
  PERFORM shoal.add_second_copy(job, full_name, "table",
                                shoal.column_names("table", shoal.key_columns("table", key_column)));
  PERFORM shoal.distribute(full_name::regclass, key_column, keyspace), shoal.note_placement_change();
  IF shoal.primary_key_of("table") IS NOT NULL THEN
    RETURN job;
  END IF;
  PERFORM shoal.end_copy_job(job);  -- The restore that is waited for may be the caller's next step.
  RETURN NULL;
END $$;

CREATE FUNCTION shoal.verify_copy(copy regclass, max_rate text DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  copy_id bigint;
BEGIN
  PERFORM shoal.begin_administration('verify_copy');
  SELECT id INTO copy_id FROM shoal.second_copy WHERE relation = copy AND identity IS NOT NULL;
  IF NOT FOUND THEN
    PERFORM shoal.fail('42809', format('%s is not a second copy that follows its source', copy),
                       'The view shoal.copies lists them.');
  END IF;
  RETURN shoal.add_copy_job('verify_copy', copy_id, max_rate);
END $$;

CREATE VIEW shoal.copies AS
SELECT relation AS copy, source, shoal.column_names(relation, key) AS key,
       CASE WHEN id NOT IN (SELECT id FROM shoal.kept_copy) THEN 'waiting'
            WHEN s.copy IS NULL OR after IS NOT NULL THEN 'scanning' ELSE 'following' END AS state,
       current_as_of, clock_timestamp() - current_as_of AS lag, error, id AS job
FROM shoal.second_copy LEFT JOIN shoal.placed_table USING (relation)
LEFT JOIN shoal.copy_scan s ON s.copy = id LEFT JOIN shoal.copy_report r ON r.copy = id;
