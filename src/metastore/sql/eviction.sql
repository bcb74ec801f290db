-- A spare row may be out of date, and so stand in the way of a client's write: in a unique
-- index, or as a child in a foreign key. It is then deleted here, unseen by mirrors. If it was
-- not out of date after all, its owner writes it again, so that a mirror brings it back.

-- Whether this transaction wrote a row version that it can see. Such a row is never spare, though
-- its new key may be one whose spare rows are here.
CREATE FUNCTION shoal.is_own_version(writer xid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  own bigint := pg_catalog.pg_current_xact_id()::text;
  later bigint := (writer::text::bigint - own) & 4294967295;
BEGIN
  IF later = 0 OR later > 2147483647 THEN
    RETURN later = 0;
  END IF;
  BEGIN
    RETURN pg_catalog.pg_xact_status((own + later)::text::xid8) IS NOT DISTINCT FROM 'in progress';
  EXCEPTION WHEN invalid_parameter_value THEN  -- A frozen row may show any number.
    RETURN false;
  END;
END $$;

CREATE FUNCTION shoal.spare_sql(target regclass, prefix text) RETURNS text LANGUAGE sql STABLE
RETURN format('CASE WHEN NOT %s THEN NOT shoal.is_own_version(%sxmin) END',
              shoal.owned_sql(target, prefix), prefix);

-- On the rows' owner. Items are rows as text.
CREATE FUNCTION shoal.resend_rows(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  target regclass := subject::regclass;
BEGIN
  PERFORM shoal.change_silently(target, format(
    'WITH sent AS (UPDATE ONLY %1$s t SET %2$I = t.%2$I FROM %3$s old '
    'WHERE %4$s AND concat(t.*) COLLATE "C" = concat(old.*)) SELECT NULL::text[]',
    target, attname, shoal.given_rows(target), coalesce(shoal.key_condition(target), 'true')), items)
  FROM (SELECT attname FROM pg_attribute
        WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
          AND attidentity <> 'a' ORDER BY attnum LIMIT 1) AS assignable;
END $$;

-- `finding` gives the ctids of spare rows as texts, and locks them. Says whether there were any.
CREATE FUNCTION shoal.evict_rows(target regclass, finding text, items text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  tuples text[] := shoal.as_mover(target, finding, items);
  gone text[];
BEGIN
  IF cardinality(tuples) = 0 THEN
    RETURN false;
  END IF;
  PERFORM shoal.mute(true);
  gone := shoal.change_silently(target, format(
    'WITH gone AS (DELETE FROM ONLY %s t WHERE t.ctid = ANY ($1::tid[]) '
    'RETURNING ARRAY[concat(t.*), encode(%s, ''hex'')] AS line) SELECT array_agg(line) FROM gone',
    target, shoal.locator_sql(target, 't.')), tuples);
  PERFORM shoal.mute(false);
  PERFORM shoal.send(owner, 'resend_rows', target::text, array_agg(gone[n][1]))
  FROM shoal.placed_table, generate_subscripts(gone, 1) n,
       shoal.owner_at(keyspace, decode(gone[n][2], 'hex')) AS owner
  WHERE relation = target AND current_setting('shoal.mover', true) IS DISTINCT FROM 'on'
  GROUP BY owner ORDER BY owner;
  RETURN gone IS NOT NULL;
END $$;

-- SQL for the ctids of the spare rows that collide with the rows of `source`, whose generated
-- columns may have yet to be computed. NULL if none can.
CREATE FUNCTION shoal.collision_sql(target regclass, source text, locking text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  columns text := (
    SELECT string_agg(concat('(' || pg_get_expr(adbin, adrelid) || ')::' ||
                             format_type(atttypid, atttypmod) ||
                             concat(' COLLATE ' || nullif(attcollation, 0)::regcollation, ' AS '),
                             quote_ident(attname)), ', ' ORDER BY attnum)
    FROM pg_attribute
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
    WHERE attrelid = target AND attnum > 0 AND NOT attisdropped);
BEGIN
  RETURN (
    SELECT 'SELECT ARRAY(' || string_agg(format(
      'SELECT tuple FROM (SELECT %1$s FROM (SELECT %2$s FROM %3$s AS given) AS %4$I WHERE %5$s) '
      'AS shoal_value, LATERAL (SELECT ctid::text FROM ONLY %6$s WHERE %5$s AND %7$s AND %8$s %9$s) '
      'AS held (tuple)',
      compared.listing, columns, source, relname,
      coalesce(pg_get_expr(indpred, target), 'true'), target, compared.equality,
      shoal.spare_sql(target, ''), locking), ' UNION ALL ' ORDER BY indexrelid) || ')'
    FROM pg_index i JOIN pg_class c ON c.oid = indrelid, shoal.comparison_sql(i) AS compared
    WHERE indrelid = target AND (indisunique OR indisexclusion) AND indisready);
END $$;

-- Evicts the spare children of these parents, which are rows of `parent` as text.
CREATE FUNCTION shoal.evict_children(key pg_constraint, parent regclass, rows text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  pairs shoal.column_pair[] := (SELECT (shoal.column_pairs(k))[:cardinality(key.conkey)]
                                FROM shoal.foreign_key k WHERE oid = key.oid);
  part record;
BEGIN
  SELECT shoal.item_values('t', array_agg(p.parent)) AS item,
         shoal.given_items(array_agg(parent_type)) AS given,
         string_agg(format(parent_to_child, 'given.k' || place, 't.' || quote_ident(child)), ' AND ')
           AS is_child
  INTO part FROM unnest(pairs) AS p;
  rows := shoal.as_mover(parent, format('SELECT array_agg(ARRAY[%s]::text) FROM %s t',
                                        part.item, shoal.given_rows(parent)), rows);
  PERFORM shoal.evict_rows(leaf, format(
    '%s SELECT ARRAY(SELECT t.ctid::text FROM given JOIN ONLY %s t ON %s WHERE %s FOR UPDATE OF t)',
    part.given, leaf::regclass, part.is_child, shoal.spare_sql(leaf, 't.')), rows)
  FROM unnest(shoal.leaves_of(key.conrelid)) AS leaf;
END $$;

-- Code finds a row's children by its id alone, so those that it had under another key must go.
CREATE FUNCTION shoal.evict_former_children(target regclass, rows text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.evict_children(c, target, rows)
  FROM shoal.kept_key k JOIN pg_constraint c ON c.oid = k.oid
  WHERE scope = 'tenant' AND parent IN (SELECT shoal.with_ancestors(target))
    AND shoal.holds_spares(child);
END $$;

-- Makes room for these rows, given as text. Says whether any spare row had to go.
CREATE FUNCTION shoal.evict_colliding(target regclass, rows text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  finding text := CASE WHEN shoal.holds_spares(target)
                       THEN shoal.collision_sql(target, shoal.given_rows(target), 'FOR UPDATE') END;
BEGIN
  RETURN CASE WHEN finding IS NULL THEN false ELSE shoal.evict_rows(target, finding, rows) END;
END $$;

-- A write that has failed on a unique index may have waited for a spare row that it could not see
-- in time to evict it.
CREATE FUNCTION shoal.may_have_met_spare(target regclass, attempt int) RETURNS boolean
LANGUAGE sql STABLE
RETURN attempt < 3 AND shoal.holds_spares(target);
