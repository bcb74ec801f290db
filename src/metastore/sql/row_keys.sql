-- SQL about the key of a row of shoal.keyspace_table. `prefix` is empty, or names the row and ends
-- with a dot.

-- All NULL unless the table lies in a range keyspace.
CREATE FUNCTION shoal.ranged_table(target regclass) RETURNS shoal.sharded_table
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT t FROM shoal.sharded_table t JOIN shoal.keyspace k ON k.name = t.keyspace
          WHERE t.relation = target AND k.strategy = 'range');
END $$;

CREATE FUNCTION shoal.row_hash_sql(relation regclass, prefix text) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((SELECT CASE WHEN salts IS NULL THEN format('shoal.key_hash(%s%I)', prefix, key_name)
                             ELSE shoal.salted_hash_sql(t, prefix) END
                 FROM shoal.sharded_table t WHERE t.relation = row_hash_sql.relation), prefix || 'hash');

CREATE FUNCTION shoal.locator_sql(relation regclass, prefix text) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN t.key IS NOT NULL THEN shoal.range_locator_sql(t, prefix)
               ELSE format('pg_catalog.int8send(%s)', shoal.row_hash_sql(locator_sql.relation, prefix)) END
        FROM shoal.ranged_table(relation) AS t);

CREATE FUNCTION shoal.in_keys_sql(relation regclass, prefix text, keys shoal.key_set) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN t.key IS NOT NULL THEN shoal.in_ranges_sql(t, prefix, keys)
               ELSE format('(%s OPERATOR(pg_catalog.<@) %L::pg_catalog.int8multirange)',
                           shoal.row_hash_sql(in_keys_sql.relation, prefix), shoal.hashes_of(keys)) END
        FROM shoal.ranged_table(relation) AS t);
