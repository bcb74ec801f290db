CREATE TABLE items (id serial PRIMARY KEY, tenant int, label text);
CREATE TABLE audit (id bigserial PRIMARY KEY, tenant int, what text);
CREATE TABLE jobs (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, tenant int, audit bigint);
CREATE SEQUENCE labels MAXVALUE 1000;
CREATE FUNCTION label() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN NEW.label := 'no. ' || nextval('labels'); RETURN NEW; END $$;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE noted bigint; BEGIN
  INSERT INTO audit (tenant, what) VALUES (NEW.tenant, TG_OP) RETURNING id INTO noted; INSERT
  INTO jobs (tenant, audit) VALUES (NEW.tenant, noted), (NEW.tenant, -noted); RETURN NULL; END $$;
CREATE TRIGGER label BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION label();
CREATE TRIGGER note AFTER INSERT OR UPDATE ON items FOR EACH ROW EXECUTE FUNCTION note();
-- @cluster
SELECT shoal.distribute('items', 'tenant'), shoal.distribute('audit', 'tenant'),
  shoal.distribute('jobs', 'tenant');

INSERT INTO items (tenant) VALUES (0) RETURNING *;
INSERT INTO items (tenant) VALUES (1) RETURNING *;
SELECT lastval(), currval('audit_id_seq'), currval('items_id_seq');
INSERT INTO items (tenant) VALUES (42), (42) RETURNING *;
INSERT INTO items (tenant) VALUES (-1) RETURNING *;
INSERT INTO audit (tenant, what) VALUES (7, 'by hand') RETURNING id;
BEGIN ISOLATION LEVEL REPEATABLE READ;
UPDATE items SET label = 'new' WHERE tenant = 42;
SAVEPOINT before;
UPDATE items SET label = 'undone' WHERE tenant = 1;
ROLLBACK TO before;
UPDATE items SET label = 'kept' WHERE tenant = 1;
COMMIT;

SELECT setval('labels', 500), setval('jobs_id_seq', 600);
ALTER SEQUENCE audit_id_seq RESTART 700;
INSERT INTO items (tenant) VALUES (1) RETURNING *;
ALTER TABLE jobs ALTER id RESTART 800;
INSERT INTO items (tenant) VALUES (42) RETURNING *;
INSERT INTO jobs OVERRIDING SYSTEM VALUE VALUES (-2147483648, 42);
TABLE audit;
TABLE jobs;

-- Only calls are redirected, and users' casts do not run.
CREATE OR REPLACE FUNCTION label() RETURNS trigger LANGUAGE plpgsql AS $f$ DECLARE n int; BEGIN
  EXECUTE 'SELECT nextval(''labels'') + length(''a nextval('')' INTO n; /* it's */ NEW.label :=
  concat(n, ' nextval(x)', E'\' nextval(', $q$ ' nextval($q$, -- isn't
  NEXTVAL ('labels')); RETURN NEW; END $f$;
CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION shout(mood) RETURNS json LANGUAGE plpgsql AS 'BEGIN RAISE ''cast''; END';
CREATE CAST (mood AS json) WITH FUNCTION shout;
ALTER TABLE jobs ADD mood mood DEFAULT 'calm';
INSERT INTO items (tenant) VALUES (42) RETURNING *;

TRUNCATE items, audit, jobs RESTART IDENTITY;
INSERT INTO items (tenant) VALUES (1);
TABLE jobs;

-- A trigger recalls its own draws, and the id of a lone row.
CREATE OR REPLACE FUNCTION label() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF NEW.label = 'own' THEN NEW.label := concat(currval('items_id_seq'), ' ', lastval()); END IF;
  RETURN NEW; END $$;
CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE last bigint; BEGIN
  INSERT INTO audit (tenant) VALUES (NEW.tenant); INSERT INTO jobs (tenant) VALUES (NEW.tenant); last
  := lastval(); INSERT INTO audit (tenant, what) VALUES (NEW.tenant, concat_ws(' ', last,
  currval('jobs_id_seq'))); RETURN NULL; END $$;
SELECT setval('audit_id_seq', 100), setval('jobs_id_seq', 200);
INSERT INTO items (tenant, label) VALUES (0, 'own') RETURNING *;
INSERT INTO items (tenant, label) VALUES (1, 'own') RETURNING *;
SELECT lastval(), currval('items_id_seq'), currval('audit_id_seq');
INSERT INTO items (tenant) VALUES (0), (42), (42);
UPDATE items SET label = 'new' WHERE tenant = 42;
SELECT lastval(), currval('jobs_id_seq');
TABLE audit;
-- @refused
INSERT INTO items (tenant, label) VALUES (0, 'own'), (0, 'own');
-- @refused
INSERT INTO items (tenant, label) VALUES (1, 'own'), (1, 'own');
-- @refused
INSERT INTO items VALUES (-1, 1, 'own');
