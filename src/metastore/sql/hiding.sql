-- The conditions that pass over spare rows. Each reads this shard's row of shoal.spare once, in its
-- statement's own snapshot, so any cut of the shards shows each row exactly once.

-- This shard's own keys, in the form that is quickest to test hashed rows against.
ALTER TABLE shoal.spare ADD hashes int8multirange, ALTER hashes SET STORAGE EXTERNAL;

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

-- Sharded tables and their partitions, while any shard may hold spare rows of them.
CREATE VIEW shoal.table_with_spares AS
SELECT relation, keyspace, key FROM shoal.placed_table
WHERE keyspace IN (SELECT keyspace FROM shoal.spare);

-- SQL that is true for the rows that are not spare, and is the same on every shard. `prefix` names
-- the row and ends with a dot. The planner takes it to keep nearly all rows, and tests it early,
-- since it has only two operators.
CREATE FUNCTION shoal.owned_sql(target regclass, prefix text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  placed shoal.table_with_spares := (SELECT t FROM shoal.table_with_spares t WHERE relation = target);
  test constant text := '(%s OPERATOR(pg_catalog.<@) (SELECT shoal.%s(%L))) IS NOT TRUE';
BEGIN
  IF placed.relation IS NULL THEN
    RETURN 'true';
  ELSIF shoal.strategy_of(placed.keyspace) = 'range' THEN
    RETURN format(test, shoal.locator_sql(target, prefix), 'spare_keys', target);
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

-- The same for routers, with $1, $2 and so on for the key's columns.
CREATE FUNCTION shoal.owned_pattern(target regclass, key smallint[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  pattern text := shoal.owned_sql(target, E'\x01');
  held record;
BEGIN
  FOR held IN SELECT * FROM unnest(shoal.column_names(target, key)) WITH ORDINALITY AS k (name, place)
              ORDER BY length(quote_ident(name)) DESC
  LOOP
    pattern := replace(pattern, E'\x01' || quote_ident(held.name), '$' || held.place);
  END LOOP;
  RETURN pattern;
END $$;

-- The views that read these tables, directly or not.
CREATE FUNCTION shoal.views_over(tables regclass[]) RETURNS TABLE (view regclass, source regclass)
LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE above (relation, source) AS (
    SELECT source::oid, source FROM unnest(tables) AS source
    UNION
    SELECT reader, above.source FROM above JOIN shoal.view_source s ON s.source = relation
  )
  SELECT * FROM above WHERE relation <> source;
END;

-- Stands in for the condition of a view that can have none. It is not raised by the router, so that
-- a role without any right to the view gets its own error.
CREATE FUNCTION shoal.require_no_spares(view text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF view::regclass IN (
       SELECT v.view FROM shoal.views_over(ARRAY(
         SELECT relation FROM shoal.placed_table JOIN shoal.spare USING (keyspace)
         WHERE shard = shoal.this_shard() AND NOT isempty(keys))) AS v) THEN
    RAISE 'cannot use view % across shards while its rows are being moved', view
    USING ERRCODE = '0A000', HINT =
      'Give the view the shard key as a column, or let the role read the view and its tables.';
  END IF;
  RETURN true;
END $$;

-- For the routers' catalog; see catalog::Hiding.
CREATE FUNCTION shoal.describe_hiding() RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM shoal.spare) THEN
    RETURN NULL;
  END IF;
  RETURN (SELECT json_agg(json_build_array(relation::oid::int8, condition, roles)) FROM (
    SELECT relation, shoal.owned_pattern(relation, key), ARRAY(
             SELECT rolname FROM pg_roles r WHERE NOT EXISTS (
               SELECT FROM unnest(key) AS number
               WHERE NOT has_column_privilege(r.oid, relation, number, 'SELECT')))
    FROM shoal.table_with_spares
    UNION ALL
    SELECT view, format('(SELECT shoal.require_no_spares(%L))', view), shoal.spelling_roles(view)
    FROM shoal.views_over(ARRAY(SELECT relation FROM shoal.table_with_spares)) GROUP BY view
  ) AS hidden (relation, condition, roles));
END $$;
