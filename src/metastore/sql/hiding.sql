-- The conditions that pass over spare rows. Each reads this shard's row of shoal.spare once, in its
-- statement's own snapshot, so any cut of the shards shows each row exactly once.

CREATE FUNCTION shoal.fill_spare_hashes() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  NEW.hashes := CASE WHEN NEW.shard = shoal.this_shard()
                      AND shoal.strategy_of(NEW.keyspace) IS DISTINCT FROM 'range'
                     THEN shoal.hashes_of(NEW.keys) END;
  RETURN NEW;
END $$;

CREATE TRIGGER fill_hashes BEFORE INSERT OR UPDATE ON shoal.spare
FOR EACH ROW EXECUTE FUNCTION shoal.fill_spare_hashes();
ALTER TABLE shoal.spare ENABLE ALWAYS TRIGGER fill_hashes;

-- These two take a table's name, since the caller may have no right to its schema. The sum fetches
-- a long set, which would otherwise be done for every row.
CREATE FUNCTION shoal.spare_hashes("table" text) RETURNS int8multirange
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  target regclass := "table";
BEGIN
  RETURN (SELECT hashes + '{}' FROM shoal.spare WHERE shard = shoal.this_shard()
            AND keyspace = (SELECT keyspace FROM shoal.placed_table WHERE relation = target));
END $$;

CREATE FUNCTION shoal.spare_keys("table" text) RETURNS shoal.key_set
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  target regclass := "table";
BEGIN
  RETURN (SELECT keys + '{}' FROM shoal.spare WHERE shard = shoal.this_shard()
            AND keyspace = (SELECT keyspace FROM shoal.placed_table WHERE relation = target));
END $$;

-- Sharded tables and their partitions, while any shard may hold spare rows of them. One that this
-- transaction has dropped is still placed.
CREATE VIEW shoal.table_with_spares AS
SELECT relation, keyspace, key, is_here FROM shoal.placed_table JOIN pg_class ON oid = relation
JOIN (SELECT keyspace, bool_or(shard = shoal.this_shard()) AS is_here FROM shoal.spare
      GROUP BY keyspace) AS listed USING (keyspace);

CREATE FUNCTION shoal.holds_spares(target regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM shoal.spare JOIN shoal.placed_table USING (keyspace)
                 WHERE shard = shoal.this_shard() AND relation = target);
END $$;

-- SQL that is true for the rows that are not spare, and is the same on every shard. `prefix` names
-- the row and ends with a dot. The planner takes it to keep nearly all rows, and tests it early,
-- since it has only two operators.
CREATE FUNCTION shoal.owned_sql(target regclass, prefix text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  placed shoal.placed_table := (
    SELECT t FROM shoal.placed_table t
    WHERE relation = target AND keyspace IN (SELECT keyspace FROM shoal.spare));
  test constant text := '(%s OPERATOR(pg_catalog.<@) (SELECT shoal.%s(%L))) IS NOT TRUE';
BEGIN
  IF placed.relation IS NULL THEN
    RETURN 'true';
  ELSIF shoal.strategy_of(placed.keyspace) = 'range' THEN
    RETURN format(test, shoal.locator_sql(target, prefix), 'spare_keys', target);
  ELSIF placed.salts IS NOT NULL THEN
    RETURN format(test, shoal.row_hash_sql(target, prefix), 'spare_hashes', target);
  END IF;
  RETURN format(test, format(
    'COALESCE(pg_catalog.' || CASE (shoal.base_type(target, placed.key[1])).type::regtype
      WHEN 'int2'::regtype THEN 'hashint2extended(%s%I'
      WHEN 'int4'::regtype THEN 'hashint4extended(%s%I'
      WHEN 'int8'::regtype THEN 'hashint8extended(%s%I'
      WHEN 'uuid'::regtype THEN 'uuid_hash_extended(%s%I'
      ELSE 'hashtextextended(%s%I COLLATE pg_catalog."C"' END || ', 0), 0)',
    prefix, (shoal.column_names(target, placed.key))[1]), 'spare_hashes', target);
END $$;
