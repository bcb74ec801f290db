-- Clears most rows of a tenant-local key with one query whose plan is kept. That takes a function
-- for each side of the key, which belongs to the owner of the table that it reads.

-- Names a key in ASCII, and alike on every shard.
CREATE FUNCTION shoal.tag_of(child regclass, name name) RETURNS text LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(format('%s %I', child, name), 'UTF8')), 'hex'), 24);

-- The probe of a child is true if it has a parent with its shard key, and may lock that. The probe
-- of a parent is true if it has no children.
CREATE FUNCTION shoal.probe_name(child regclass, name name, of_child boolean) RETURNS name
LANGUAGE sql STABLE
RETURN CASE WHEN of_child THEN 'has_parent_' ELSE 'is_childless_' END || shoal.tag_of(child, name);

CREATE FUNCTION shoal.reconcile_probes() RETURNS void
LANGUAGE plpgsql SET check_function_bodies = off AS $$
DECLARE
  f record;
BEGIN
  FOR f IN
    SELECT format('shoal_owners.%I(record, boolean)', name) AS signature, wanted.*
    FROM (SELECT shoal.probe_name(k.child, k.name, of_child) AS name,
                 -- A new stamp makes sessions forget what they knew of the rows' types.
                 format('%s -- %s', body, stamp) AS body,
                 CASE WHEN shoal.is_superuser() THEN relowner
                      ELSE to_regrole(quote_ident(current_user))::oid END AS owner
          FROM shoal.kept_key k,
          LATERAL (VALUES (true, k.parent, (queries).child_probe),
                          (false, k.child, (queries).parent_probe)) AS side (of_child, reads, body)
          JOIN pg_class c ON c.oid = reads WHERE scope = 'tenant') AS wanted
    FULL JOIN (SELECT proname AS name, prosrc AS body, proowner AS owner FROM pg_proc
               WHERE pronamespace = 'shoal_owners'::regnamespace AND pronargs = 2)
              AS present USING (name)
    WHERE (wanted.body, wanted.owner) IS DISTINCT FROM (present.body, present.owner)
  LOOP
    IF f.body IS NULL THEN
      EXECUTE format('DROP FUNCTION IF EXISTS %s', f.signature);
      CONTINUE;
    END IF;
    EXECUTE format('CREATE OR REPLACE FUNCTION %1$s RETURNS boolean LANGUAGE plpgsql '
                   'SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %2$L;'
                   'REVOKE ALL ON FUNCTION %1$s FROM PUBLIC; ALTER FUNCTION %1$s OWNER TO %3$s',
                   f.signature, f.body, f.owner::regrole);
  END LOOP;
END $$;

-- The arguments are those of shoal.watch_key, the call of a probe, and whether the key is due.
-- After the probe, nothing here may depend on the search_path; see shoal.require_own_path.
CREATE FUNCTION shoal.probe_row() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  is_due boolean := TG_ARGV[3];
  is_clear boolean;
BEGIN
  EXECUTE TG_ARGV[2] INTO is_clear USING NEW, OLD;
  IF is_clear THEN
    RETURN NULL;
  END IF;
  PERFORM shoal.require_same_key(TG_ARGV[0], TG_ARGV[1], NEW, OLD, is_due);
  RETURN NULL;
END $$;
