-- What routers need to hide spare rows from clients (planner/spares.cpp), and where they cannot.

-- As shoal.owned_sql, with $1, $2 and so on for the key's columns.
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

-- The columns that show these tables' keys: their own, and those of views. A view's stored query
-- says where each output comes from, but so do its subqueries, so this errs towards too many.
CREATE FUNCTION shoal.key_outputs(tables regclass[])
RETURNS TABLE (relation oid, number smallint, source regclass, place bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE shown AS (
    SELECT relation::oid, number, relation AS source, place
    FROM shoal.placed_table, unnest(key) WITH ORDINALITY AS listed (number, place)
    WHERE relation = ANY (tables)
    UNION
    SELECT reader, entry[1]::smallint, shown.source, place
    FROM shown JOIN shoal.view_source s ON s.source = relation
    JOIN pg_rewrite ON ev_class = reader AND ev_type = '1',
    regexp_matches(ev_action::text COLLATE "C", format(
      ':resno ([0-9]+) :resname [^:]* :ressortgroupref [0-9]+ :resorigtbl %s :resorigcol %s '
      ':resjunk false', relation, number), 'g') AS entry
  )
  TABLE shown;
END;

-- The roles that can now read rows of these tables, and could not while there are spare ones.
CREATE FUNCTION shoal.hiding_obstacles(tables regclass[])
RETURNS TABLE (code text, problem text, remedy text) LANGUAGE plpgsql STABLE AS $$
BEGIN
  tables := ARRAY(SELECT relation FROM shoal.placed_table WHERE relation = ANY (tables));
  RETURN QUERY
  WITH shown AS MATERIALIZED (SELECT * FROM shoal.key_outputs(tables)),
  used (relation, exempt) AS MATERIALIZED (
    SELECT unnest(tables), '{}'::name[]
    UNION ALL
    SELECT view, shoal.spelling_roles(view) FROM shoal.views_over(tables) GROUP BY view
  )
  SELECT DISTINCT ON (u.relation) '42501',
         format('role %I may read %s but not its shard key, which hides the rows that are on their way',
                rolname, u.relation),
         CASE WHEN u.relation = ANY (tables) THEN 'Grant SELECT on the key for the time of the job.'
              ELSE 'Add the key to the view''s columns, or let the role read the view''s tables.' END
  FROM used u, pg_roles r
  WHERE NOT starts_with(rolname, 'pg_') AND rolname <> ALL (exempt)
    AND has_any_column_privilege(r.oid, u.relation, 'SELECT') AND NOT EXISTS (
      SELECT FROM shown s JOIN shoal.placed_table p ON p.relation = s.source
      WHERE s.relation = u.relation AND has_column_privilege(r.oid, s.relation, number, 'SELECT')
      GROUP BY source, key HAVING count(DISTINCT place) = cardinality(key))
  ORDER BY u.relation, rolname;
END $$;
