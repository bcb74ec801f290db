-- The SQL with which Shoal enforces a foreign key. It runs as a table's owner, and takes items: keys
-- in the text form of a text[]. A tenant-local key's items end with the shard key.

-- A format that compares two operands. A polymorphic operator takes them as their own types.
CREATE FUNCTION shoal.comparison_format(operator oid, left_type oid, right_type oid, rules oid)
RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT '%s' || replace(format('::%s OPERATOR(%s.%s) ',
           shoal.qualified_type(CASE l.typtype WHEN 'p' THEN left_type ELSE l.oid END),
           oprnamespace::regnamespace, oprname), '%', '%%')
      || '%s' || replace(format('::%s%s',
           shoal.qualified_type(CASE r.typtype WHEN 'p' THEN right_type ELSE r.oid END),
           (SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname)
            FROM pg_collation WHERE oid = rules)), '%', '%%')
  FROM pg_operator o JOIN pg_type l ON l.oid = oprleft JOIN pg_type r ON r.oid = oprright
  WHERE o.oid = operator;
END;

CREATE TYPE shoal.column_pair AS (
  place int,
  child name,
  parent name,
  child_type text,
  parent_type text,
  parent_to_child text,  -- Formats of comparisons.
  child_to_child text
);

CREATE FUNCTION shoal.column_pairs(key shoal.foreign_key) RETURNS shoal.column_pair[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(
    SELECT ROW(n, c.attname, p.attname,
               shoal.qualified_type(child.type), shoal.qualified_type(parent.type),
               shoal.comparison_format(k.conpfeqop[n], parent.type, child.type, deciding.rules),
               shoal.comparison_format(k.conffeqop[n], child.type, child.type, deciding.rules)
           )::shoal.column_pair
    FROM pg_constraint k CROSS JOIN generate_subscripts(k.conkey, 1) AS n
    JOIN pg_attribute c ON c.attrelid = k.conrelid AND c.attnum = k.conkey[n]
    JOIN pg_attribute p ON p.attrelid = k.confrelid AND p.attnum = k.confkey[n],
    shoal.base_type(k.conrelid, c.attnum) AS child, shoal.base_type(k.confrelid, p.attnum) AS parent,
    -- Deterministic collations agree on equality, and naming one could rule out an index.
    LATERAL (SELECT CASE WHEN count(*) > 0 THEN p.attcollation END FROM pg_collation
             WHERE oid IN (c.attcollation, p.attcollation) AND NOT collisdeterministic)
            AS deciding (rules)
    WHERE k.oid = key.oid ORDER BY n
  ) || ARRAY(
    SELECT ROW(cardinality(key.child_columns) + 1, c.key_name, p.key_name, type, type,
               equal, equal)::shoal.column_pair
    FROM shoal.sharded_table c, shoal.sharded_table p,
    LATERAL (VALUES (shoal.type_of_family(c.family),
                     '%s IS NOT DISTINCT FROM %s')) AS shard_key (type, equal)
    WHERE key.scope = 'tenant' AND c.relation = key.child AND p.relation = key.parent);
END $$;

CREATE FUNCTION shoal.column_list(source text, columns name[]) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT string_agg(format('%s.%I', source, name), ', ') FROM unnest(columns) AS name);

-- An item's values, each through its type's output function: a cast could be a user's code.
CREATE FUNCTION shoal.item_values(source text, columns name[]) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT string_agg(format('CASE WHEN num_nulls(%1$s.%2$I) = 0 '
                                 'THEN concat(%1$s.%2$I) COLLATE "C" END', source, name), ', '
                          ORDER BY place)
        FROM unnest(columns) WITH ORDINALITY AS listed (name, place));

-- Defines "given", which has each item and its values as k1, k2 and so on.
CREATE FUNCTION shoal.given_items(types text[]) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('WITH given AS MATERIALIZED (SELECT item, %s FROM pg_catalog.unnest($1) item, '
                      'CAST(item AS pg_catalog.text[]) AS value)',
                      string_agg(shoal.parsed(format('value[%s]', place), type) || ' AS k' || place,
                                 ', '))
        FROM unnest(types) WITH ORDINALITY AS listed (type, place));

