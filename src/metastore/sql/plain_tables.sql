-- The tables whose writes may share a transaction, as routers load them; see docs/hot-rows.md.

-- Whether a check says no more than `column >= constant`, or another inequality. If it holds before
-- and after steps that all go one way, it holds between them.
CREATE FUNCTION shoal.is_bound(expression text) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
  SELECT FROM pg_operator
  WHERE oid = substring(expression FROM
                '^[{]OPEXPR :opno ([0-9]+) [^{}]*[{]VAR [^{}]*[}] [{]CONST [^{}]*[}][^{}]*[}]$')::oid
    AND oid < 16384 AND oprname IN ('<', '<=', '>', '>='));

-- The columns whose every value something looks at, and not just the last. 0 stands for all.
CREATE FUNCTION shoal.observed_columns(relation oid) RETURNS int[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(
    SELECT unnest(conkey) FROM pg_constraint
    WHERE conrelid = relation
      -- A NULL passes any bound, so COALESCE could start the steps on the wrong side of it.
      AND NOT (convalidated AND (contype = 'n' OR contype = 'c' AND shoal.is_bound(conbin::text)
                                 AND (SELECT attnotnull FROM pg_attribute
                                      WHERE attrelid = relation AND attnum = conkey[1])))
    UNION
    SELECT attnum FROM pg_attribute WHERE attrelid = relation AND atttypid >= 10000
    UNION
    SELECT number[1]::int
    FROM (SELECT concat(indexprs, indpred) FROM pg_index WHERE indrelid = relation
          UNION ALL
          SELECT adbin::text FROM pg_attrdef WHERE adrelid = relation) AS code (tree),
         regexp_matches(tree, ':varattno ([0-9]+)', 'g') AS number
    UNION
    SELECT nullif(unnest(indkey::int2[]), 0) FROM pg_index
    WHERE indrelid = relation AND (indisunique OR indisexclusion));
END $$;

-- No trigger, rule or policy of the user's runs when these are written.
CREATE VIEW shoal.plain_table AS
SELECT c.oid AS relation,
       EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = c.oid AND tgisinternal AND tgtype & 8 <> 0) AS is_referenced,
       EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = c.oid AND tginitdeferred AND tgtype & 4 <> 0) AS defers_checks,
       array_remove(shoal.observed_columns(c.oid), NULL) AS observed
FROM pg_class c
WHERE c.relnamespace IN (SELECT oid FROM shoal.user_schema) AND c.relkind = 'r'
  AND NOT c.relrowsecurity AND NOT c.relispartition
  AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
  AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid)
  AND NOT EXISTS (SELECT FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid
                  WHERE tgrelid = c.oid AND NOT tgisinternal
                    AND pronamespace <> 'shoal'::regnamespace);

-- Ends a batch, which has locked the table by then. Fails if the table may not be as the router
-- takes it to be, whoever changed it. It is declared IMMUTABLE so that it runs only when its
-- prepared call is planned, which is again after each change to the table.
CREATE FUNCTION shoal.require_plain(target regclass, planned_version bigint, is_referenced boolean,
                                    defers_checks boolean, unobserved text[])
RETURNS boolean LANGUAGE plpgsql IMMUTABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off AS $$
DECLARE
  actual shoal.plain_table;
BEGIN
  SELECT * INTO actual FROM shoal.plain_table WHERE relation = target;
  IF NOT FOUND OR (SELECT version FROM shoal.state) > planned_version
     OR actual.is_referenced > is_referenced OR actual.defers_checks > defers_checks
     OR EXISTS (SELECT FROM pg_attribute
                WHERE attrelid = target AND attname = ANY (unobserved)
                  AND actual.observed && ARRAY[0, attnum]) THEN
    RAISE '% has changed since these writes were planned', target USING ERRCODE = '40001';
  END IF;
  RETURN true;
END $$;
