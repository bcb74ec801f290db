-- From its second run on, a write of numbers goes to its shard as a prepared statement.
CREATE TABLE counters (id int PRIMARY KEY, small smallint, n int CHECK (n < 1000), at date);
-- @cluster
SELECT shoal.distribute('counters', 'id');
INSERT INTO counters VALUES (1, 1, 1, CURRENT_DATE);
INSERT INTO counters VALUES (2, 2, 2, CURRENT_DATE);
INSERT INTO counters VALUES (3, 3, 3, CURRENT_DATE);
-- @error 22003
INSERT INTO counters VALUES (4, 70000, 4, CURRENT_DATE);
-- @error 23505
INSERT INTO counters VALUES (1, 5, 5, CURRENT_DATE);
BEGIN;
UPDATE counters SET n = n + -5 WHERE id = 1;
UPDATE counters SET n = n + -6 WHERE id = 2;
UPDATE counters SET n = n + -7 WHERE id = 99;
UPDATE counters SET n = n + 1.5 WHERE id = 1;
UPDATE counters SET n = n + 2.5 WHERE id = 3;
DELETE FROM counters WHERE id = 98;
DELETE FROM counters WHERE id = 2;
COMMIT;
-- @error 23514
UPDATE counters SET n = n + 2000.5 WHERE id = 3;
UPDATE counters SET small = 1 WHERE id = 1;
-- @error 22003
UPDATE counters SET small = 70000 WHERE id = 99;
TABLE counters;

-- A trigger sees the client's own text.
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN RAISE NOTICE '%', current_query(); RETURN NULL; END $$;
CREATE TRIGGER told AFTER UPDATE ON counters FOR EACH ROW EXECUTE FUNCTION tell();
UPDATE counters SET n = n + 1 WHERE id = 1;
UPDATE counters SET n = n + 2 WHERE id = 1;
