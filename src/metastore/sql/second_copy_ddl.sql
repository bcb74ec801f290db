-- Keeps each second copy's columns, schema, owner and grants equal to its source's, in the
-- transaction that changes those. Every shard does so for itself.

-- What keeps the source from having a copy.
CREATE FUNCTION shoal.source_problems(source regclass) RETURNS TABLE (problem text, remedy text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY
  SELECT 'the source has row security, which the copy would bypass',
         'Use a global index from shoal.create_index instead of a copy.'
  FROM pg_class WHERE oid = source AND relrowsecurity
  UNION ALL
  SELECT 'the rows of a geo keyspace must stay in their regions', 'Use an ordinary index.'
  WHERE shoal.strategy_of((shoal.future_standing(source)).keyspace) = 'geo'
  UNION ALL
  SELECT 'the source is a partition, or takes part in inheritance',
         'Copy a plain table, or a partitioned one by its root.'
  FROM pg_inherits JOIN pg_class ON oid = source
  WHERE inhrelid = source OR inhparent = source AND relkind = 'r'
  UNION ALL
  SELECT format('the changes of %s are not logged with its primary key', member),
         'Keep it a logged table, with REPLICA IDENTITY DEFAULT or FULL.'
  FROM unnest(shoal.tree_of(source)) AS member JOIN pg_class ON oid = member
  LEFT JOIN shoal.displaced_identity ON relation = member
  WHERE relkind <> 'p' AND (relkind <> 'r' OR relpersistence <> 'p'
                            OR coalesce(kind, relreplident) NOT IN ('d', 'f'))
  UNION ALL
  SELECT format('%s has virtual columns, so its whole old rows cannot be published', member),
         'Give it REPLICA IDENTITY DEFAULT.'
  FROM unnest(shoal.tree_of(source)) AS member JOIN pg_class ON oid = member
  WHERE relreplident = 'f' AND shoal.generated_columns(member, '{v}') <> '{}'
  UNION ALL
  SELECT 'the source''s primary key cannot name its rows in the log',
         'It must not be deferrable, and must have stored columns of built-in types or enums.'
  FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey),
       shoal.base_type(attrelid, attnum) AS base JOIN pg_type t ON t.oid = base.type
  WHERE conrelid = source AND contype = 'p'
    AND (condeferrable OR attgenerated <> '' OR t.oid >= 16384 AND typtype <> 'e');
END $$;

-- The first of what keeps the copy from following its source.
CREATE FUNCTION shoal.copy_problem(c shoal.second_copy, OUT problem text, OUT remedy text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  drop_it constant text := format('Drop %s first, and create it again afterwards.', c.relation);
  layout text := shoal.copied_layout(c.relation);
  access text := shoal.copied_access(c.relation);
BEGIN
  SELECT * INTO problem, remedy FROM (
    SELECT 'its source would be dropped', format('Drop %s too, in the same transaction.', c.relation)
    WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = c.source)
    UNION ALL
    SELECT 'the source''s primary key would change', drop_it
    WHERE c.identity IS DISTINCT FROM shoal.primary_key_of(c.source) AND c.identity IS NOT NULL
    UNION ALL
    SELECT * FROM shoal.source_problems(c.source)
    UNION ALL
    SELECT 'its columns must be those of the source', format('Alter %s, and the copy follows.', c.source)
    WHERE layout NOT IN (c.layout, shoal.copied_layout(c.source))
    UNION ALL
    SELECT 'its schema, owner and privileges must be those of the source',
           format('Change them for %s, and the copy follows.', c.source)
    WHERE access NOT IN (c.access, shoal.copied_access(c.source))
    UNION ALL
    SELECT format('the source would lose %I, which is its shard key', name), drop_it
    FROM shoal.copied_columns(c.relation) JOIN shoal.placed_table ON relation = c.relation
    JOIN pg_attribute ON attrelid = c.source AND attnum = c.columns[place]
    WHERE number = ANY (key) AND attisdropped AND layout = c.layout
    UNION ALL
    SELECT 'its shard key and keyspace are fixed', drop_it
    FROM shoal.open_relocation WHERE relation = c.relation AND kind <> 'distribute'
    UNION ALL
    SELECT 'it needs its index on the source''s primary key', 'Make another such index first.'
    WHERE c.identity IS NOT NULL AND layout = shoal.copied_layout(c.source)
      AND NOT shoal.finds_by_identity(c.relation, c.source)
    UNION ALL
    SELECT format('a copy cannot have %s', part),
           'It takes the source''s rows as they come, and may have only plain indexes.'
    FROM (SELECT format('the constraint %I', conname) FROM pg_constraint WHERE conrelid = c.relation
          UNION ALL
          SELECT format('the unique index %s', indexrelid::regclass) FROM pg_index
          WHERE indrelid = c.relation AND indisunique
          UNION ALL
          SELECT 'a NOT NULL or generated column' FROM pg_attribute
          WHERE attrelid = c.relation AND attnum > 0 AND (attnotnull OR attgenerated <> '')
          UNION ALL
          SELECT format('the trigger %I', tgname) FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid
          WHERE tgrelid = c.relation AND pronamespace <> 'shoal'::regnamespace
          UNION ALL
          SELECT 'a global index' FROM shoal.global_index WHERE relation = c.relation
          UNION ALL
          SELECT 'row security, partitions or unlogged rows' FROM pg_class
          WHERE oid = c.relation AND (relrowsecurity OR relkind <> 'r' OR relispartition
                                      OR relpersistence <> 'p')) AS parts (part)
  ) AS found LIMIT 1;
