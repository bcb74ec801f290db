-- Finds the rows that an INSERT ... ON CONFLICT will meet on this shard, so that the router can
-- send each of its rows to where its conflict is.

-- SQL for an index's values: their `aliases`, a `listing` that gives a row's values those, and the
-- `equality` under which another row conflicts with them.
CREATE FUNCTION shoal.comparison_sql(i pg_index, OUT aliases text, OUT listing text, OUT equality text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  SELECT string_agg(alias, ', '), string_agg(value || ' AS ' || alias, ', '),
         string_agg(format('(%1$s %2$s %3$s OR %4$L AND %1$s IS NULL AND %3$s IS NULL)', value,
                           coalesce(excluding, equals), alias, i.indnullsnotdistinct), ' AND ')
  INTO aliases, listing, equality
  FROM shoal.index_column
  LEFT JOIN LATERAL (SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
                     FROM pg_constraint JOIN pg_operator o ON o.oid = conexclop[place]
                     WHERE conrelid = i.indrelid AND conindid = index) AS own (excluding) ON true,
  shoal.value_sql(index, place, collation_oid) AS value, concat('shoal_', place) AS alias
  WHERE index = i.indexrelid;
END $$;

-- SQL over probes in $1. A probe is a JSON object of those of a new row's columns that indexes use.
-- It gives {probe, the first probe with its value, whether a row here has that value}.
CREATE FUNCTION shoal.conflict_sql(i pg_index) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  used name[] := shoal.watched_columns(ROW(0, i.indrelid, 'unique', shoal.signature_of(i), NULL,
                                           NULL)::shoal.global_index);
  fields text := (
    SELECT string_agg(concat(quote_ident(attname), ' ', format_type(type, modifier),
                             ' COLLATE ' || nullif(attcollation, 0)::regcollation), ', ')
    FROM pg_attribute, shoal.base_type(attrelid, attnum)
    WHERE attrelid = i.indrelid AND attname = ANY (used));
BEGIN
  RETURN (
    SELECT format($sql$
      SELECT array_agg(ARRAY[place, twin, is_held::int]::text) FROM (
        SELECT shoal_place AS place, min(shoal_place) OVER (PARTITION BY %1$s) AS twin,
               EXISTS (SELECT FROM %2$s WHERE %3$s AND %4$s AND %9$s) AS is_held
        FROM (SELECT shoal_place, %5$s
              FROM unnest($1) WITH ORDINALITY AS shoal_probe (shoal_json, shoal_place),
                   jsonb_to_record(shoal_json::jsonb) AS %6$I (%7$s) WHERE %3$s) AS shoal_value
        WHERE num_nulls(%1$s) = 0 OR %8$L) AS judged
      WHERE is_held OR twin <> place$sql$,
      aliases, i.indrelid::regclass, coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'), equality,
      listing, (SELECT relname FROM pg_class WHERE oid = i.indrelid), fields, i.indnullsnotdistinct,
      shoal.owned_sql(i.indrelid, ''))
    FROM shoal.comparison_sql(i));
END $$;

-- `arbiter` names a constraint. Otherwise `columns` lists ON CONFLICT's target, with NULL for an
-- expression. Too many indexes do no harm: a row that meets another's row fails wherever it goes.
-- A last row without a place names a table that the insert's code must find on the row's own shard.
CREATE FUNCTION shoal.find_conflicts(secret text, target regclass, arbiter name, columns name[],
                                     probes text[])
RETURNS TABLE (place int, index_name name, twin int, is_held boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  RETURN QUERY
  SELECT judged[1], arbiters.relname, judged[2], judged[3] = 1
  FROM (SELECT i, c.relname
        FROM shoal.keyless_index k
        JOIN pg_index i ON i.indexrelid = k.index JOIN pg_class c ON c.oid = k.index
        WHERE k.relation = target AND k.is_valid AND k.obstacle IS NULL AND CASE
          WHEN arbiter <> '' THEN c.relname = arbiter
          WHEN columns = '{}' THEN true
          ELSE ARRAY(SELECT DISTINCT attname FROM unnest((i.indkey::int2[])[:i.indnkeyatts - 1]) n
                     LEFT JOIN pg_attribute ON attrelid = target AND attnum = n ORDER BY 1)
               = ARRAY(SELECT DISTINCT unnest(columns) ORDER BY 1) END
        OFFSET 0) AS arbiters,
       unnest(shoal.as_owner(target, shoal.conflict_sql(arbiters.i), probes)) AS item,
       CAST(item AS int[]) AS judged;
  RETURN QUERY
  SELECT NULL::int, relname, NULL::int, NULL::boolean
  FROM shoal.table_read_by(target, 6, '{a, *}') AS other JOIN pg_class ON oid = other;
END $$;
