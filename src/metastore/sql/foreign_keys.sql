-- Who enforces each foreign key. Every shard has the constraint itself, as it was declared.

-- What shoal.scope_foreign_key has been told. It may come before the constraint, and outlives it.
CREATE TABLE shoal.declared_scope (
  child regclass,
  columns smallint[],
  parent regclass,
  scope text NOT NULL,
  PRIMARY KEY (child, columns, parent)
);

-- Each column of a sharded table's key that refers to another column.
CREATE VIEW shoal.key_anchor AS
SELECT c.oid, p.relation, c.confrelid AS anchor,
       c.confkey[array_position(c.conkey, p.key[1])] AS anchor_column
FROM shoal.placed_table p JOIN pg_constraint c ON c.conrelid = p.relation
WHERE c.contype = 'f' AND p.key[1] = ANY (c.conkey) AND cardinality(p.key) = 1;

-- The scopes:
--   native     Related rows are always on one shard, so PostgreSQL needs no help.
--   tenant     Likewise, because Shoal also requires them to have equal shard keys.
--   cluster    PostgreSQL's triggers are disabled, and errands do their work.
--   refused    From a reference table to one that only some shards have.
CREATE VIEW shoal.foreign_key AS
SELECT c.oid, c.conname AS name, c.conrelid::regclass AS child, c.confrelid::regclass AS parent,
       c.conkey AS child_columns, c.confkey AS parent_columns, c.convalidated AS is_valid,
       CASE
         WHEN parent.relation IS NOT NULL AND parent.keyspace IS NULL THEN 'native'
         WHEN parent.relation IS NULL AND child.relation IS NULL THEN 'native'
         WHEN child.relation IS NOT NULL AND child.keyspace IS NULL THEN 'refused'
         WHEN (child.keyspace = parent.keyspace) IS NOT TRUE THEN 'cluster'
         WHEN child.salts IS NOT NULL OR parent.salts IS NOT NULL THEN 'cluster'
         WHEN child.key = ARRAY(SELECT c.conkey[array_position(c.confkey, number)]
                                FROM unnest(parent.key) AS number) THEN 'native'
         WHEN cardinality(child.key) > 1 THEN 'cluster'
         WHEN declared.scope IS NOT NULL THEN declared.scope
         WHEN parent.key[1] <> ALL (c.confkey) AND EXISTS (
           SELECT FROM shoal.key_anchor a JOIN shoal.key_anchor b USING (anchor, anchor_column)
           WHERE a.relation = c.conrelid AND b.relation = c.confrelid AND a.oid <> c.oid)
         THEN 'tenant'
         ELSE 'cluster' END AS scope
FROM pg_constraint c
LEFT JOIN shoal.placed_table child ON child.relation = c.conrelid
LEFT JOIN shoal.placed_table parent ON parent.relation = c.confrelid
LEFT JOIN shoal.declared_scope declared
  ON (declared.child, declared.columns, declared.parent) = (c.conrelid, c.conkey, c.confrelid)
WHERE c.contype = 'f' AND c.conparentid = 0
  AND NOT EXISTS (SELECT FROM shoal.keyless_table WHERE relation IN (c.conrelid, c.confrelid));

-- A key's constraint, and its copies for partitions.
CREATE FUNCTION shoal.constraint_tree(root oid) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 2 SET enable_seqscan = off AS $$
DECLARE
  level oid[] := ARRAY[root];
BEGIN
  WHILE level <> '{}' LOOP
    RETURN QUERY SELECT unnest(level);
    level := ARRAY(SELECT oid FROM pg_constraint WHERE conparentid = ANY (level));
  END LOOP;
END $$;

CREATE VIEW shoal.foreign_key_problem (oid, message, hint) AS
SELECT k.oid, format('cannot enforce foreign key %I from %s to %s across shards: %s',
                     name, child, parent, reason), hint