CREATE FUNCTION shoal.own_rows(relation regclass) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || relation::text
        FROM pg_class WHERE oid = relation);

CREATE TYPE shoal.key_queries AS (
  -- These take a child's items.
  finding_parents text,  -- Pairs of an item and its parent's own. Has a place for more clauses.
  same_key text,         -- One such: a tenant-local key's condition.
  finding_users text,    -- Those that a child still has.
  showing text,          -- As an error spells it.
  -- These take a parent's items. For ON UPDATE CASCADE, the new values follow the old ones.
  finding_children text,
  on_delete text,
  on_update text,
  -- The bodies of a tenant-local key's probes, which take a row and whether to lock.
  child_probe text,
  parent_probe text
);

CREATE FUNCTION shoal.queries_of(key shoal.foreign_key) RETURNS shoal.key_queries
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
  width int := cardinality(key.child_columns);
  declared pg_constraint := (SELECT c FROM pg_constraint c WHERE oid = key.oid);
  child text := shoal.own_rows(key.child);
  parent text := shoal.own_rows(key.parent);
  part record;
  finding constant text :=
    '%s SELECT ARRAY(SELECT DISTINCT * FROM (SELECT ARRAY[%s]::text FROM given JOIN %s t ON %s '
    'FOR KEY SHARE OF t) AS locked)';
  acting constant text := '%s, done AS (%s WHERE %s) SELECT NULL::pg_catalog.text[]';
  setting constant text := 'UPDATE %s t SET %s FROM given';
  -- By way of text, the values have their tables' types and no collation of their own.
  probing constant text :=
    '#variable_conflict use_variable
     DECLARE item text[] COLLATE "default" := ARRAY[%s]; BEGIN %s END';
  queries shoal.key_queries;
