-- What routers ask a global index for a look-up.

-- A commit that another shard shows already is prepared here, if it is not done. Says whether all
-- those have ended.
CREATE FUNCTION shoal.await_prepared() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  pending text[] := ARRAY(SELECT gid FROM pg_prepared_xact());
BEGIN
  FOR poll IN 1 .. 20 LOOP
    IF pending = '{}' OR NOT EXISTS (SELECT FROM pg_prepared_xact() WHERE gid = ANY (pending)) THEN
      RETURN true;
    END IF;
    PERFORM pg_sleep(0.001);
  END LOOP;
  RETURN false;
END $$;

-- A row for each shard that may have the value, or one with a NULL shard if none has. No rows if
-- any may.
CREATE FUNCTION shoal.ask_index(secret text, id bigint, value_hash bigint, settles boolean)
RETURNS TABLE (shard int, stamp bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
BEGIN
  IF settles AND shoal.sees_latest_commits() AND NOT shoal.await_prepared() THEN
    RETURN;
  END IF;
  RETURN QUERY
  SELECT listed, (SELECT sum(version::text::bigint)::bigint FROM (
                    SELECT xmin FROM shoal.unique_entry WHERE index = id AND hash = value_hash
                    UNION ALL
                    SELECT xmin FROM shoal.lookup_entry WHERE index = id AND hash = value_hash
                  ) AS entry (version))
  FROM shoal.index_shards(secret, id, value_hash) AS shards
  LEFT JOIN unnest(shards) AS listed ON true WHERE shards IS NOT NULL ORDER BY listed;
END $$;
