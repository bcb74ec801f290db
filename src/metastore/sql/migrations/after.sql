-- Follows the schema's scripts, and writes anew the SQL that the old release had generated.

DO $$
DECLARE
  -- A key's trigger whose definition has changed is made anew, and enabled.
  paused regclass[] := ARRAY(
    SELECT relation FROM shoal.paused_table JOIN shoal.present_key_trigger USING (relation)
    GROUP BY relation HAVING bool_and(tgenabled = 'D'));
  step text;
BEGIN
  SET LOCAL shoal.broadcast = on;
  SET LOCAL shoal.mover = on;  -- No row has changed hands, so none need be checked.
  DELETE FROM shoal.settled;
  UPDATE shoal.kept_key SET stamp = 0;
  PERFORM shoal.reconcile_relations(shoal.unsettled_relations(), placements_changed => false);

  FOREACH step IN ARRAY ARRAY(
    SELECT format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', relation, name)
    FROM shoal.present_key_trigger WHERE relation = ANY (paused)
    UNION ALL
    -- This release has no such object, so the error names what still depends on it.
    SELECT statement FROM pg_temp.removals() WHERE is_husk)
  LOOP
    EXECUTE step;
  END LOOP;
END $$;

DROP FUNCTION pg_temp.removals;
