-- Where the rows of a salted key lie. Its table's key has the sub-key as a second column, so nothing
-- takes rows for neighbours because they agree in the first. The other keys' rows keep their hashes.
--
-- A salted key's rows have one of several hashes instead, its ways, which the map places as it does
-- any other. They lie in the key's slot. placement/salt.h works out the same.

CREATE FUNCTION shoal.most_ways() RETURNS int LANGUAGE sql IMMUTABLE RETURN 64;

-- Each job makes ways of its own, so two tables can salt one key.
CREATE FUNCTION shoal.first_way(hash bigint, job bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hash # (job * shoal.most_ways());

-- The arrays have the fields of a table's salts.
CREATE FUNCTION shoal.salted_hash(hash bigint, sub_hash bigint, hashes bigint[], firsts bigint[],
                                  ways int[]) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(firsts[array_position(hashes, hash)]
                # ((sub_hash >> 50 & 16383) % ways[array_position(hashes, hash)]), hash);

CREATE FUNCTION shoal.each_way(salt shoal.key_salt) RETURNS TABLE (way int, keys shoal.key_set)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT way, shoal.key_set(shoal.keys_of_hashes((salt).first # way, (salt).first # way))
  FROM generate_series(0, (salt).ways - 1) AS way;
END;

CREATE FUNCTION shoal.all_ways(salt shoal.key_salt) RETURNS shoal.key_set LANGUAGE sql IMMUTABLE
RETURN (SELECT range_agg(keys) FROM shoal.each_way(salt));

CREATE VIEW shoal.salted_key AS
SELECT relation, keyspace, p.key[2] AS sub_key, salt
FROM shoal.placed_table p JOIN pg_class c ON c.oid = relation, unnest(salts) AS salt;

CREATE FUNCTION shoal.is_salted(target regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.placed_table WHERE relation = target AND salts IS NOT NULL);

-- SQL for the hash of a row's sub-key, which is NULL unless the table is salted.
CREATE FUNCTION shoal.sub_hash_sql(t shoal.sharded_table, prefix text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF t.salts IS NULL THEN
    RETURN 'NULL';
  END IF;
  RETURN format('shoal.key_hash(%s%I)', prefix, (shoal.column_names(t.relation, t.key))[2]);
END $$;

CREATE FUNCTION shoal.salted_hash_sql(t shoal.sharded_table, prefix text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('shoal.salted_hash(shoal.key_hash(%s%I), %s, %L, %L, %L)', prefix, (t).key_name,
                      shoal.sub_hash_sql(t, prefix), array_agg(hash), array_agg(first), array_agg(ways))
        FROM unnest((t).salts));

-- On the other shards: takes over home's salts.
CREATE FUNCTION shoal.store_salts(tables jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  changed regclass;
BEGIN
  FOR changed IN
    UPDATE shoal.placed_table p
    SET key = shoal.column_numbers(p.relation, given.key), sub_family = given.sub_family,
        salts = given.salts
    FROM jsonb_to_recordset(tables)
         AS given (relation regclass, key name[], sub_family text, salts shoal.key_salt[])
    WHERE given.relation = p.relation AND given.salts IS DISTINCT FROM p.salts RETURNING p.relation
  LOOP
    PERFORM shoal.note_relabelled(ARRAY[changed]);
  END LOOP;
END $$;
