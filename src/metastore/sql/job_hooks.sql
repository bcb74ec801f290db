-- What particular kinds of job do besides moving keys. All run on home.
--
-- The first three are called until they return true. Each call is a transaction that has the cluster
-- lock alone and carries errands. If it changes placements or moves, it is a change to the catalog.

-- Comes before the waves are made, and may change the goals. An error of its own fails the job.
CREATE FUNCTION shoal.prepare_job(job bigint) RETURNS boolean LANGUAGE sql RETURN shoal.do_chore(job);

-- The first call is in the transaction that ends the job's waves.
CREATE FUNCTION shoal.finish_job(job bigint) RETURNS boolean LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.plan_salt_finish(job);
  SELECT shoal.finish_relocation(job);
END;

-- Likewise, for a job that has failed or has been cancelled.
CREATE FUNCTION shoal.abandon_job(job bigint) RETURNS boolean LANGUAGE sql
RETURN shoal.finish_job(job);

-- The job that undoes this one, or NULL if giving its keys back is enough.
CREATE FUNCTION shoal.revert_job(job bigint) RETURNS bigint LANGUAGE sql
RETURN coalesce(shoal.revert_salting(job), shoal.revert_relocation(job));
