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

-- A stamp covers all that a relation's guards depend on. Roles, and functions that may draw ids,
-- concern every relation; OID 0 stands for them where there is none.
CREATE FUNCTION shoal.stamps() RETURNS TABLE (relation oid, stamp bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  here int := shoal.this_shard();
  common bigint := (
    SELECT bit_xor(fact) FROM (
      SELECT shoal.text_stamp(concat(oid, rolsuper, rolname)) FROM pg_roles
      UNION ALL
      SELECT shoal.row_version(tableoid, ctid, xmin) FROM pg_proc
      WHERE oid >= 16384 AND CASE WHEN pronamespace IN (SELECT oid FROM shoal.user_schema)
                                  THEN prosqlbody IS NOT NULL OR prosrc ~* 'insert|nextval' END
    ) AS facts (fact));
BEGIN
  RETURN QUERY
  SELECT owner, bit_xor(fact) # common FROM (
    SELECT 0::oid, 0, true
    UNION ALL
    SELECT oid, shoal.row_version(tableoid, ctid, xmin) # shoal.text_stamp(oid::regclass::text), true
    FROM pg_class
    WHERE relkind IN ('r', 'p', 'm', 'S') AND relnamespace IN (SELECT oid FROM shoal.user_schema)
    UNION ALL
    SELECT attrelid, shoal.row_version(tableoid, ctid, xmin) #
           CASE WHEN greatest(atttypid, attcollation) < 16384 THEN 0
                ELSE shoal.text_stamp(concat(attnum, atttypid::regtype, attcollation::regcollation))
           END, false
    FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0
    UNION ALL
    SELECT conrelid, shoal.row_version(tableoid, ctid, xmin) #
           CASE WHEN 16384 <= ANY (conpfeqop)
                THEN shoal.text_stamp(concat(oid, conpfeqop::regoperator[])) ELSE 0 END, false
    FROM pg_constraint
    UNION ALL
    SELECT adrelid, shoal.row_version(tableoid, ctid, xmin), false FROM pg_attrdef
    UNION ALL
    SELECT indrelid, shoal.row_version(tableoid, ctid, xmin), false FROM pg_index
    UNION ALL
    SELECT inhparent, shoal.row_version(tableoid, ctid, xmin), false FROM pg_inherits
    UNION ALL
    SELECT seqrelid, shoal.row_version(tableoid, ctid, xmin), false FROM pg_sequence
    UNION ALL
    SELECT stxrelid, shoal.row_version(tableoid, ctid, xmin), false FROM pg_statistic_ext
    UNION ALL
    SELECT tgrelid, shoal.row_version(tableoid, ctid, xmin), false FROM pg_trigger
    UNION ALL
    SELECT t.relation, shoal.text_stamp(concat('placed', t.keyspace, t.key, p.slots)), false
    FROM shoal.placed_table t
    LEFT JOIN shoal.placement p ON p.keyspace = t.keyspace AND p.shard = here
    UNION ALL
    SELECT g.relation, g.id, false FROM shoal.global_index g
    UNION ALL
    SELECT d.child, shoal.text_stamp(concat(d.columns, d.parent::oid, d.scope)), false
    FROM shoal.declared_scope d
  ) AS facts (owner, fact, is_listed)
  GROUP BY owner HAVING bool_or(is_listed);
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

-- Repairs that began at an earlier `version` may have missed what has been committed since.
CREATE FUNCTION shoal.settle(version bigint) RETURNS void LANGUAGE plpgsql AS $$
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
    AND settle.version = (SELECT s.version FROM shoal.state s);
END $$;
