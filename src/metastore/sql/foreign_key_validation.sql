-- Checks the rows that a foreign key finds in place. PostgreSQL would look for their parents on one
-- shard, and nothing but a write to pg_constraint makes it call a key valid without looking. So the
-- router has it skip that, and the rows are checked here before the statement is answered.

-- Tables whose statement has left keys NOT VALID, and the keys that are meant to stay so.
CREATE UNLOGGED TABLE shoal.validation (
  relation regclass NOT NULL,
  spared text[] NOT NULL
);

CREATE FUNCTION shoal.mark_validity(key oid, is_valid boolean) RETURNS void LANGUAGE sql
RETURN shoal.set_validity(ARRAY(SELECT shoal.constraint_tree(key)), is_valid);

-- Runs before an ALTER TABLE that adds keys as NOT VALID, validates keys or retypes columns. It
-- leaves anyone but an owner to that statement's error.
CREATE FUNCTION shoal.begin_validation(target regclass, validated name[], retyped name[])
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT pg_has_role(shoal.caller(), (SELECT relowner FROM pg_class WHERE oid = target), 'USAGE') THEN
    RETURN;
  END IF;
  PERFORM set_config('shoal.validating', 'on', true);
  IF cardinality(validated || retyped) > 0 THEN
    EXECUTE format('LOCK %s IN %s MODE', target, CASE cardinality(retyped)
                   WHEN 0 THEN 'SHARE UPDATE EXCLUSIVE' ELSE 'ACCESS EXCLUSIVE' END);
  END IF;
  PERFORM shoal.mark_validity(oid, true) FROM shoal.kept_key
  WHERE child = target AND name = ANY (validated) AND shoal.has_key_powers();
  INSERT INTO shoal.validation
  SELECT target, ARRAY(SELECT ROW(child::oid, name)::text FROM shoal.foreign_key
                       WHERE target IN (child, parent) AND NOT is_valid);
  -- A partitioned table's key cannot be NOT VALID.
  PERFORM shoal.mark_validity(k.oid, false)
  FROM shoal.foreign_key k JOIN pg_class c ON c.oid = child AND relkind = 'r',
       shoal.column_numbers(target, retyped) AS numbers
  WHERE scope = 'cluster' AND shoal.has_key_powers()
    AND (child = target AND child_columns && numbers OR parent = target AND parent_columns && numbers);
END $$;

CREATE FUNCTION shoal.finish_validation() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  key shoal.foreign_key;
BEGIN
  FOR key IN
    WITH begun AS (DELETE FROM shoal.validation RETURNING *)
    SELECT DISTINCT k.* FROM begun JOIN shoal.foreign_key k ON relation IN (child, parent)
    WHERE NOT is_valid AND ROW(child::oid, name)::text <> ALL (spared)
  LOOP
    IF key.scope IN ('tenant', 'cluster') AND shoal.has_key_powers() THEN
      PERFORM shoal.mark_validity(key.oid, true);
      CONTINUE;
    END IF;
    BEGIN
      PERFORM shoal.as_owner(key.child, format('ALTER TABLE %s VALIDATE CONSTRAINT %I; SELECT $1',
                                               key.child, key.name), NULL);
    EXCEPTION WHEN foreign_key_violation THEN
      PERFORM shoal.fail('0A000', message, hint) FROM shoal.foreign_key_problem WHERE oid = key.oid;
      RAISE;
    END;
  END LOOP;
END $$;

-- The distinct items of the children in one table.
CREATE FUNCTION shoal.items_in(key shoal.foreign_key, leaf regclass) RETURNS text[] LANGUAGE sql
RETURN shoal.as_owner(leaf, format(
  'SELECT ARRAY(SELECT DISTINCT ARRAY[%s]::text FROM ONLY %s t WHERE num_nulls(%s) = 0 AND %s)',
  shoal.item_values('t', ARRAY(SELECT child FROM unnest(shoal.column_pairs(key)))), leaf,
  shoal.column_list('t', shoal.column_names((key).child, (key).child_columns)),
  shoal.owned_sql(leaf, 't.')), NULL);

CREATE FUNCTION shoal.validate_key(key shoal.foreign_key, leaf regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  declared pg_constraint := (SELECT k FROM pg_constraint k
                             WHERE oid IN (SELECT shoal.constraint_tree(key.oid)) AND conrelid = leaf
                             ORDER BY oid LIMIT 1);
  subject shoal.key_check :=
    ROW(key.child, key.name, 'validation', NULL, leaf, declared.conname, NULL, key.scope = 'tenant',
        false);
  own text := shoal.column_list('t', shoal.column_names(key.child, key.child_columns));
  items text[];
BEGIN
  IF pg_relation_size(leaf) = 0 THEN
    RETURN;
  END IF;
  PERFORM shoal.fail('0A000', message, hint) FROM shoal.foreign_key_problem WHERE oid = key.oid;
  PERFORM shoal.require_latest_rows(leaf, 'validate a foreign key of');
  IF declared.confmatchtype = 'f' AND shoal.as_owner(leaf, format(
       'SELECT ''{}''::text[] FROM ONLY %1$s t WHERE num_nulls(%2$s) > 0 AND num_nonnulls(%2$s) > 0 '
       'AND %3$s LIMIT 1', leaf, own, shoal.owned_sql(leaf, 't.')), NULL) IS NOT NULL THEN
    PERFORM shoal.violate_key(subject, NULL);
  END IF;
  items := shoal.items_in(key, leaf);
  IF key.scope = 'tenant' THEN
    items := array_remove(ARRAY[shoal.find_stranger(shoal.key_of(subject), items, NULL)], NULL);
  END IF;
  PERFORM shoal.send(NULL, 'check_children', subject::text, items);
END $$;
