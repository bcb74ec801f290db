-- Who may call what, and the settings that calls run under. Runs last.

DO $$
DECLARE
  -- Nothing that changes the cluster is listed here. Such a function also asks who the session's role
  -- is, but that may be an administrator who is running a lesser role's trigger.
  for_users constant name[] := '{wait, has_ended, shard_for, key_hash, slot, next_identity, snowflake,
                                 uuidv7}';
  for_moves constant name[] := '{enter, read_fence}';
  for_copies constant name[] := '{check_concurrent_change}';
  for_tasks constant name[] := '{start_saga, start_saga_as, finish_task}';
  -- Routers write these into clients' statements.
  for_queries constant name[] := '{nextval, currval, lastval, own_value, set_currvals_aside,
                                   page_end, require_unchanged, any_value, key_locator, iso_text,
                                   universal_text, read_moments, salted_hash,
                                   add_partials, as_summand, shipping_of, fail, read_tallies,
                                   has_written_tables, note_arrivals, passages, usher, require_plain,
                                   spare_hashes, spare_keys, require_no_spares, keep_waves,
                                   let_waves_go, forbid_spills, allow_spills, require_reign,
                                   replay_position, require_replay}';
  for_catalog_queries constant name[] := '{is_own_trigger, is_own_constraint, unwrapped,
                                           pg_get_viewdef, measure, add_measures, measured,
                                           is_measured, measured_rows, add_counts, pg_relation_size,
                                           pg_table_size, pg_indexes_size, pg_total_relation_size,
                                           pg_database_size, stand_ins, dumped_namespaces,
                                           dumped_functions, dumped_publications, dumped_relations,
                                           dumped_indexes, pg_export_snapshot}';
  for_new_relations constant name[] := '{typed_columns, gathering_query, gathered_rows,
                                         take_offered_cursor}';
  -- These refuse a caller without the secret.
  for_routers constant name[] := '{draw_ids, answer_with_id, list_currvals, adopt_currvals,
                                   joining_replicas, is_loss_accepted, log_position,
                                   attach, decide, begin_change, export_map, install_map,
                                   record_report, catalog, drain_changes, apply_changes,
                                   joining_shards, admit_shards, begin_refresh, offer_cursor,
                                   read_directories,
                                   exchange, exchange_rows, ask_index, add_mark, raise_barrier,
                                   explain_violation, find_conflicts, begin_table_change,
                                   drop_spare_rows, note_password}';
  -- Guards, views and tables' owners call these as the session's role.
  for_guards constant name[] := '{borrow_id, announce_change, guard_shell_read, is_silent, change_copy,
                                  change_copied_row, copy_statements, stored_columns, parsed,
                                  from_text, given_rows, key_condition, sees_latest_commits,
                                  drop_column_guards, run_on_path, open_cursor, path_of, is_trusted_by,
                                  end_trial, end_id_trial, announce_deferral, pause_keys,
                                  begin_validation, is_stray, is_spare, is_own_version,
                                  shard_heat, key_heat, statement_heat, placement_spans}';
  -- These write or read values as text, which must mean the same in every session.
  with_fixed_text constant name[] := '{capture, apply_changes, export_map, install_map, catalog,
                                       record_report, found_cluster, describe_roles, adopt_roles,
                                       convert_materialized_view, exchange, watch_index,
                                       watch_key, require_same_key, send_away, exchange_rows,
                                       make_room_for, drop_spare_children, keep_backlog, do_chore}';
  -- Their queries are quick, but are costed high enough to be compiled.
  without_jit constant name[] := with_fixed_text || '{distribute, replicate, undistribute, add_shard,
                                                      begin_table_change, drop_spare_rows,
                                                      admit_shards, joining_shards,
                                                      begin_validation, scope_foreign_key,
                                                      drain_changes, refuse_undrained, ask_index}';
  -- Planning their queries costs more than running them, and the values make no difference.
  with_kept_plans constant name[] := '{export_map, install_map, catalog, distribute, replicate}';
  grantee text;
  f record;
BEGIN
  -- Default privileges may have given something away.
  FOR grantee IN
    SELECT 'PUBLIC' UNION
    SELECT a.grantee::regrole::text FROM pg_default_acl, aclexplode(defaclacl) a
    WHERE a.grantee <> 0 AND pg_get_userbyid(a.grantee) <> current_user
  LOOP
    EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA shoal FROM %1$s;'
                   'REVOKE ALL ON SEQUENCE shoal.task_id FROM %1$s;'
                   'REVOKE ALL ON ALL FUNCTIONS IN SCHEMA shoal FROM %1$s;'
                   'REVOKE ALL ON SCHEMA shoal, shoal_owners FROM %1$s', grantee);
  END LOOP;
  GRANT USAGE ON SCHEMA shoal TO PUBLIC;
  GRANT SELECT ON shoal.gate, shoal.sagas, shoal.own_warrant TO PUBLIC;

  FOR f IN SELECT oid::regprocedure AS signature, proname AS name FROM pg_proc
           WHERE pronamespace = 'shoal'::regnamespace
  LOOP
    IF f.name = ANY (for_users || for_queries || for_new_relations || for_routers || for_guards
                     || for_catalog_queries || for_moves || for_copies || for_tasks) THEN
      EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', f.signature);
    END IF;
    IF f.name = ANY (with_fixed_text) THEN
      EXECUTE format('ALTER FUNCTION %s SET DateStyle = ISO SET IntervalStyle = iso_8601 '
                     'SET extra_float_digits = 3 SET lc_monetary = "C" SET xmloption = content '
                     'SET array_nulls = on SET standard_conforming_strings = on '
                     'SET quote_all_identifiers = off', f.signature);
    END IF;
    IF f.name = ANY (without_jit) THEN
      EXECUTE format('ALTER FUNCTION %s SET jit = off', f.signature);
    END IF;
    IF f.name = ANY (with_kept_plans) THEN
      EXECUTE format('ALTER FUNCTION %s SET plan_cache_mode = force_generic_plan', f.signature);
    END IF;
    IF f.name = ANY (shoal.clock_functions()) THEN
      EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', f.signature);
    END IF;
  END LOOP;
END $$;
