-- The foreign keys that PostgreSQL enforces within a shard, for rows that have come from another.
-- Their own triggers cannot fire without the users'.

-- References without a parent, until their constraint is due.
CREATE UNLOGGED TABLE shoal.loose_reference (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  foreign_key oid NOT NULL,
  given text[] NOT NULL,
  is_deferrable boolean NOT NULL,
  is_deferred boolean NOT NULL
);

-- SQL that compares the row "t" of either table with the values $1[given.line].
CREATE FUNCTION shoal.reference_condition(c pg_constraint, of_parent boolean) RETURNS text
LANGUAGE sql STABLE
RETURN (
  SELECT string_agg(format('t.%I OPERATOR(%s.%s) %s', a.attname, o.oprnamespace::regnamespace,
                           o.oprname, shoal.parsed(
                             format('$1[given.line][%s]', place),
                             shoal.qualified_type((shoal.base_type(c.conrelid, c.conkey[place])).type))),
                    ' AND ')
         || ' AND ' || shoal.owned_sql(CASE WHEN of_parent THEN c.confrelid ELSE c.conrelid END, 't.')
  FROM generate_subscripts(c.conkey, 1) AS place
  JOIN pg_attribute a ON a.attrelid = CASE WHEN of_parent THEN c.confrelid ELSE c.conrelid END
                     AND a.attnum = (CASE WHEN of_parent THEN c.confkey ELSE c.conkey END)[place]
  JOIN pg_operator o ON o.oid = (CASE WHEN of_parent THEN c.conpfeqop ELSE c.conffeqop END)[place]);

-- Locks the parents of `given`, which has a line for each reference. Returns the other lines' numbers.
CREATE FUNCTION shoal.without_parents(c pg_constraint, given text[]) RETURNS int[]
LANGUAGE plpgsql AS $$
BEGIN
  RETURN shoal.as_mover(c.confrelid, format(
    'SELECT array_agg(line::text) FROM generate_subscripts($1, 1) given (line) '
    'WHERE NOT EXISTS (SELECT FROM %s t WHERE %s FOR KEY SHARE)',
    c.confrelid::regclass, shoal.reference_condition(c, true)), given);
END $$;

CREATE FUNCTION shoal.check_arrivals(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  target regclass := subject::regclass;
  c pg_constraint;
  columns text;
  given text[];
BEGIN
  FOR c IN
    SELECT k.* FROM pg_trigger t JOIN pg_constraint k ON k.oid = t.tgconstraint
    WHERE t.tgrelid = target AND t.tgfoid = '"RI_FKey_check_upd"'::regproc AND t.tgenabled <> 'D'
      AND current_setting('session_replication_role') <> 'replica' ORDER BY t.tgname
  LOOP
    columns := shoal.item_values('t', shoal.column_names(target, c.conkey));
    given := shoal.as_mover(target, format(
      'SELECT array_agg(DISTINCT ARRAY[%1$s]) FROM %2$s t WHERE num_nonnulls(%1$s) >= %3$s',
      columns, shoal.given_rows(target),
      CASE c.confmatchtype WHEN 'f' THEN 1 ELSE cardinality(c.conkey) END), items);
    INSERT INTO shoal.loose_reference (foreign_key, given, is_deferrable, is_deferred)
    SELECT c.oid, given[n:n], c.condeferrable, c.condeferred
    FROM unnest(shoal.without_parents(c, given)) n;
  END LOOP;
END $$;

CREATE FUNCTION shoal.settle_reference() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  c pg_constraint := (SELECT k FROM pg_constraint k WHERE oid = NEW.foreign_key);
  mixes_nulls boolean := num_nulls(VARIADIC NEW.given) > 0;
  child pg_class := (SELECT r FROM pg_class r WHERE oid = c.conrelid);
BEGIN
  DELETE FROM shoal.loose_reference WHERE id = NEW.id;
  IF c.oid IS NULL OR shoal.without_parents(c, NEW.given) IS NULL THEN
    RETURN NULL;
  END IF;
  IF NOT mixes_nulls AND shoal.as_mover(child.oid, format(
       'SELECT $1 FROM %s t, generate_subscripts($1, 1) given (line) WHERE %s LIMIT 1',
       c.conrelid::regclass, shoal.reference_condition(c, false)), NEW.given) IS NULL THEN
    PERFORM shoal.refuse_hidden_row(c.conrelid);
    RETURN NULL;
  END IF;
  PERFORM shoal.refuse_hidden_row(c.confrelid);
  RAISE foreign_key_violation USING
    MESSAGE = format('insert or update on table "%s" violates foreign key constraint "%s"',
                     child.relname, c.conname),
    DETAIL = CASE
      WHEN mixes_nulls THEN 'MATCH FULL does not allow mixing of null and nonnull key values.'
      ELSE format('Key %sis not present in table "%s".',
                  CASE WHEN shoal.shows_key(c.conrelid, c.conkey)
                       THEN format('(%s)=(%s) ',
                                   array_to_string(shoal.column_names(c.conrelid, c.conkey), ', '),
                                   array_to_string(NEW.given, ', ')) END,
                  (SELECT relname FROM pg_class WHERE oid = c.confrelid)) END,
    SCHEMA = (SELECT nspname FROM pg_namespace WHERE oid = child.relnamespace),
    TABLE = child.relname, CONSTRAINT = c.conname;
END $$;

CREATE CONSTRAINT TRIGGER due_now AFTER INSERT ON shoal.loose_reference
FOR EACH ROW WHEN (NOT new.is_deferrable) EXECUTE FUNCTION shoal.settle_reference();
CREATE CONSTRAINT TRIGGER due_unless_deferred AFTER INSERT ON shoal.loose_reference DEFERRABLE
FOR EACH ROW WHEN (new.is_deferrable AND NOT new.is_deferred)
EXECUTE FUNCTION shoal.settle_reference();
CREATE CONSTRAINT TRIGGER due_at_commit AFTER INSERT ON shoal.loose_reference INITIALLY DEFERRED
FOR EACH ROW WHEN (new.is_deferred) EXECUTE FUNCTION shoal.settle_reference();
