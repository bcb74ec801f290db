-- Holds a wave's keys still while a transaction uses them. The locks are on the wave's source, and
-- its switch takes both kinds alone: an advisory lock for the wave, and shoal.gate for all waves.

-- Always empty. A table can be locked before a transaction takes its snapshot.
CREATE UNLOGGED TABLE shoal.gate ();

-- The first half of a wave's advisory lock.
CREATE FUNCTION shoal.wave_lock_class() RETURNS int LANGUAGE sql IMMUTABLE RETURN x'53484f57'::int;

-- Takes the waves' locks, and lists this shard's waves that have switched.
CREATE FUNCTION shoal.enter(waves int[]) RETURNS SETOF bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
BEGIN
  PERFORM pg_advisory_xact_lock_shared(shoal.wave_lock_class(), wave) FROM unnest(waves) AS wave;
  RETURN QUERY SELECT id FROM shoal.move
               WHERE source = shoal.this_shard() AND is_gated AND is_switched;
END $$;

-- For a row that no router has foreseen, as a trigger's.
CREATE FUNCTION shoal.enter_key(keyspace text, locator bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.move WHERE is_gated AND NOT is_switched)
     AND current_setting('shoal.entered', true) IS DISTINCT FROM 'all' THEN
    PERFORM pg_advisory_xact_lock_shared(shoal.wave_lock_class(), id::int) FROM shoal.move m
    WHERE m.keyspace = enter_key.keyspace AND source = shoal.this_shard() AND NOT is_switched
      AND keys @> locator;
  END IF;
END $$;
