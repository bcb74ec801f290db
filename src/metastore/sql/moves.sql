-- A row whose new shard key belongs elsewhere. Its UPDATE has run here, with all its triggers, so
-- it leaves and arrives without any. The router carries it once the statement has run on every
-- shard, so that it is not updated twice.

-- Rows on their way. None outlives its statement.
CREATE UNLOGGED TABLE shoal.leaving_row (
  xid xid8 DEFAULT pg_current_xact_id(),
  serial bigint,
  relation regclass NOT NULL,
  tuple tid NOT NULL,
  shard int NOT NULL,
  image text NOT NULL,
  PRIMARY KEY (xid, serial),
  UNIQUE (tuple, relation, xid)
);

-- Deletes or inserts rows without firing triggers.
CREATE FUNCTION shoal.change_silently(target regclass, statement text, items text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  replication_role text := current_setting('session_replication_role');
  moving text := coalesce(current_setting('shoal.moving', true), '');
  answer text[];
BEGIN
  PERFORM set_config('session_replication_role', 'replica', true),
          set_config('shoal.moving', 'on', true);
  answer := shoal.as_mover(target, statement, items);
  PERFORM set_config('session_replication_role', replication_role, true),
          set_config('shoal.moving', moving, true);
  RETURN answer;
END $$;

-- A superuser's own UPDATE has run the owner's code, and passed by policies that bind the owner.
CREATE FUNCTION shoal.as_mover(target regclass, statement text, items text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
  IF (SELECT rolsuper FROM pg_roles WHERE rolname = shoal.caller()) THEN
    RETURN shoal.run_on_path(statement, items, shoal.path_of(target));
  END IF;
  RETURN shoal.as_owner(target, statement, items);
END $$;

CREATE FUNCTION shoal.with_ancestors(target regclass) RETURNS SETOF regclass LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT target UNION SELECT relid FROM pg_partition_ancestors(target);
END;

CREATE FUNCTION shoal.names_in(code text) RETURNS SETOF name LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT lower(word[1])::name FROM regexp_matches(code, E'(\\w+)', 'g') AS word
  UNION
  SELECT unnest(string_to_array(code, '"'))::name;
END;

-- The names in `code`, and whether each stands where a table that is read could. Tables that it
-- inserts into have their guards. Strings and comments count too, unless it is plain where they end
-- and that they are not run.
CREATE FUNCTION shoal.names_used_by(code text) RETURNS TABLE (name name, may_be_read boolean)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT DISTINCT found, may_be_read
  FROM texticregexeq(code, E'\\mexecute\\M|/\\*([^*]|\\*+[^*/])*/\\*|\\\\|\\$\\w*\\$|"[^"]*;') AS unclear,
       regexp_replace(
         CASE WHEN unclear THEN code ELSE regexp_replace(
           code, E'("[^"]*")|--[^\\n]*|/\\*([^*]|\\*+[^*/])*\\*+/|''[^'']*''', E' \\1', 'g') END,
         E'\\m(insert\\s+into\\s+[\\w."]+|is\\s+(not\\s+)?distinct\\s+from\\M)', ' ', 'gi') AS kept,
  LATERAL (SELECT kept, unclear
           UNION ALL
           SELECT regexp_replace(clause[2], E'\\m(new|old)\\.\\w+', ' ', 'gi'), true
           FROM regexp_matches(kept, E'\\m(from|update|merge|table|truncate)\\M([^;]*)', 'gi') AS clause
          ) AS part (sql, may_be_read),
       shoal.names_in(sql) AS found;
END;

-- The sharded tables that these pieces of code may read, through functions and views too.
CREATE FUNCTION shoal.tables_read_by(codes text[]) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY
  WITH RECURSIVE named AS (
    SELECT used.* FROM unnest(codes) AS code, shoal.names_used_by(code) AS used
    UNION
    SELECT used.* FROM named, LATERAL (
      SELECT coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc
      WHERE proname = name AND pronamespace IN (SELECT oid FROM shoal.user_schema)
      UNION ALL
      SELECT pg_get_viewdef(oid) FROM pg_class WHERE may_be_read AND relname = name AND relkind = 'v'
    ) AS called (code), shoal.names_used_by(code) AS used
  )
  SELECT relation FROM shoal.sharded_table JOIN pg_class c ON c.oid = relation
  WHERE c.relname IN (SELECT name FROM named WHERE may_be_read);
END $$;

CREATE VIEW shoal.user_trigger AS
SELECT tgrelid, tgname, tgtype, tgenabled, tgdeferrable, quote_ident(proname) AS function
FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid
WHERE NOT tgisinternal AND tgenabled <> 'D' AND pronamespace <> 'shoal'::regnamespace;

-- A sharded table that policies, or triggers with these bits of tgtype, may read. That matters where
-- they run on another shard than the new row's, which has no rows of its key.
CREATE FUNCTION shoal.table_read_by(target regclass, trigger_type int, policy_kinds "char"[])
RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
  family oid[] := ARRAY(SELECT shoal.with_ancestors(target));
  code text[] := ARRAY(
    SELECT function FROM shoal.user_trigger
    WHERE tgrelid = ANY (family) AND tgtype & trigger_type = trigger_type
    UNION
    SELECT pg_get_expr(coalesce(polwithcheck, polqual), polrelid)
    FROM pg_policy JOIN pg_class c ON c.oid = polrelid AND c.relrowsecurity
    WHERE polrelid = ANY (family) AND polcmd = ANY (policy_kinds));
BEGIN
  IF code = '{}' THEN
    RETURN NULL;
  END IF;
  RETURN shoal.tables_read_by(code) LIMIT 1;
END $$;

-- The tables that the running statement writes, each with the bits of tgtype for what it does.
CREATE FUNCTION shoal.writes_in_statement() RETURNS TABLE (relation regclass, events int)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT c.oid::regclass,
         CASE lower(word[1]) WHEN 'insert' THEN 4 WHEN 'delete' THEN 8 WHEN 'update' THEN 16 ELSE 28 END
  FROM regexp_matches(current_query(), E'\\m(insert|delete|update|merge)(?:\\s+(?:into|from|only))*'
                                       '\\s+(?:(?:"[^"]+"|\\w+)\\.)?("[^"]+"|\\w+)', 'gi') AS word
  JOIN pg_class c ON c.relname = CASE WHEN starts_with(word[2], '"') THEN btrim(word[2], '"')
                                      ELSE lower(word[2]) END::name;
END;

-- A trigger that runs or may yet fire here, and look for a row that has left, or for that row's children.
CREATE FUNCTION shoal.trigger_left_behind(target regclass) RETURNS name
LANGUAGE plpgsql STABLE AS $$
DECLARE
  own oid[] := ARRAY(SELECT shoal.with_ancestors(target));
  related oid[] := own || ARRAY(SELECT conrelid FROM pg_constraint WHERE confrelid = ANY (own));
  callers text;
BEGIN
  GET DIAGNOSTICS callers = PG_CONTEXT;
  RETURN (
    WITH written AS MATERIALIZED (SELECT DISTINCT * FROM shoal.writes_in_statement())
    SELECT tgname FROM shoal.user_trigger
    WHERE CASE
      WHEN tgdeferrable THEN EXISTS (
        SELECT FROM shoal.tables_read_by(ARRAY[function]) AS other
        WHERE ARRAY[other::oid, tgrelid] && related)
      WHEN strpos(callers, function || '()') > 0
        OR EXISTS (SELECT FROM written
                   WHERE tgtype & events <> 0 AND relation IN (SELECT shoal.with_ancestors(tgrelid)))
      THEN EXISTS (SELECT FROM shoal.tables_read_by(ARRAY[function]) AS other WHERE other = ANY (own))
      END
    LIMIT 1);
END $$;

-- Whether a view's CHECK OPTION may judge the table's rows by a subquery.
CREATE FUNCTION shoal.is_checked_by_query(target regclass) RETURNS boolean LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE above (relation, has_query) AS (
    SELECT shoal.with_ancestors(target)::oid, false
    UNION
    SELECT ev_class, has_query OR strpos(ev_action::text, '{SUBLINK ') > 0
    FROM above JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = relation
    JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
  )
  SELECT EXISTS (SELECT FROM above JOIN pg_class ON oid = relation, pg_options_to_table(reloptions)
                 WHERE has_query AND option_name = 'check_option');
END;

CREATE FUNCTION shoal.refuse_move(target regclass, reason text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'cannot move a row of % to another shard: %', target, reason USING ERRCODE = '0A000',
    HINT = 'Delete the row and insert it with the new key, in one transaction, through a router.';
END $$;

CREATE FUNCTION shoal.require_movable(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.refuse_move(target, reason) FROM (
    SELECT 'the connection is not a router''s'
    WHERE NOT EXISTS (SELECT FROM shoal.live_backend WHERE pid = pg_backend_pid())
    UNION ALL
    SELECT format('trigger %I would fire even for a replica', tgname)
    FROM shoal.user_trigger WHERE tgrelid = target AND tgtype & 12 <> 0 AND tgenabled IN ('A', 'R')
    UNION ALL
    SELECT format('constraint %s is deferrable', indexrelid::regclass)
    FROM pg_index WHERE indrelid = target AND NOT indimmediate
    UNION ALL
    SELECT 'a view of it has a CHECK OPTION and a subquery' WHERE shoal.is_checked_by_query(target)
    UNION ALL
    SELECT format('its triggers or policies read %s, and would do so on the wrong shard', other)
    FROM shoal.table_read_by(target, 16, '{r, w, *}') AS other
    WHERE other IS NOT NULL
    UNION ALL
    SELECT format('trigger %I would miss rows once it has left', late)
    FROM shoal.trigger_left_behind(target) AS late WHERE late IS NOT NULL) AS obstacle (reason);
END $$;

-- Row security that binds the table's owner may hide a row from it.
CREATE FUNCTION shoal.refuse_hidden_row(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.refuse_move(target, 'row security is forced on its owner')
  FROM pg_class WHERE oid = target AND relrowsecurity AND relforcerowsecurity
    AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = shoal.caller());
END $$;

-- Deletes the row, and returns {tuple, image, key, sub-key's hash} for it. Each silent change costs the
-- session its cached plans, so once that has cost as much as a scan, the update's other rows go with it.
CREATE FUNCTION shoal.take_rows(target regclass, tuple tid, taken bigint)
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  placed shoal.sharded_table := (SELECT t FROM shoal.sharded_table t WHERE relation = target);
  pages_worth_one_change constant int := 40;
  others text := '';
BEGIN
  IF taken * pages_worth_one_change > pg_relation_size(target) / 8192 THEN
    others := format('|| ARRAY(SELECT ctid FROM ONLY %s new WHERE age(xmin) <= 0 AND (%s) LIMIT 10000)',
                     target, coalesce(shoal.stray_sql(target), 'false'));
  END IF;
  RETURN shoal.change_silently(target, format(
    'WITH gone AS (DELETE FROM ONLY %s t WHERE t.ctid = ANY ($1::tid[] %s) '
    'RETURNING ARRAY[t.ctid::text, concat(t.*), %s, %s::text] AS line) SELECT array_agg(line) FROM gone',
    target, others, shoal.key_text_sql(placed, 't.'), shoal.sub_hash_sql(placed, 't.')),
    ARRAY[tuple::text]);
END $$;

CREATE FUNCTION shoal.is_leaving(target regclass, place tid) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  RETURN pg_current_xact_id() IN (SELECT xid FROM shoal.leaving_row
                                  WHERE tuple = place AND relation = target);
END $$;

-- The row goes at once, which keeps its foreign keys from being checked here.
CREATE FUNCTION shoal.send_away(target regclass, place tid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  own xid8 := pg_current_xact_id();
  last bigint := shoal.counter('shoal.last_leaving');
  waiting bigint := last - shoal.counter('shoal.taken_leaving');
  checked oid[];
  gone text[];
BEGIN
  IF shoal.is_leaving(target, place) THEN
    RETURN;
  END IF;
  checked := CASE waiting WHEN 0 THEN '{}' ELSE current_setting('shoal.movable') END;
  IF target <> ALL (checked) THEN
    PERFORM shoal.require_movable(target);
    PERFORM set_config('shoal.movable', (checked || target::oid)::text, true);
  END IF;
  gone := shoal.take_rows(target, place, waiting);
  IF gone IS NULL THEN  -- It has changed again, and the newer version has a turn of its own.
    PERFORM shoal.refuse_hidden_row(target);
    RETURN;
  END IF;
  IF waiting = 0 THEN
    PERFORM shoal.send(NULL, NULL, NULL, '{""}');  -- No commit until the router has come.
    RAISE INFO USING ERRCODE = 'SH015', MESSAGE = 'this statement has rows for other shards';
  END IF;
  INSERT INTO shoal.leaving_row
  SELECT own, last + n, target, gone[n][1]::tid,
         shoal.owner_of(target, gone[n][3], gone[n][4]::bigint), gone[n][2]
  FROM generate_subscripts(gone, 1) n;
  PERFORM set_config('shoal.last_leaving', (last + array_length(gone, 1))::text, true);
END $$;

-- items[1] is the passage's token, and the rest are rows.
CREATE FUNCTION shoal.receive_rows(subject text, items text[], sender int, attempt int DEFAULT 1)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  target regclass := subject::regclass;
  message text;
  detail text;
  space text;
  name text;
  violated text;
BEGIN
  PERFORM shoal.evict_former_children(target, items[2:]) WHERE shoal.holds_spares(target);
  PERFORM shoal.change_silently(target, format(
    'WITH stored AS (INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE '
    'SELECT %2$s FROM %3$s) SELECT NULL::text[]',
    target, shoal.stored_columns(target, ''), shoal.given_rows(target)), items[2:]);
  PERFORM shoal.record_passage(target, sender, true, items[1]::bigint);
  PERFORM shoal.send(NULL, 'check_arrivals', subject, items[2:])
  WHERE EXISTS (SELECT FROM pg_constraint WHERE conrelid = target AND contype = 'f');
EXCEPTION WHEN unique_violation OR exclusion_violation THEN
  IF shoal.may_have_met_spare(target, attempt) THEN
    PERFORM shoal.receive_rows(subject, items, sender, attempt + 1);
    RETURN;
  END IF;
  GET STACKED DIAGNOSTICS message = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL,
    space = SCHEMA_NAME, name = TABLE_NAME, violated = CONSTRAINT_NAME;
  PERFORM shoal.raise_for_caller(SQLSTATE, message, detail, space, name, violated);
END $$;

-- As shoal.exchange, but only for rows: stores those in `parcel`, or hands over the next megabyte.
CREATE FUNCTION shoal.exchange_rows(secret text, parcel text)
RETURNS TABLE (to_shard int, outgoing text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
  own xid8 := pg_current_xact_id_if_assigned();
  here int := shoal.this_shard();
  taken bigint := shoal.counter('shoal.taken_leaving');
  last bigint;
  size bigint;
  total bigint := 0;
  batch record;
  token bigint;
BEGIN
  PERFORM shoal.require_router(secret);
  IF parcel <> '' THEN
    PERFORM shoal.open_parcel(parcel);
    RETURN;
  END IF;
  FOR last, size IN
    SELECT serial, octet_length(image) FROM shoal.leaving_row
    WHERE xid = own AND serial > taken ORDER BY serial
  LOOP
    total := total + size;
    EXIT WHEN total >= 1000000;
  END LOOP;
  PERFORM set_config('shoal.taken_leaving', coalesce(last, taken)::text, true);
  FOR batch IN
    WITH gone AS (
      DELETE FROM shoal.leaving_row WHERE xid = own AND serial > taken AND serial <= last
      RETURNING *
    )
    SELECT shard, relation, array_agg(image) AS images FROM gone
    GROUP BY shard, relation ORDER BY shard, min(serial)
  LOOP
    token := uuid_hash_extended(gen_random_uuid(), 0);
    PERFORM shoal.record_passage(batch.relation, batch.shard, false, token);
    RETURN QUERY SELECT batch.shard, shoal.wrap_parcel('receive_rows', batch.relation::text,
                                                       token::text || batch.images);
  END LOOP;
  RETURN QUERY SELECT here, '' WHERE total >= 1000000;
END $$;
