-- Keeps rows that were gathered from other regions out of a shard's temporary files.

-- PostgreSQL may use `kilobytes` for each sort, hash or store, and fails rather than write a file.
-- That holds until shoal.allow_spills, or if it `lasts`, until the transaction ends.
CREATE FUNCTION shoal.forbid_spills(kilobytes int, lasts boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT has_parameter_privilege('temp_file_limit', 'SET') THEN
    PERFORM shoal.fail('42501', 'cannot keep the gathered rows of a geo keyspace off this shard''s disk',
      format('Run GRANT SET ON PARAMETER temp_file_limit TO %I on every shard.', current_user));
  ELSIF lasts OR coalesce(current_setting('shoal.before_spills', true), '') = '' THEN
    PERFORM set_config('shoal.before_spills', CASE WHEN lasts THEN '{}' ELSE
      ARRAY[current_setting('work_mem'), current_setting('temp_file_limit')]::text END, true);
  END IF;
  PERFORM set_config('work_mem', kilobytes::text, true)
  WHERE pg_size_bytes(current_setting('work_mem')) / 1024 < kilobytes;
  PERFORM set_config('temp_file_limit', '0', true);
END $$;

-- Anyone can write the saved values, so a role that may not set the limit gets its default.
CREATE FUNCTION shoal.allow_spills() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  saved text[] := nullif(current_setting('shoal.before_spills', true), '');
BEGIN
  IF cardinality(saved) > 0 AND current_setting('temp_file_limit') = '0' THEN
    IF set_config('work_mem', NULL, true) <> saved[1] THEN
      PERFORM set_config('work_mem', saved[1], true);
    END IF;
    IF set_config('temp_file_limit', NULL, true) <> saved[2]
       AND has_parameter_privilege(session_user, 'temp_file_limit', 'SET') THEN
      PERFORM set_config('temp_file_limit', saved[2], true);
    END IF;
    PERFORM set_config('shoal.before_spills', '', true);
  END IF;
END $$;