BEGIN
  SELECT shoal.given_items(array_agg(child_type)) AS given_children,
         shoal.given_items(array_agg(parent_type)) AS given_parents,
         shoal.given_items(array_agg(parent_type) || array_agg(parent_type)) AS given_changes,
         shoal.item_values('t', array_agg(p.child)) AS child_item,
         string_agg(CASE WHEN shoal.family_of(parent_type::regtype) IS NULL
                         THEN format('shoal.universal_text(%s) COLLATE "C"', own)
                         ELSE shoal.item_values('t', ARRAY[p.parent]) END, ', ') AS parent_item,
         string_agg(is_parent, ' AND ') FILTER (WHERE place <= width) AS is_parent,
         min('AND ' || is_parent) FILTER (WHERE place > width) AS same_key,
         string_agg(format(parent_to_child, value, held), ' AND ') AS is_child,
         string_agg(format(child_to_child, value, held), ' AND ') AS is_user,
         shoal.item_values('$1', array_agg(p.child)) AS probed_child,
         shoal.item_values('$1', array_agg(p.parent)) AS probed_parent,
         string_agg(format(parent_to_child, own, shoal.parsed(item, child_type)), ' AND ')
           AS is_probed_parent,
         string_agg(format(parent_to_child, shoal.parsed(item, parent_type), held), ' AND ')
           AS is_probed_child,
         string_agg(value, ', ') FILTER (WHERE place <= width) AS shown,
         string_agg(format('%I = %s', p.child, blank.on_delete), ', ')
           FILTER (WHERE coalesce(key.child_columns[place] = ANY (declared.confdelsetcols), true))
           AS set_on_delete,
         string_agg(format('%I = %s', p.child, coalesce(blank.on_update, 'given.k' || width + place)),
                    ', ') AS set_on_update
  INTO part
  FROM unnest(shoal.column_pairs(key)) AS p,
  LATERAL (VALUES ('given.k' || place, 't.' || quote_ident(p.child), 't.' || quote_ident(p.parent)))
          AS operand (value, held, own),
  format(parent_to_child, own, value) AS is_parent, format('item[%s]', place) AS item,
  LATERAL (VALUES (CASE declared.confdeltype WHEN 'n' THEN 'NULL' WHEN 'd' THEN 'DEFAULT' END,
                   CASE declared.confupdtype WHEN 'n' THEN 'NULL' WHEN 'd' THEN 'DEFAULT' END))
          AS blank (on_delete, on_update);

  part.is_parent := part.is_parent || ' AND ' || shoal.owned_sql(key.parent, 't.');
  part.is_child := part.is_child || ' AND ' || shoal.owned_sql(key.child, 't.');
  part.is_user := part.is_user || ' AND ' || shoal.owned_sql(key.child, 't.');
  queries.finding_parents := replace(
    format('%s SELECT ARRAY(SELECT ARRAY[given.item, ARRAY[%s]::text] FROM given JOIN %s t ON %s',
           part.given_children, part.parent_item, parent, part.is_parent),
    '%', '%%') || ' %s)';
  queries.finding_users :=
    format(finding, part.given_children, part.child_item, child, part.is_user);
  queries.finding_children :=
    format(finding, part.given_parents, part.child_item, child, part.is_child);
  queries.showing :=
    format('%s SELECT ARRAY[concat_ws('', '', %s)] FROM given', part.given_children, part.shown);
  IF key.scope = 'tenant' THEN
    queries.same_key := part.same_key;
    queries.child_probe := format(probing, part.probed_child, format(
      'IF $2 THEN PERFORM %1$s FOR KEY SHARE; ELSE PERFORM %1$s; END IF; RETURN FOUND;',
      format('FROM %s t WHERE %s', parent, part.is_probed_parent)));
    queries.parent_probe := format(probing, part.probed_parent, format(
      'RETURN NOT EXISTS (SELECT FROM %s t WHERE %s);', child, part.is_probed_child));
    RETURN queries;
  END IF;
  IF declared.confdeltype IN ('c', 'n', 'd') THEN
    queries.on_delete := format(acting, part.given_parents,
      CASE declared.confdeltype WHEN 'c' THEN format('DELETE FROM %s t USING given', child)
                                ELSE format(setting, child, part.set_on_delete) END, part.is_child);
  END IF;
  IF declared.confupdtype IN ('c', 'n', 'd') THEN
    queries.on_update := format(acting, part.given_changes,
                                format(setting, child, part.set_on_update), part.is_child);
  END IF;
  RETURN queries;
END $$;

-- Where in an item the shard key of `holder` is, if it is one column apart from a sub-key, and the
-- other side's values are located alike.
CREATE FUNCTION shoal.shard_key_place(holder regclass, columns smallint[], other regclass,
                                      other_columns smallint[]) RETURNS int LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT place FROM shoal.sharded_table t, array_position(columns, t.key_number) AS place
  JOIN pg_attribute a ON a.attrelid = other AND a.attnum = other_columns[place]
  LEFT JOIN pg_collation c ON c.oid = a.attcollation
  WHERE t.relation = holder AND c.collisdeterministic IS NOT FALSE
    AND CASE WHEN t.salts IS NULL THEN t.family ELSE (shoal.column_families(t.family))[1] END
        = shoal.range_family_of((shoal.base_type(other, a.attnum)).type);
END;

-- The keys that Shoal has a part in, as reconcile_foreign_keys last found them.
CREATE TABLE shoal.kept_key (
  oid oid PRIMARY KEY,
  child regclass NOT NULL,
  name name NOT NULL,
  parent regclass NOT NULL,
  scope text NOT NULL,
  queries shoal.key_queries NOT NULL,
  child_place int,  -- See shard_key_place.
  parent_place int,
  stamp bigint NOT NULL,
  -- The tables with rows between which the key is known to hold. Empty while it is NOT VALID.
  valid_children oid[] NOT NULL,
  valid_parents oid[] NOT NULL
);
CREATE INDEX ON shoal.kept_key (child, name);
