-- Schemas that a cluster cannot keep to one server's rules.

CREATE VIEW shoal.table_problem (relation, message, hint) AS
SELECT t.relation,
       format('cannot use column %I of %s as a shard key: %s', a.attname, t.relation, reason),
       'A shard key is a stored column of one of its keyspace''s types, with a deterministic collation.'
FROM shoal.sharded_table t
JOIN pg_attribute a ON a.attrelid = t.relation AND a.attnum = ANY (t.key) AND NOT a.attisdropped
LEFT JOIN pg_collation c ON c.oid = a.attcollation,
LATERAL (SELECT CASE
  WHEN a.attgenerated <> '' THEN 'it is generated'
  WHEN NOT c.collisdeterministic THEN 'its collation is nondeterministic'
  WHEN coalesce(shoal.range_family_of(a.atttypid),
                shoal.range_family_of((shoal.base_type(t.relation, a.attnum)).type))
       IS DISTINCT FROM (shoal.column_families(t.family))[array_position(t.key, a.attnum)]
  THEN format('keyspace %I holds %s keys', t.keyspace, t.family) END) AS why (reason)
WHERE reason IS NOT NULL
UNION ALL
SELECT p.relation, format('%s cannot have rules, as it is distributed or replicated', p.relation),
       'Use a trigger instead.'
FROM shoal.placed_table p JOIN pg_rewrite r ON r.ev_class = p.relation
UNION ALL
SELECT p.relation, format('%s cannot take part in %I, as it is distributed or replicated: that is %s',
                          p.relation, c.conname, kind),
       'Validate or enforce the constraint, or drop it, or keep its tables on the home shard.'
FROM shoal.placed_table p JOIN pg_constraint c ON p.relation IN (c.conrelid, c.confrelid),
LATERAL (SELECT CASE
  WHEN c.contype = 'n' THEN 'a NOT NULL constraint that is NOT VALID'
  WHEN to_jsonb(c) @> '{"conenforced": false}' THEN 'a foreign key that is NOT ENFORCED'
  WHEN to_jsonb(c) @> '{"conperiod": true}' THEN 'a foreign key with a PERIOD' END) AS why (kind)
WHERE shoal.major_version() >= 18 AND (c.contype = 'f' OR c.contype = 'n' AND NOT c.convalidated)
  AND kind IS NOT NULL
UNION ALL
SELECT p.relation,
       format('%s cannot be a child of %s in a cluster', c.oid::regclass, i.inhparent::regclass),
       'Distribute a partitioned table as a whole, by its root. Reference tables cannot be '
       'partitions, and tables that use INHERITS or have foreign partitions stay on the home shard.'
FROM pg_inherits i
CROSS JOIN unnest(ARRAY[i.inhrelid, i.inhparent]) AS member
JOIN shoal.placed_table p ON p.relation = member
JOIN pg_class c ON c.oid = i.inhrelid
LEFT JOIN shoal.sharded_table child ON child.relation = i.inhrelid
LEFT JOIN shoal.sharded_table parent ON parent.relation = i.inhparent
WHERE (c.relispartition AND c.relkind <> 'f' AND child.keyspace = parent.keyspace
       AND shoal.column_names(child.relation, child.key)
           = shoal.column_names(parent.relation, parent.key)) IS NOT TRUE;

CREATE VIEW shoal.unique_problem (relation, message, hint) AS
SELECT relation, format('cannot enforce %s across the shards of %s: %s', index, relation, obstacle),
       format('Include the shard key %s in it, compared by equality, or replicate the table.',
              shoal.key_names(relation, key))
FROM shoal.keyless_index WHERE obstacle IS NOT NULL;

CREATE VIEW shoal.materialized_view_problem (message, hint) AS
SELECT format('materialized view %s cannot begin to read the distributed table %s', view, source),
       'Drop the materialized view first, and create it again afterwards, through a router.'
FROM shoal.ungathered_read;

-- Constraints are judged only at commit, so that related tables can be placed one after another.
CREATE FUNCTION shoal.check_schema(changed regclass[], with_constraints boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.placed_table JOIN pg_class ON oid = relation) THEN
    PERFORM shoal.fail('0A000', message, hint) FROM shoal.table_problem;
  END IF;
  IF NOT with_constraints THEN
    RETURN;
  END IF;
  PERFORM shoal.fail('0A000', format('cannot drop the shard key of %s', relation),
                     'Copy the rows to a new table that is distributed by another column.')
  FROM shoal.keyless_table JOIN pg_class ON oid = relation;
  IF shoal.has_sharded(changed) THEN
    PERFORM shoal.fail('0A000', message, hint) FROM shoal.unique_problem
    WHERE relation = ANY (changed);
  END IF;
  IF EXISTS (SELECT FROM pg_constraint WHERE contype = 'f') THEN
    PERFORM shoal.fail('0A000', message, hint) FROM shoal.foreign_key_problem;
  END IF;
  IF EXISTS (SELECT FROM pg_class WHERE relkind = 'm') THEN
    PERFORM shoal.fail('0A000', message, hint) FROM shoal.materialized_view_problem;
  END IF;
  -- A job has looked for these itself. A later grant would fail the role's reads across shards.
  IF EXISTS (SELECT FROM shoal.spare) AND NOT shoal.is_mover() AND NOT shoal.changed_moves() THEN
    PERFORM shoal.fail('55006', problem, remedy || ' Or wait for the job''s clean-up.')
    FROM shoal.hiding_obstacles(ARRAY(SELECT relation FROM shoal.table_with_spares));
  END IF;
END $$;
