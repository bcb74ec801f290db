-- Draws ids for routers, on home.

-- Refuses a role that could not have drawn from it by inserting a row.
CREATE FUNCTION shoal.identity_sequence("table" regclass, "column" text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT has_column_privilege(shoal.caller(), "table", "column", 'INSERT') THEN
    RAISE insufficient_privilege USING MESSAGE =
      format('permission denied for table %s', (SELECT relname FROM pg_class WHERE oid = "table"));
  END IF;
  RETURN coalesce(pg_get_serial_sequence("table"::text, "column"),
                  pg_get_serial_sequence(pg_partition_root("table")::text, "column"));
END $$;

CREATE FUNCTION shoal.next_identity("table" regclass, "column" name) RETURNS bigint
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  sequence regclass := shoal.identity_sequence("table", "column");
BEGIN
  PERFORM FROM pg_attribute WHERE attrelid = "table" AND attname = "column" AND attidentity <> '';
  IF NOT FOUND THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE =
      format('column %I of %s is not an identity column', "column", "table");
  END IF;
  RETURN nextval(sequence);
END $$;

-- `source` is a sequence, or the table of `identity_column`. Ids above `floor` are fresh: higher
-- than any that was drawn before for the global index, whatever has been done to the sequence.
-- With a `count` of 0, it is NULL if the sequence's values need not rise.
CREATE FUNCTION shoal.draw_ids(secret text, source oid, identity_column text, index bigint,
                               for_code boolean, count int,
                               OUT sequence oid, OUT floor bigint, OUT ids bigint[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s'
AS $$
DECLARE
  tally regclass := to_regclass('shoal.drawn_' || index);
  before bigint;
  highest bigint;
  id bigint;
  ignored text;
BEGIN
  ignored := shoal.require_router(secret);
  sequence := source;
  IF identity_column <> '' THEN
    sequence := shoal.identity_sequence(source, identity_column);
  ELSIF NOT has_sequence_privilege(shoal.caller(), source, 'USAGE, UPDATE')
        AND NOT (for_code AND shoal.may_draw_in_code(source)) THEN
    RAISE insufficient_privilege USING MESSAGE =
      format('permission denied for sequence %s', (SELECT relname FROM pg_class WHERE oid = source));
  END IF;
  -- A sequence logs many values at once. Holding this until the commit is on disk keeps the next
  -- draw from using values whose record a crash could lose.
  ignored := pg_advisory_xact_lock(hashtext('shoal.draw_ids'), coalesce(tally::oid, sequence)::int);
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;

  before := pg_sequence_last_value(tally);
  highest := before;
  floor := before;
  ids := '{}';
  FOR n IN 1..count LOOP
    id := nextval(sequence);
    ids[n] := id;
    IF id <= highest THEN
      floor := greatest(floor, id);
    ELSIF id > highest THEN
      highest := id;
    END IF;
  END LOOP;

  IF count = 0 THEN
    SELECT before INTO floor FROM pg_sequence
    WHERE seqrelid = sequence AND seqincrement > 0 AND seqcache = 1 AND NOT seqcycle;
  ELSIF highest - before <= least(count, 32) THEN
    -- Unlike setval, this seldom has to wait for the disk.
    FOR n IN 1..highest - before LOOP
      id := nextval(tally);
    END LOOP;
  ELSE
    id := setval(tally, highest);
  END IF;
END $$;

-- What follows gives a session the currval and lastval of ids that its router drew elsewhere.
-- `drawn` has a row for each sequence, the latest last: its OID, the value, 1 if this connection
-- may have drawn since, and this connection's currval before that.

-- Its values stand in lastval for "nothing since".
CREATE UNLOGGED SEQUENCE shoal.no_value
MINVALUE -9223372036854775807 MAXVALUE -9223372036854775806 CYCLE;

-- This connection's currval, or for NULL its lastval. NULL if there is none.
CREATE FUNCTION shoal.own_value(sequence regclass) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  RETURN CASE WHEN sequence IS NULL THEN pg_catalog.lastval() ELSE pg_catalog.currval(sequence) END;
EXCEPTION WHEN object_not_in_prerequisite_state OR internal_error OR undefined_table THEN
  RETURN NULL;
END $$;

-- Returns no rows if nothing can be drawn.
CREATE FUNCTION shoal.set_currvals_aside(sequences oid[]) RETURNS SETOF bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF current_setting('transaction_read_only') = 'off' THEN
    RETURN QUERY SELECT shoal.own_value(sequence) FROM unnest(sequences) AS sequence;
    PERFORM nextval('shoal.no_value');
  END IF;
END $$;

CREATE FUNCTION shoal.currval(drawn bigint[], sequence regclass) RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  FOR n IN 1..array_length(drawn, 1) LOOP
    CONTINUE WHEN drawn[n][1] <> sequence::oid::bigint;
    EXIT WHEN has_sequence_privilege(sequence, 'SELECT, USAGE') IS NOT TRUE;
    EXIT WHEN drawn[n][3] = 1 AND shoal.own_value(sequence) IS DISTINCT FROM drawn[n][4];
    RETURN drawn[n][2];
  END LOOP;
  RETURN currval(sequence);
END $$;

CREATE FUNCTION shoal.lastval(drawn bigint[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  latest int := array_length(drawn, 1);
BEGIN
  IF drawn[latest][3] = 1 AND shoal.own_value(NULL) > -9223372036854775806 THEN
    RETURN lastval();
  ELSIF NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = drawn[latest][1]::oid) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE =
      'lastval is not yet defined in this session';
  END IF;
  RETURN shoal.currval(drawn, drawn[latest][1]::oid);
END $$;

-- Stand for calls whose values the router has read on home beforehand.
CREATE FUNCTION shoal.currval(known bigint) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN known;
CREATE FUNCTION shoal.lastval(known bigint) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN known;
