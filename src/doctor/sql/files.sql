-- The lines of the server's configuration files that it has not taken.
SELECT false,
       format('line %s of %s has no effect: %s', f.sourceline, f.sourcefile, concat_ws(': ', name, error)),
       CASE WHEN context = 'postmaster' THEN 'Check the value, and restart the server.'
            ELSE 'Correct or remove the line, or the server will not start again.' END
FROM pg_file_settings f LEFT JOIN pg_settings USING (name)
WHERE error IS NOT NULL AND source IS DISTINCT FROM 'command line'
