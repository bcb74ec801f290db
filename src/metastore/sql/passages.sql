-- Tells a write on several shards whether a row may have slipped past it, from a shard that it had
-- yet to finish to one where it had already begun. Both ends of a move record one random token. If
-- the arrivals before the write cancel the departures up to its end, nothing has.

CREATE TABLE shoal.passage (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  relation oid NOT NULL,
  peer int NOT NULL,
  is_arrival boolean NOT NULL,
  token bigint NOT NULL,
  writer xid8  -- A transaction keeps its own tokens apart, since it cannot miss its own moves.
);

-- Folds in the earlier tokens that nobody else is folding.
CREATE FUNCTION shoal.record_passage(target regclass, other_shard int, arrives boolean,
                                     new_token bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  own xid8 := pg_current_xact_id();
  member oid;
BEGIN
  FOR member IN SELECT shoal.with_ancestors(target) LOOP
    WITH folded AS (
      DELETE FROM shoal.passage WHERE id = ANY (ARRAY(
        SELECT id FROM shoal.passage
        WHERE (relation, peer, is_arrival) = (member, other_shard, arrives)
          AND shoal.sees_latest_commits() FOR UPDATE SKIP LOCKED))
      RETURNING token, writer
    )
    INSERT INTO shoal.passage (relation, peer, is_arrival, token, writer)
    SELECT member, other_shard, arrives, bit_xor(token), CASE writer WHEN own THEN own END AS kept
    FROM (TABLE folded UNION ALL SELECT new_token, own) AS tokens GROUP BY kept;
  END LOOP;
END $$;

CREATE FUNCTION shoal.note_arrivals() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM set_config('shoal.arrivals', ARRAY(SELECT p FROM shoal.passage p WHERE is_arrival)::text,
                     true);
END $$;

-- The arrivals as they were noted, and the departures as they are.
CREATE FUNCTION shoal.passages() RETURNS TABLE (target oid, other_shard int, tokens bigint,
                                                 arrived boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN QUERY
  SELECT relation, peer, token, is_arrival FROM (
    SELECT * FROM unnest(nullif(current_setting('shoal.arrivals', true), '')::shoal.passage[])
    UNION ALL
    SELECT * FROM shoal.passage WHERE NOT is_arrival) AS seen
  WHERE (writer = pg_current_xact_id_if_assigned()) IS NOT TRUE
    AND EXISTS (SELECT FROM pg_class WHERE oid = relation);
END $$;
