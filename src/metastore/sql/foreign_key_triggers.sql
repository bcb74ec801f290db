-- Gives tenant-local and cross-shard keys their triggers. Unlike guards these stand in for
-- PostgreSQL's own, so they are deferred and disabled whenever those would be.

-- Tables whose keys DISABLE TRIGGER ALL has switched off.
CREATE TABLE shoal.paused_table (
  relation regclass PRIMARY KEY
);

-- Runs before DISABLE TRIGGER ALL, whose traces are those of DISABLE TRIGGER USER.
CREATE FUNCTION shoal.pause_keys(target regclass) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
  INSERT INTO shoal.paused_table
  SELECT member FROM (SELECT target UNION SELECT relid FROM pg_partition_tree(target)) tree (member)
  WHERE member IS NOT NULL AND (SELECT rolsuper FROM pg_roles WHERE rolname = shoal.caller())
  ON CONFLICT DO NOTHING;
END;

-- PostgreSQL's triggers for a key, on the tables that hold rows and on partitioned ones.
CREATE FUNCTION shoal.native_triggers(key oid)
RETURNS TABLE (relation regclass, name name, is_enabled boolean, is_leaf boolean, of_child boolean,
               event text, timing text, declared pg_constraint)
LANGUAGE plpgsql STABLE ROWS 4 SET enable_seqscan = off AS $$
BEGIN
  RETURN QUERY
  SELECT tgrelid::regclass, tgname, tgenabled <> 'D',
         (SELECT relkind = 'r' FROM pg_class WHERE oid = tgrelid),
         (SELECT starts_with(proname, 'RI_FKey_check') FROM pg_proc WHERE oid = tgfoid),
         CASE WHEN tgtype & 4 <> 0 THEN 'insert' WHEN tgtype & 8 <> 0 THEN 'delete' ELSE 'update' END,
         CASE WHEN tginitdeferred THEN 'DEFERRABLE INITIALLY DEFERRED'
              WHEN tgdeferrable THEN 'DEFERRABLE' END,
         (SELECT k FROM pg_constraint k WHERE oid = tgconstraint)
  FROM pg_trigger
  WHERE tgconstraint = ANY (ARRAY(SELECT shoal.constraint_tree(key)));
END $$;

-- A parent's keys are served in the order in which they were made. So an older key's check protects
-- the children that a newer one would cascade to.
CREATE FUNCTION shoal.precedes_cascades(key pg_constraint, event text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT (min(oid) > key.oid) IS TRUE FROM pg_constraint
          WHERE conrelid = key.conrelid AND confrelid = key.confrelid
            AND CASE event WHEN 'delete' THEN confdeltype ELSE confupdtype END IN ('c', 'n', 'd'));
END $$;

CREATE TYPE shoal.key_trigger AS (
  relation regclass,
  name text,  -- Has a digest of the definition, and is the same on every shard.
  definition text,  -- What follows the name.
  is_deferrable boolean,
  mode "char"  -- As pg_trigger.tgenabled.
);

CREATE FUNCTION shoal.key_trigger(relation regclass, event text, timing text, condition text,
                                  call text, rank int DEFAULT NULL, mode "char" DEFAULT 'O')
RETURNS shoal.key_trigger
LANGUAGE sql STABLE
RETURN (SELECT ROW(relation,
                   format('shoal_key_%s_%s', rank,
                          left(encode(sha256(textsend(definition)), 'hex'), 16)),
                   definition, timing IS NOT NULL, mode)::shoal.key_trigger
        FROM format('%s ON %s %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION shoal.%s',
                    event, relation, timing, condition, call) AS definition);

CREATE FUNCTION shoal.change_condition(columns name[]) RETURNS text LANGUAGE sql STABLE
RETURN format('record_image_ne(ROW(%s), ROW(%s))',
              shoal.column_list('old', columns), shoal.column_list('new', columns));

CREATE FUNCTION shoal.probing_call(subject shoal.key_check, item text, is_due boolean) RETURNS text
LANGUAGE sql STABLE
RETURN format('probe_row(%L, %L, %L, %L)', subject, item,
              format('SELECT shoal_owners.%I(%s, %L)',
                     shoal.probe_name((subject).child, (subject).name, (subject).cause = 'child'),
                     CASE (subject).cause WHEN 'child' THEN '$1' ELSE '$2' END, is_due), is_due);

