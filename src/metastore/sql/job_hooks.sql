-- What particular kinds of job do besides moving keys. All run on home.

-- Called until it returns true, before the waves are made, and may add goals. Each call is a
-- transaction through which errands are carried. An error of the job's own fails it.
CREATE FUNCTION shoal.prepare_job(job bigint) RETURNS boolean LANGUAGE sql RETURN true;

-- Part of the change to the catalog that ends a job's switching, or that gives the job up. Its
-- outcome is set by then.
CREATE FUNCTION shoal.finish_job(job bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
END $$;

-- The job that undoes this one, or NULL if giving its keys back is enough.
CREATE FUNCTION shoal.revert_job(job bigint) RETURNS bigint LANGUAGE sql RETURN NULL::bigint;