END $$;

CREATE FUNCTION shoal.refuse_for_copy(c shoal.second_copy, problem text, remedy text) RETURNS void
LANGUAGE sql
RETURN shoal.fail('0A000', format('cannot keep the second copy %s: %s', (c).relation, problem), remedy);

-- CONCURRENTLY commits before follow_sources could refuse it, and all later DDL would be refused
-- in its place. `named` has the table of a new index, or an index that is to be dropped.
CREATE FUNCTION shoal.check_concurrent_change(named regclass[], adds_unique boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.refuse_for_copy(c, 'a copy cannot have a unique index', 'Make a plain index.')
  FROM shoal.second_copy c WHERE adds_unique AND relation = ANY (named);
  PERFORM shoal.refuse_for_copy(c, 'it needs its index on the source''s primary key',
                                'Make another such index first.')
  FROM shoal.second_copy c JOIN pg_index ON indrelid = relation
  WHERE indexrelid = ANY (named::oid[]) AND identity IS NOT NULL
    AND NOT shoal.finds_by_identity(relation, source, named);
END $$;

-- The values are converted as an assignment would, until the next scan brings the source's. The
-- cast and the copy's indexes may be the owner's code.
CREATE FUNCTION shoal.retype_copied_column(c shoal.second_copy, name name, definition text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.drop_column_guards(c.relation, ARRAY[name]);
  PERFORM shoal.as_owner(c.relation, format('ALTER TABLE %s ALTER %I TYPE %s; SELECT $1',
                                            c.relation, name, definition), NULL);
EXCEPTION WHEN datatype_mismatch OR data_exception THEN
  PERFORM shoal.refuse_for_copy(c, format('its column %I cannot be converted to %s', name, definition),
    'Add a column of the new type and drop the old one, or drop the copy first.');
END $$;

CREATE FUNCTION shoal.follow_columns(c shoal.second_copy) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  step text;
BEGIN
  -- Renames go by way of other names, as two columns may have swapped theirs.
  FOREACH step IN ARRAY ARRAY(
    SELECT format('ALTER TABLE %s ', c.relation) || action
    FROM (SELECT *, c.columns[place] AS origin FROM shoal.copied_columns(c.relation)) AS old
    FULL JOIN shoal.copied_columns(c.source) AS new ON new.number = origin,
    LATERAL (SELECT 1, format('DROP %I', old.name) WHERE new.name IS NULL
             UNION ALL
             SELECT 2, format('RENAME %I TO %I', old.name, 'shoal ' || origin) WHERE old.name <> new.name
             UNION ALL
             SELECT 3, format('RENAME %I TO %I', 'shoal ' || origin, new.name) WHERE old.name <> new.name
             UNION ALL
             SELECT 4, format('ADD %I %s', new.name, new.definition) WHERE old.name IS NULL)
            AS steps (turn, action)
    ORDER BY turn, new.number)
  LOOP
    EXECUTE step;
  END LOOP;
  PERFORM shoal.retype_copied_column(c, name, new.definition)
  FROM shoal.copied_columns(c.relation) AS old JOIN shoal.copied_columns(c.source) AS new USING (name)
  WHERE old.definition <> new.definition;
END $$;

CREATE FUNCTION shoal.follow_access(c shoal.second_copy) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  source pg_class := (SELECT t FROM pg_class t WHERE oid = c.source);
  own pg_class := (SELECT t FROM pg_class t WHERE oid = c.relation);
  step text;
BEGIN
  IF own.relnamespace <> source.relnamespace THEN
    EXECUTE format('ALTER TABLE %s SET SCHEMA %s', c.relation, source.relnamespace::regnamespace);
  END IF;
  IF own.relowner <> source.relowner THEN
    EXECUTE format('ALTER TABLE %s OWNER TO %s', c.relation, source.relowner::regrole);
  END IF;
  FOREACH step IN ARRAY ARRAY(
    SELECT format(pattern, privilege, c.relation,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM (SELECT 1, 'REVOKE %s ON %s FROM %s CASCADE', * FROM shoal.copied_grants(c.relation)
          UNION ALL
          SELECT 2, 'GRANT %s ON %s TO %s', * FROM shoal.copied_grants(c.source))
         AS steps (turn, pattern) ORDER BY turn)
  LOOP
    EXECUTE step;
  END LOOP;
END $$;

-- Changes with whatever DDL does to rows: a rewrite, a partition that comes or goes, a new column
-- with a default. The log names the primary key's columns, so their names count too.
CREATE FUNCTION shoal.source_stamp(source regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN md5(concat(shoal.column_names(source, shoal.primary_key_of(source)), ARRAY(
    SELECT ROW(oid, relfilenode, ARRAY(SELECT attnum FROM pg_attribute
                                       WHERE attrelid = member AND atthasmissing ORDER BY attnum))
    FROM unnest(shoal.tree_of(source)) AS member JOIN pg_class ON oid = member ORDER BY oid)));
END $$;

CREATE FUNCTION shoal.follow_source(old shoal.second_copy) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  new shoal.second_copy := old;
  -- By the user or by a cascade, together with its source.
  was_altered boolean := shoal.copied_layout(old.relation) <> old.layout;
BEGIN
  new.columns := ARRAY(SELECT number FROM shoal.copied_columns(old.source));
  new.layout := shoal.copied_layout(old.source);
  new.access := shoal.copied_access(old.source);
  new.stamp := shoal.source_stamp(old.source);
  IF NOT was_altered AND (new.columns, new.layout) <> (old.columns, old.layout) THEN
    PERFORM shoal.follow_columns(old);
  END IF;
  IF shoal.copied_access(old.relation) <> new.access THEN
    PERFORM shoal.follow_access(old);
  END IF;
  IF old.identity IS NULL AND shoal.finds_by_identity(old.relation, old.source) THEN
    new.identity := shoal.primary_key_of(old.source);
  END IF;
  UPDATE shoal.second_copy c
  SET columns = new.columns, identity = new.identity, layout = new.layout, access = new.access,
      stamp = new.stamp, revision = revision + (was_altered OR stamp IS DISTINCT FROM new.stamp)::int
  WHERE id = old.id AND c IS DISTINCT FROM new;
  IF old.identity IS NULL AND old.relation = ANY (shoal.bare_tables()) THEN
    PERFORM shoal.reconcile_triggers(ARRAY[old.relation]);  -- It must refuse writes from the start.
  END IF;
END $$;

-- The log leaves out what a transaction has written before its table was published, so writers
-- are waited for.
CREATE FUNCTION shoal.publish_sources() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  publication name := shoal.mirror_name(shoal.mirror_of_copies());
  t record;
BEGIN
  IF NOT EXISTS (TABLE shoal.second_copy) THEN
    EXECUTE format('DROP PUBLICATION IF EXISTS %I', publication);
    RETURN;
  ELSIF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = publication) THEN
    PERFORM shoal.create_publication(publication);
  END IF;
  FOR t IN
    SELECT source, relation
    FROM (SELECT DISTINCT source FROM shoal.second_copy JOIN pg_class ON oid = source
          WHERE identity IS NOT NULL) AS wanted
    FULL JOIN (SELECT relation FROM shoal.published_table WHERE mirror = shoal.mirror_of_copies())
              AS present ON relation = source
    WHERE source IS NULL OR relation IS NULL
  LOOP
    EXECUTE CASE WHEN t.source IS NULL THEN format('ALTER PUBLICATION %I DROP TABLE %s', publication, t.relation)
                 ELSE format('LOCK %2$s IN SHARE ROW EXCLUSIVE MODE; ALTER PUBLICATION %1$I ADD TABLE %2$s',
                             publication, t.source) END;
  END LOOP;
END $$;

-- Runs with every change to the catalog. A transaction may take a source apart, as long as it has
-- dropped the copy when it commits.
CREATE FUNCTION shoal.follow_sources(final boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  c shoal.second_copy;
  found_problem record;
BEGIN
  IF NOT EXISTS (TABLE shoal.second_copy) OR shoal.is_mover() THEN
    RETURN;
  END IF;
  DELETE FROM shoal.second_copy WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation);
  FOREACH c IN ARRAY ARRAY(SELECT listed FROM shoal.second_copy listed ORDER BY id) LOOP
    found_problem := shoal.copy_problem(c);
    IF found_problem.problem IS NULL THEN
      PERFORM shoal.follow_source(c);
    ELSIF final OR c.stamp IS NULL THEN
      PERFORM shoal.refuse_for_copy(c, found_problem.problem, found_problem.remedy);
    END IF;
  END LOOP;
  PERFORM shoal.publish_sources();
END $$;