CREATE FUNCTION shoal.triggers_of(key shoal.foreign_key) RETURNS SETOF shoal.key_trigger
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
  is_tenant boolean := key.scope = 'tenant';
  native record;
  columns name[];
  covered name[];  -- With a tenant-local key's shard key.
  action "char";
  acts boolean;
  leads boolean;
  subject shoal.key_check;
  item text;
  concerns_key text;
  needs_check boolean;
  not_mirrored constant text := $sql$(current_setting('shoal.mover', true) IS DISTINCT FROM 'on'
                                      OR current_setting('session_replication_role') <> 'replica')$sql$;
BEGIN
  FOR native IN SELECT n.*, (declared).* FROM shoal.native_triggers(key.oid) n WHERE is_leaf LOOP
    columns := shoal.column_names(native.relation,
                                  CASE WHEN native.of_child THEN native.conkey ELSE native.confkey END);
    covered := columns || ARRAY(SELECT key_name FROM shoal.sharded_table
                                WHERE relation = native.relation AND is_tenant);
    action := CASE WHEN native.of_child THEN NULL
                   WHEN native.event = 'delete' THEN native.confdeltype ELSE native.confupdtype END;
    acts := action IN ('c', 'n', 'd') AND NOT is_tenant;
    -- A deferrable trigger's name must not depend on OIDs, whose order may differ between shards.
    leads := NOT (is_tenant OR native.of_child) AND native.timing IS NULL
             AND shoal.precedes_cascades(native.declared, native.event);
    needs_check := NOT (is_tenant AND native.event = 'delete' AND action NOT IN ('a', 'd'));

    subject := ROW(key.child, key.name, CASE WHEN native.of_child THEN 'child' ELSE native.event END,
                   CASE WHEN is_tenant AND action IS NOT NULL THEN 'a' ELSE action END,
                   native.relation, native.conname, NULL, false, leads);
    item := format('SELECT ARRAY[%s]::text', concat_ws(', ',
      shoal.item_values(CASE WHEN native.of_child THEN '($1)' ELSE '($2)' END, covered),
      CASE WHEN acts AND native.event = 'update' THEN shoal.item_values('($1)', covered) END));
    concerns_key := concat_ws(' AND ',
      format(CASE WHEN native.of_child AND native.confmatchtype = 'f' AND NOT is_tenant
                  THEN 'num_nonnulls(%s) > 0' ELSE 'num_nulls(%s) = 0' END,
             shoal.column_list(CASE WHEN native.of_child THEN 'new' ELSE 'old' END, columns)),
      CASE native.event WHEN 'update' THEN shoal.change_condition(covered) END);

    -- Sees the orphans that outlast their statement. A row that leaves the shard was updated.
    IF is_tenant THEN
      RETURN NEXT shoal.key_trigger(native.relation, 'AFTER ' || native.event, NULL,
        concat_ws(' AND ', concerns_key, not_mirrored, CASE native.event WHEN 'delete' THEN
          $sql$current_setting('shoal.moving', true) IS DISTINCT FROM 'on'$sql$ END),
        shoal.probing_call(subject, item, false),
        mode => CASE WHEN needs_check AND native.condeferrable THEN 'A' ELSE 'R' END::"char");
    END IF;
    CONTINUE WHEN NOT needs_check;

    RETURN NEXT shoal.key_trigger(native.relation, 'AFTER ' || native.event,
      -- With CASCADE and the like, a parent's new shard key is still checked as NO ACTION.
      CASE WHEN NOT is_tenant THEN native.timing
           WHEN native.condeferred THEN 'DEFERRABLE INITIALLY DEFERRED'
           WHEN native.condeferrable THEN 'DEFERRABLE' END,
      concat_ws(' AND ', concerns_key,
        -- A row that moves between shards is inserted as a replica's.
        CASE native.event WHEN 'insert' THEN
          $sql$(current_setting('session_replication_role') <> 'replica'
                OR current_setting('shoal.moving', true) = 'on') AND $sql$ || not_mirrored END,
        CASE WHEN native.timing IS NOT NULL AND NOT is_tenant THEN 'shoal.announce_deferral()' END),
      CASE WHEN is_tenant THEN shoal.probing_call(subject, item, true)
           ELSE format('watch_key(%L, %L)', subject, item) END,
      CASE WHEN acts THEN 1 WHEN leads THEN 0 END,
      CASE native.event WHEN 'insert' THEN 'A' ELSE 'O' END::"char");

    CONTINUE WHEN native.of_child OR native.event <> 'update';
    IF is_tenant THEN
      RETURN NEXT shoal.key_trigger(native.relation, 'BEFORE update', NULL,
        shoal.change_condition(covered[cardinality(covered):]), 'lock_parent()');
    ELSIF native.relation <> key.parent AND ARRAY[native.confdeltype, native.confupdtype] <> '{a, a}'
    THEN
      RETURN NEXT shoal.key_trigger(native.relation, 'BEFORE update', NULL,
                                    shoal.change_condition(columns), 'refuse_new_key()');
    END IF;
  END LOOP;
