-- Unique indexes without the shard key. Tenants 0, 1, 2, 3 and 42 lie on several shards.
CREATE TYPE plan AS ENUM ('free', 'paid');
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
CREATE TABLE users (
  id bigserial PRIMARY KEY, tenant int, email varchar(50) UNIQUE, nick text, gone boolean DEFAULT false,
  score numeric UNIQUE, plan plan, day date, "odd %s" text COLLATE blind UNIQUE, UNIQUE (plan, day));
CREATE UNIQUE INDEX one_nick ON users (lower(nick)) WHERE NOT gone;
-- @cluster
SELECT shoal.distribute('users', 'tenant');
INSERT INTO users (tenant, email, nick, score, plan, day, "odd %s") VALUES
  (0, 'a@x', 'Ann', 1.0, 'free', '2024-01-01', 'élan'), (1, 'b@x', 'Bob', 2, 'paid', '2024-01-01', NULL),
  (42, 'it''s "c",{\}', NULL, NULL, NULL, NULL, NULL), (NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  (2, NULL, NULL, NULL, 'free', NULL, NULL), (3, NULL, NULL, NULL, 'free', NULL, NULL);

-- @error 23505
INSERT INTO users (id, tenant, email) VALUES (100, 1, 'a@x');
-- @error 23505
INSERT INTO users (id, tenant, email) VALUES (100, NULL, 'it''s "c",{\}');
-- @error 23505
INSERT INTO users (id, tenant, nick) VALUES (100, 1, 'ANN');
-- @error 23505
INSERT INTO users (id, tenant, score) VALUES (100, 1, 1.000);
-- @error 23505
INSERT INTO users (id, tenant, plan, day) VALUES (100, 1, 'free', '2024-01-01');
-- @error 23505
INSERT INTO users (id, tenant, "odd %s") VALUES (100, 1, 'ELAN');
-- @error 23505
INSERT INTO users (id, tenant) VALUES (1, 1);
-- @error 23505
INSERT INTO users (id, tenant, email) VALUES (100, 0, 'twin'), (101, 1, 'twin');
-- @error 23505
INSERT INTO users (id, tenant) VALUES (100, 0), (100, 1);
-- @error 23505
INSERT INTO users (id, tenant, email) SELECT id + 100, 1, email FROM users WHERE tenant = 0;
-- @error 23505
UPDATE users SET email = 'a@x' WHERE tenant = 1;
-- @error 23505
UPDATE users SET id = 1 WHERE tenant = 1;
-- @error 23505
UPDATE users SET email = 'same' WHERE tenant IN (0, 1);

-- The sequence reaches an id that was given by hand.
INSERT INTO users (id, tenant) VALUES (7, 0);
-- @error 23505
INSERT INTO users (tenant) VALUES (1);
INSERT INTO users (tenant) VALUES (1) RETURNING id;

-- A value is free again once its row has let go of it.
INSERT INTO users (id, tenant, nick, gone) VALUES (100, 1, 'ann', true);
-- @error 23505
UPDATE users SET gone = false WHERE tenant = 1;
UPDATE users SET gone = true, email = 'old@x' WHERE tenant = 0 AND id = 1;
UPDATE users SET gone = false, email = 'a@x' WHERE tenant = 1 AND id = 100;
DELETE FROM users WHERE email = 'b@x';
INSERT INTO users (id, tenant, email) VALUES (2, 42, 'b@x');
BEGIN;
SAVEPOINT one;
INSERT INTO users (id, tenant, email) VALUES (200, 0, 'undone');
ROLLBACK TO one;
INSERT INTO users (id, tenant, email) VALUES (200, 1, 'undone');
SAVEPOINT two;
-- @error 23505
INSERT INTO users (id, tenant, email) VALUES (201, 0, 'undone');
ROLLBACK TO two;
COMMIT;
SELECT * FROM users ORDER BY id;

-- Neither a disabled trigger nor the replica role lifts a unique index.
ALTER TABLE users DISABLE TRIGGER ALL;
SET session_replication_role = replica;
-- @error 23505
INSERT INTO users (id, tenant, email) VALUES (300, 0, 'undone');
RESET session_replication_role;
ALTER TABLE users ENABLE TRIGGER ALL;

-- The table's own triggers fire once, and decide the value.
CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  RAISE NOTICE 'tidying %', NEW.email; NEW.email := lower(NEW.email); RETURN NEW; END $$;
CREATE TRIGGER tidy BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION tidy();
-- @error 23505
INSERT INTO users (id, tenant, email) VALUES (300, 0, 'UNDONE');
DROP TRIGGER tidy ON users;

-- Changes to the schema.
ALTER TABLE users RENAME email TO mail;
ALTER TABLE users ALTER mail TYPE text USING upper(mail), DROP score, DROP day;
-- @error 23505
INSERT INTO users (id, tenant, mail) VALUES (300, 0, 'UNDONE');
INSERT INTO users (id, tenant, mail) VALUES (300, 0, 'undone');
-- @error 23505
CREATE UNIQUE INDEX ON users (lower(mail));
BEGIN;
-- @error 23505
ALTER TABLE users ALTER mail TYPE text USING lower(mail);
ROLLBACK;
REINDEX INDEX CONCURRENTLY users_email_key;
-- @error 23505
INSERT INTO users (id, tenant, mail) VALUES (301, 1, 'undone');
ALTER TABLE users DROP CONSTRAINT users_email_key;
INSERT INTO users (id, tenant, mail) VALUES (301, 1, 'undone');
-- @error 23505
ALTER TABLE users ADD UNIQUE (mail);
-- @error 23505
CREATE UNIQUE INDEX CONCURRENTLY one_mail ON users (mail);
SET client_min_messages = warning;
DROP INDEX IF EXISTS one_mail;
DELETE FROM users WHERE id = 301;
CREATE UNIQUE INDEX CONCURRENTLY one_mail ON users (mail);
-- @error 23505
INSERT INTO users (id, tenant, mail) VALUES (301, 1, 'undone');
TRUNCATE users;
INSERT INTO users (id, tenant, mail) VALUES (301, 1, 'undone');

CREATE TABLE seats (tenant int, seat int UNIQUE NULLS NOT DISTINCT, code uuid PRIMARY KEY);
-- @cluster
SELECT shoal.distribute('seats', 'tenant');
INSERT INTO seats SELECT n, nullif(n, 0), md5(n::text)::uuid FROM generate_series(0, 50) n;
-- @error 23505
INSERT INTO seats VALUES (1, NULL, md5('')::uuid);
-- @error 23505
INSERT INTO seats VALUES (1, -1, md5('0')::uuid);
-- One statement hands values from shard to shard.
UPDATE seats SET seat = seat - 1;
-- @error 23505
INSERT INTO seats VALUES (0, 0, md5('')::uuid);
INSERT INTO seats VALUES (0, 50, md5('')::uuid);

CREATE TABLE events (tenant int, id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
-- @cluster
SELECT shoal.distribute('events', 'tenant');
CREATE TABLE events_all PARTITION OF events DEFAULT;
INSERT INTO events VALUES (0, 1, '2024-01-01'), (1, 1, '2024-01-02');
-- @error 23505
INSERT INTO events VALUES (1, 1, '2024-01-01');

-- Rows that trade shards in one statement.
CREATE TABLE twins (id serial, tenant int, email text UNIQUE, UNIQUE NULLS NOT DISTINCT (id));
CREATE TABLE pairs (id serial PRIMARY KEY, tenant int);
-- @cluster
SELECT shoal.distribute('twins', 'tenant'), shoal.distribute('pairs', 'tenant');
INSERT INTO twins (tenant, email) VALUES (0, 'a'), (1, 'b');
INSERT INTO pairs (tenant) VALUES (0), (1);
-- @error 23505
UPDATE twins SET tenant = 1 - tenant, email = 'z';
-- @error 23505
UPDATE pairs SET tenant = 1 - tenant, id = 99;
UPDATE twins SET tenant = 1 - tenant;
UPDATE pairs SET tenant = 1 - tenant;
ALTER TABLE twins ALTER id DROP NOT NULL;
INSERT INTO twins VALUES (NULL, 0);
-- @error 23505
INSERT INTO twins VALUES (NULL, 1);

-- A deferred trigger's rows get their entries at the commit.
CREATE FUNCTION add_twin() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO twins VALUES (NEW.id, NEW.tenant, 'late'); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER add_twin AFTER INSERT ON pairs INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION add_twin();
INSERT INTO pairs (tenant) VALUES (0);
-- @error 23505
INSERT INTO twins VALUES (77, 1, 'late');
SELECT * FROM twins ORDER BY id;

-- An owner who is no superuser, and a role that may not read the value.
CREATE ROLE keeper;
CREATE ROLE clerk;
ALTER TABLE seats OWNER TO keeper;
GRANT INSERT ON seats TO clerk;
SET ROLE clerk;
INSERT INTO seats VALUES (0, 51, md5('a')::uuid);
-- @error 23505
INSERT INTO seats VALUES (1, 51, md5('b')::uuid);
SET ROLE keeper;
-- @error 23505
INSERT INTO seats VALUES (1, 51, md5('b')::uuid);
RESET ROLE;
