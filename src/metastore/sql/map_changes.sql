-- What the mover asks of the map, and how it changes it.

CREATE FUNCTION shoal.owners_within(keyspace text, wanted shoal.key_set)
RETURNS TABLE (shard int, keys shoal.key_set) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT p.shard, owned * wanted FROM shoal.placement p, shoal.keys_of_slots(p.slots) AS owned
  WHERE p.keyspace = owners_within.keyspace AND owned && wanted;
END;

CREATE FUNCTION shoal.owner_at(keyspace text, locator bytea) RETURNS int LANGUAGE sql STABLE
RETURN (SELECT p.shard FROM shoal.placement p WHERE p.keyspace = owner_at.keyspace
          AND p.slots @> ((shoal.hash_at(locator) >> 50) & 16383));

CREATE FUNCTION shoal.give(keyspace text, keys shoal.key_set, shard int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  given int8multirange := (
    SELECT range_agg(int8range((shoal.hash_at(lower(r)) >> 50) & 16383,
                               coalesce((shoal.hash_at(upper(r)) >> 50) & 16383, 16384)))
    FROM unnest(keys) AS r);
BEGIN
  UPDATE shoal.placement p SET slots = slots - given WHERE p.keyspace = give.keyspace;
  INSERT INTO shoal.placement AS p VALUES (give.keyspace, give.shard, given)
  ON CONFLICT ON CONSTRAINT placement_pkey DO UPDATE SET slots = p.slots + given;
END $$;

-- Cuts a set into parts of a few percent of the keyspace.
CREATE FUNCTION shoal.waves_of(keyspace text, keys shoal.key_set) RETURNS SETOF shoal.key_set
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT keys * part FROM generate_series(0, 16383, 512) AS first,
                          shoal.keys_of_slots(int8multirange(int8range(first, first + 512))) AS part
  WHERE keys && part;
END;
