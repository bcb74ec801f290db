-- Never run. borrowed_sql.cpp spells these out in place of what needs Shoal's tables or PL/pgSQL.

CREATE VIEW shoal.definition AS
SELECT class, object, shoal.deparse(class, object) AS sql FROM shoal.definition_stamp;

CREATE VIEW shoal.routed_function (function, parameter, keyspace, key_type) AS
SELECT 0::oid, 0, '', 0::oid WHERE false;

CREATE FUNCTION shoal.without_domains(declared oid) RETURNS oid
RETURN (WITH RECURSIVE chain (link, depth) AS (
          SELECT declared, 0
          UNION ALL
          SELECT typbasetype, depth + 1 FROM chain JOIN pg_type ON oid = link AND typtype = 'd')
        SELECT link FROM chain ORDER BY depth DESC LIMIT 1);

CREATE FUNCTION shoal.column_names(owner oid, numbers _int2) RETURNS name[]
RETURN ARRAY(SELECT attname FROM unnest(numbers) WITH ORDINALITY AS listed (number, place)
             JOIN pg_attribute ON attrelid = owner AND attnum = number ORDER BY place);

-- Each table with itself and its partitions. Unlike pg_partition_tree, it takes no lock.
CREATE VIEW shoal.table_tree (root, member) AS
WITH RECURSIVE tree (root, member) AS (
  SELECT oid, oid FROM pg_class c
  WHERE relkind IN ('r', 'p') AND NOT relispartition
    AND relnamespace IN (SELECT oid FROM shoal.user_schema)
    AND NOT EXISTS (SELECT FROM pg_depend
                    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
  UNION ALL
  SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
  JOIN pg_class ON oid = inhrelid AND relispartition
)
TABLE tree;