END $$;

CREATE TABLE shoal.kept_trigger (
  key oid,
  LIKE shoal.key_trigger,
  PRIMARY KEY (key, relation, name)
);

CREATE VIEW shoal.present_key_trigger AS
SELECT tgrelid::regclass AS relation, tgname::text AS name, tgenabled, tgdeferrable FROM pg_trigger
WHERE tgfoid IN ('shoal.watch_key'::regproc, 'shoal.probe_row'::regproc,
                 'shoal.lock_parent'::regproc, 'shoal.refuse_new_key'::regproc);

CREATE FUNCTION shoal.install_key_triggers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  t record;
BEGIN
  DELETE FROM shoal.paused_table p WHERE NOT EXISTS (
    SELECT FROM shoal.present_key_trigger WHERE relation = p.relation AND tgenabled = 'D');
  FOR t IN
    SELECT DISTINCT *, bool_or(tgenabled IS NULL) OVER (PARTITION BY relation) AS has_successor,
           relation IN (TABLE shoal.paused_table) AS is_paused
    FROM (SELECT relation, name, definition, is_deferrable, mode FROM shoal.kept_trigger) w
    FULL JOIN shoal.present_key_trigger USING (relation, name)
    WHERE mode IS DISTINCT FROM tgenabled ORDER BY relation, definition NULLS FIRST
  LOOP
    IF t.definition IS NULL THEN
      -- This fails if checks are queued, which would be lost with the trigger.
      IF t.tgdeferrable AND t.has_successor THEN
        EXECUTE format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', t.relation, t.name);
      END IF;
      EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', t.name, t.relation);
      CONTINUE;
    ELSIF t.tgenabled IS NULL THEN
      EXECUTE format('CREATE %s TRIGGER %I %s', CASE WHEN t.is_deferrable THEN 'CONSTRAINT' END,
                     t.name, t.definition);
    END IF;
    IF coalesce(t.tgenabled, 'O') <> t.mode AND (t.tgenabled = 'D' AND t.is_paused) IS NOT TRUE THEN
      EXECUTE format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I',
                     t.relation, CASE t.mode WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END,
                     t.name);
    END IF;
  END LOOP;
END $$;