FROM shoal.foreign_key k, LATERAL (
  SELECT 'a reference table can only refer to reference tables',
         format('Replicate %s too, in the same transaction, or do not replicate %s.', parent, child)
  WHERE scope = 'refused'
  UNION ALL
  SELECT 'the administrator is no superuser',
         format('Have a superuser make schema shoal_superuser on every shard, as docs/administrator.md '
                'shows. Or replicate %s, or distribute both tables by columns that refer to one parent, '
                'in one transaction.', parent)
  WHERE scope = 'cluster' AND NOT shoal.has_key_powers()
  UNION ALL
  -- PostgreSQL exempts only its own checks.
  SELECT format('%s forces row security on its owner', c.oid::regclass),
         'Make the foreign key pair the shard keys, or give the table an owner that the '
         'application does not log in as, and use NO FORCE ROW LEVEL SECURITY.'
  FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner
  WHERE scope IN ('tenant', 'cluster') AND c.oid IN (child, parent)
    AND c.relrowsecurity AND c.relforcerowsecurity AND NOT (r.rolsuper OR r.rolbypassrls)
) AS problem (reason, hint);

CREATE FUNCTION shoal.scope_foreign_key("table" regclass, columns name[], parent regclass,
                                        scope text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  numbers smallint[] := shoal.column_numbers("table", columns);
BEGIN
  PERFORM shoal.begin_administration('scope_foreign_key');
  PERFORM shoal.require_user_table(target, 'scope a foreign key of')
  FROM unnest(ARRAY["table", parent]) AS target;
  IF (cardinality(numbers) = nullif(cardinality(columns), 0) AND 0 < ALL (numbers)) IS NOT TRUE THEN
    RAISE undefined_column USING MESSAGE = format('%L are not columns of %s', columns, "table");
  ELSIF (scope IN ('tenant', 'cluster')) IS NOT TRUE THEN
    PERFORM shoal.fail('22023', format('%L is not a scope of foreign keys', scope),
                       'Use ''tenant'' or ''cluster''.');
  ELSIF scope = 'tenant' AND NOT EXISTS (
    SELECT FROM shoal.sharded_table a JOIN shoal.sharded_table b USING (keyspace)
    WHERE a.relation = "table" AND b.relation = parent AND cardinality(a.key || b.key) = 2)
  THEN
    PERFORM shoal.fail('0A000', format('cannot keep a foreign key of %s to one shard key', "table"),
                       format('Distribute %s and %s in one keyspace first, by one column.', "table", parent));
  END IF;
  INSERT INTO shoal.declared_scope VALUES ("table", numbers, parent, scope)
  ON CONFLICT ON CONSTRAINT declared_scope_pkey DO UPDATE SET scope = excluded.scope;
  PERFORM shoal.note_placement_change();
  RETURN NULL;
END $$;

CREATE FUNCTION shoal.scope_foreign_key("table" regclass, "constraint" text, scope text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  key shoal.foreign_key;
BEGIN
  SELECT * INTO key FROM shoal.foreign_key WHERE child = "table" AND name = "constraint"::name;
  IF NOT FOUND THEN
    RAISE undefined_object USING MESSAGE =
      format('foreign key "%s" of relation %s does not exist', "constraint", "table");
  END IF;
  RETURN shoal.scope_foreign_key("table", shoal.column_names("table", key.child_columns),
                                 key.parent, scope);
END $$;

-- The declarations whose tables and columns are still there.
CREATE VIEW shoal.live_scope AS
SELECT child, shoal.column_names(child, columns) AS columns, parent, scope
FROM shoal.declared_scope JOIN pg_class ON oid = parent
WHERE columns <@ ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = child AND NOT attisdropped);

CREATE FUNCTION shoal.describe_scopes() RETURNS json LANGUAGE sql STABLE
RETURN (SELECT coalesce(json_agg(s), '[]') FROM shoal.live_scope s);

CREATE FUNCTION shoal.store_scopes(scopes jsonb) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.declared_scope;
  INSERT INTO shoal.declared_scope
  SELECT child, shoal.column_numbers(child, columns), parent, scope
  FROM jsonb_to_recordset(scopes) AS d (child regclass, columns name[], parent regclass, scope text);
END;
