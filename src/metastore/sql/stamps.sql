-- Finds the relations that have changed since their guards were last known to be right, whoever
-- changed them. Checks and repairs are slow to plan and to run, so they look only at those.

-- Without a key, so that transactions never wait for each other here. A crash empties it.
CREATE UNLOGGED TABLE shoal.settled (
  relation oid NOT NULL,
  stamp bigint NOT NULL,
  xid xid8 NOT NULL DEFAULT pg_current_xact_id()
);

CREATE FUNCTION shoal.row_version(catalog oid, place tid, writer xid) RETURNS bigint
LANGUAGE sql STABLE
RETURN hashtidextended(place, writer::text::bigint << 16 # catalog::bigint);

CREATE FUNCTION shoal.text_stamp(fact text) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended(fact COLLATE "C", 0);

-- A stamp covers all that a relation's guards depend on. Roles, spare rows, and functions that
-- may draw ids concern every relation; they also have a stamp of their own, under OID 0.
CREATE FUNCTION shoal.stamps() RETURNS TABLE (relation oid, stamp bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  schemas oid[] := ARRAY(SELECT oid FROM shoal.user_schema);
  listed oid[] := ARRAY(SELECT oid FROM pg_class
                        WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm', 'S')
                          AND relnamespace IN (SELECT unnest(schemas)));
  common bigint := (
    SELECT bit_xor(fact) FROM (
      SELECT shoal.text_stamp(concat(oid, rolsuper, rolname)) FROM pg_roles
      UNION ALL
      SELECT shoal.text_stamp(concat(t.relation::oid, t.is_here)) FROM shoal.table_with_spares t
      UNION ALL
      SELECT (SELECT shoal.row_version(tableoid, ctid, xmin) FROM pg_proc
              WHERE oid = objid AND (prosqlbody IS NOT NULL OR prosrc ~* 'insert|nextval'))
      FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY (schemas)
                       AND classid = 'pg_proc'::regclass
    ) AS facts (fact));
BEGIN
  RETURN QUERY SELECT 0::oid, common;
  IF listed = '{}' THEN
    RETURN;
  END IF;
  RETURN QUERY
  WITH guarded AS MATERIALIZED (SELECT keyspace, digest FROM shoal.guarded_keyspace)
  SELECT owner, bit_xor(fact) # common FROM (
    SELECT oid, shoal.row_version(tableoid, ctid, xmin) # shoal.text_stamp(oid::regclass::text)
    FROM pg_class WHERE oid = ANY (listed)
    UNION ALL
    SELECT attrelid, shoal.row_version(tableoid, ctid, xmin) #
           CASE WHEN greatest(atttypid, attcollation) < 16384 THEN 0
                ELSE shoal.text_stamp(concat(attnum, atttypid::regtype, attcollation::regcollation))
           END
    FROM pg_attribute WHERE attrelid = ANY (listed) AND attnum > 0
    UNION ALL
    SELECT conrelid, shoal.row_version(tableoid, ctid, xmin) #
           CASE WHEN 16384 <= ANY (conpfeqop)
                THEN shoal.text_stamp(concat(oid, conpfeqop::regoperator[])) ELSE 0 END
    FROM pg_constraint WHERE conrelid = ANY (listed)
    UNION ALL
    SELECT adrelid, shoal.row_version(tableoid, ctid, xmin)
    FROM pg_attrdef WHERE adrelid = ANY (listed)
    UNION ALL
    SELECT indrelid, shoal.row_version(tableoid, ctid, xmin)
    FROM pg_index WHERE indrelid = ANY (listed)
    UNION ALL
    SELECT inhparent, shoal.row_version(tableoid, ctid, xmin)
    FROM pg_inherits WHERE inhparent = ANY (listed)
    UNION ALL
    SELECT seqrelid, shoal.row_version(tableoid, ctid, xmin)
    FROM pg_sequence WHERE seqrelid = ANY (listed)
    UNION ALL
    SELECT stxrelid, shoal.row_version(tableoid, ctid, xmin)
    FROM pg_statistic_ext WHERE stxrelid = ANY (listed)
    UNION ALL
    SELECT tgrelid, shoal.row_version(tableoid, ctid, xmin)
    FROM pg_trigger WHERE tgrelid = ANY (listed)
    UNION ALL
    SELECT t.relation, shoal.text_stamp(concat('placed', t.keyspace, t.key, t.salts, g.digest))
    FROM shoal.placed_table t LEFT JOIN guarded g USING (keyspace)
    UNION ALL
    SELECT g.relation, g.id FROM shoal.global_index g
    UNION ALL
    SELECT d.child, shoal.text_stamp(concat(d.columns, d.parent::oid, d.scope))
    FROM shoal.declared_scope d
  ) AS facts (owner, fact)
  GROUP BY owner HAVING owner IN (SELECT unnest(listed));
END $$;

-- Dropped relations are among them, and so are the ancestors of partitions.
CREATE FUNCTION shoal.unsettled_relations() RETURNS regclass[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(
    SELECT DISTINCT coalesce(relid, relation::regclass)
    FROM (SELECT relation FROM shoal.stamps() AS current
          FULL JOIN shoal.settled USING (relation, stamp)
          WHERE current.stamp IS NULL OR xid IS NULL) AS differing
    LEFT JOIN pg_partition_ancestors(relation) ON true);
END $$;

CREATE FUNCTION shoal.settled_by_transaction() RETURNS regclass[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(SELECT relation FROM shoal.settled WHERE xid = pg_current_xact_id_if_assigned());
END $$;

-- Covers what a statement with CONCURRENTLY commits, which it does without a new version.
CREATE FUNCTION shoal.concurrent_stamp() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT bit_xor(shoal.row_version(tableoid, ctid, xmin))
          FROM (SELECT tableoid, ctid, xmin FROM pg_index
                UNION ALL
                SELECT tableoid, ctid, xmin FROM pg_inherits) AS facts);
END $$;

-- Checks and repairs that began at another `version` or `concurrent_stamp` may have missed what has
-- been committed since.
CREATE FUNCTION shoal.settle(version bigint, concurrent_stamp bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  WITH current AS (SELECT * FROM shoal.stamps()),
  outdated AS (
    DELETE FROM shoal.settled WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM shoal.settled WHERE (relation, stamp) NOT IN (TABLE current)
      FOR UPDATE SKIP LOCKED))
  )
  INSERT INTO shoal.settled
  SELECT * FROM current
  WHERE (relation, stamp) NOT IN (SELECT relation, stamp FROM shoal.settled)
    AND settle.version = (SELECT s.version FROM shoal.state s)
    AND concurrent_stamp = (SELECT shoal.concurrent_stamp());
END $$;
