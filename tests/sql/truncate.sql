CREATE TABLE counted (k int);
CREATE TABLE log (n bigint);
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int PRIMARY KEY REFERENCES parent);
CREATE TABLE grandchild (id int REFERENCES child);
CREATE TABLE parts (k int) PARTITION BY LIST (k);
CREATE TABLE part PARTITION OF parts DEFAULT;
-- @cluster
SELECT shoal.distribute('counted', 'k'), shoal.distribute('parts', 'k');
INSERT INTO counted SELECT generate_series(1, 9);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO log VALUES (1); RETURN NULL; END $$;
CREATE FUNCTION clear() RETURNS void LANGUAGE plpgsql AS $$ BEGIN TRUNCATE parent CASCADE; END $$;
CREATE TRIGGER note AFTER TRUNCATE ON grandchild EXECUTE FUNCTION note();
CREATE TRIGGER note AFTER TRUNCATE ON part EXECUTE FUNCTION note();
TRUNCATE parent CASCADE;
TABLE log;

-- The triggers of the tables that it reaches count as the named table's do.
-- @refused
TRUNCATE parts;
CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO log SELECT count(*) FROM counted; RETURN NULL; END $$;
-- @refused
TRUNCATE parent CASCADE;
-- @refused
SELECT clear();
INSERT INTO parent VALUES (1), (2);
DELETE FROM parent WHERE id > 0;
-- @cluster
SELECT shoal.distribute('parent', 'id'), shoal.distribute('child', 'id'),
  shoal.distribute('grandchild', 'id');
INSERT INTO parent VALUES (3), (4), (5);
-- @refused
TRUNCATE parent CASCADE;
ALTER TABLE grandchild DISABLE TRIGGER note;
TRUNCATE parent CASCADE;
TABLE parent;
TABLE log;
