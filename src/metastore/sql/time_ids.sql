-- Ids that are ordered by time, which any shard can make by itself.

-- After the millisecond come twelve bits of its fraction, as RFC 9562 allows.
CREATE FUNCTION shoal.uuidv7() RETURNS uuid
LANGUAGE plpgsql PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  micros bigint := extract(epoch FROM clock_timestamp()) * 1000000;
BEGIN
  RETURN encode(int8send((micros / 1000 << 16) + (7 << 12) + micros % 1000 * 4096 / 1000)
                || substr(uuid_send(gen_random_uuid()), 9), 'hex');
END $$;

-- A tick is a millisecond since 1970, followed by twelve bits that count. A server leases its worker
-- id for a second of ticks at a time. A crash loses the latest tick, but not the lease.
CREATE UNLOGGED SEQUENCE shoal.latest_tick;
CREATE SEQUENCE shoal.lease_end;
CREATE UNLOGGED SEQUENCE shoal.lease_lsn;

-- Runs ahead of a clock that has stepped back, or whose millisecond is used up.
CREATE FUNCTION shoal.next_tick(millisecond bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  tick bigint;
  lease bigint;
  ignored text;  -- Assigning is quicker than PERFORM.
BEGIN
  ignored := pg_advisory_xact_lock(hashtext('shoal.next_tick'), 0);
  lease := coalesce(pg_sequence_last_value('shoal.lease_end'), 0);
  tick := greatest(millisecond << 12,
                   coalesce(pg_sequence_last_value('shoal.latest_tick'), lease) + 1);
  IF tick > lease THEN
    ignored := setval('shoal.lease_end', tick + (1000 << 12));
    ignored := setval('shoal.lease_lsn', (pg_current_wal_insert_lsn() - '0/0')::bigint);
  ELSIF pg_current_wal_flush_lsn() - '0/0' < pg_sequence_last_value('shoal.lease_lsn') THEN
    ignored := setval('shoal.lease_end', lease);  -- This commit too must wait for the disk.
  END IF;
  ignored := setval('shoal.latest_tick', tick);
  RAISE SQLSTATE 'SH003';  -- Lets go of the lock. No rollback undoes setval.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN tick;
END $$;

CREATE FUNCTION shoal.snowflake(epoch timestamptz DEFAULT '2025-01-01 00:00+00') RETURNS bigint
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  worker bigint := shoal.this_shard();
  tick bigint := shoal.next_tick(floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint);
  age numeric := (tick >> 12) - floor(extract(epoch FROM epoch) * 1000);
BEGIN
  IF age < 0 OR age >= 1::bigint << 41 THEN
    RAISE datetime_field_overflow USING MESSAGE = format('snowflake epoch "%s" is out of range', epoch),
      HINT = 'Choose a time within the past 69 years.';
  ELSIF worker > 1023 THEN
    RAISE program_limit_exceeded USING MESSAGE = 'only the first 1024 shards can make snowflake ids';
  END IF;
  RETURN (age::bigint << 22) + (worker << 12) + (tick & 4095);
END $$;