CREATE FUNCTION shoal.switch_native_triggers(key oid, enable boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  t record;
BEGIN
  FOR t IN SELECT relation, name FROM shoal.native_triggers(key) WHERE is_enabled <> enable LOOP
    EXECUTE shoal.switch_trigger_sql(t.relation, t.name, true, enable);
  END LOOP;
END $$;

CREATE FUNCTION shoal.leaves_of(target regclass) RETURNS oid[] LANGUAGE sql STABLE
RETURN coalesce((SELECT array_agg(relid::oid ORDER BY relid) FILTER (WHERE isleaf)
                 FROM pg_partition_tree(target)), ARRAY[target::oid]);

-- Changes with whatever a key's queries and triggers spell out, which are slow to write.
CREATE FUNCTION shoal.stamp_of(key shoal.foreign_key) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
  RETURN hashtextextended(concat(key, shoal.owned_sql(key.child, ''), shoal.owned_sql(key.parent, ''),
    (SELECT array_agg(ROW(oid, conname, conrelid::regclass, confrelid::regclass, condeferrable,
                          condeferred, conpfeqop::regoperator[],
                          CASE key.scope WHEN 'cluster' THEN ARRAY[
                            shoal.precedes_cascades(c, 'delete'),
                            shoal.precedes_cascades(c, 'update')] END) ORDER BY oid)
     FROM pg_constraint c WHERE oid = ANY (ARRAY(SELECT shoal.constraint_tree(key.oid)))),
    (SELECT array_agg(ROW(attname, atttypid::regtype, attcollation::regcollation)
                      ORDER BY attrelid, attnum)
     FROM (VALUES (key.child, key.child_columns), (key.parent, key.parent_columns))
          AS side (relation, columns)
     LEFT JOIN shoal.placed_table p USING (relation)
     JOIN pg_attribute ON attrelid = relation AND attnum = ANY (columns || p.key)),
    (SELECT array_agg(p ORDER BY relation) FROM shoal.placed_table p
     WHERE relation IN (key.child, key.parent))) COLLATE "C", 0);
END $$;

CREATE FUNCTION shoal.keep_key(key shoal.foreign_key, stamp bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  children oid[] := CASE WHEN key.is_valid THEN shoal.leaves_of(key.child) ELSE '{}' END;
  parents oid[] := CASE WHEN key.is_valid THEN shoal.leaves_of(key.parent) ELSE '{}' END;
  before shoal.kept_key;
BEGIN
  DELETE FROM shoal.kept_key WHERE oid = key.oid RETURNING * INTO before;
  INSERT INTO shoal.kept_key VALUES (
    key.oid, key.child, key.name, key.parent, key.scope, shoal.queries_of(key),
    shoal.shard_key_place(key.child, key.child_columns, key.parent, key.parent_columns),
    shoal.shard_key_place(key.parent, key.parent_columns, key.child, key.child_columns),
    stamp, children, parents);
  DELETE FROM shoal.kept_trigger t WHERE t.key = before.oid;
  INSERT INTO shoal.kept_trigger SELECT key.oid, * FROM shoal.triggers_of(key);
  PERFORM shoal.validate_key(key, leaf) FROM unnest(children) AS leaf
  WHERE (leaf = ANY (before.valid_children) AND before.valid_parents <@ parents) IS NOT TRUE
    AND NOT shoal.is_vouched_for(key);
END $$;

-- A key that cannot be enforced is left alone, and is refused at commit.
CREATE FUNCTION shoal.reconcile_foreign_keys(changed regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  keys shoal.foreign_key[];
  touched shoal.foreign_key[];
BEGIN
  IF EXISTS (SELECT FROM shoal.declared_scope) THEN
    DELETE FROM shoal.declared_scope
    WHERE (child, shoal.column_names(child, columns), parent) NOT IN (
      SELECT child, columns, parent FROM shoal.live_scope);
  END IF;
  keys := ARRAY(SELECT k FROM shoal.foreign_key k
                WHERE CASE WHEN scope = 'tenant' OR scope = 'cluster' AND shoal.has_key_powers()
                           THEN NOT shoal.can_wait(k) END);
  touched := ARRAY(SELECT k FROM unnest(keys) k
                   WHERE child = ANY (changed) OR parent = ANY (changed)
                      OR (oid, scope) NOT IN (SELECT oid, scope FROM shoal.kept_key));
  IF touched = '{}' AND cardinality(keys) = (SELECT count(*) FROM shoal.kept_key) THEN
    RETURN;
  END IF;

  PERFORM shoal.switch_native_triggers(oid, true) FROM shoal.kept_key
  WHERE scope = 'cluster' AND oid NOT IN (SELECT oid FROM unnest(keys) WHERE scope = 'cluster');
  PERFORM shoal.switch_native_triggers(oid, false) FROM unnest(touched) WHERE scope = 'cluster';
  DELETE FROM shoal.kept_key WHERE (oid, scope) NOT IN (SELECT oid, scope FROM unnest(keys));
  DELETE FROM shoal.kept_trigger WHERE key NOT IN (SELECT oid FROM shoal.kept_key);
  PERFORM shoal.keep_key(key, current)
  FROM unnest(touched) AS key CROSS JOIN shoal.stamp_of(key) AS current
  WHERE (key.oid, current) NOT IN (SELECT oid, stamp FROM shoal.kept_key);
  PERFORM shoal.reconcile_probes();
  PERFORM shoal.install_key_triggers();
END $$;

-- For the routers' catalog: each kept key, under each table that has it.
CREATE VIEW shoal.key_listing AS
SELECT c.conrelid::int8 AS child, c.conname, c.conkey, c.confrelid::int8 AS parent, c.confkey,
       k.scope = 'cluster' AS crosses_shards,
       k.scope = 'tenant' AND k.valid_children <> '{}' AND NOT shoal.is_switched_off(k.oid)
         AND k.oid NOT IN (SELECT key FROM shoal.doubted_key) AS same_key,
       shoal.tag_of(k.child, k.name) AS tag,
       (SELECT string_agg(format('%s.%I', relnamespace::regnamespace, name), ', ')
        FROM shoal.kept_trigger JOIN pg_class r ON r.oid = relation
        WHERE key = k.oid AND is_deferrable AND (c.oid = k.oid OR relation = c.conrelid))
         AS deferrable_triggers
FROM shoal.kept_key k, LATERAL (SELECT ARRAY(SELECT shoal.constraint_tree(k.oid)) OFFSET 0) t (tree)
JOIN pg_constraint c ON c.oid = ANY (tree)
WHERE c.confrelid = k.parent;
