-- Updates of the shard key. Tenants 1 to 8 lie on all four shards.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE tenants (id int PRIMARY KEY, name text);
CREATE TABLE orders (
  id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, tenant int REFERENCES tenants ON UPDATE CASCADE,
  code text UNIQUE, gone int, total float8, twice float8 GENERATED ALWAYS AS (total * 2) STORED,
  moods mood[], at timestamptz, edits int DEFAULT 0, UNIQUE (tenant, id));
ALTER TABLE orders DROP gone;
CREATE TABLE lines (
  tenant int, order_id int, n int, PRIMARY KEY (tenant, n),
  FOREIGN KEY (tenant, order_id) REFERENCES orders (tenant, id) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE notes (
  tenant int, order_id int, body text,
  FOREIGN KEY (tenant, order_id) REFERENCES orders (tenant, id) MATCH FULL INITIALLY DEFERRED);
-- @cluster
SELECT shoal.distribute('tenants', 'id'), shoal.distribute('orders', 'tenant'),
       shoal.distribute('lines', 'tenant'), shoal.distribute('notes', 'tenant');
INSERT INTO tenants SELECT n, 't' || n FROM generate_series(1, 8) n;
INSERT INTO orders (tenant, code, total, moods, at) VALUES
  (1, 'a', 0.1 + 0.2::float8, '{sad,NULL}', '2024-01-02 03:04+05'), (2, 'it''s "b",{\}', 1 / 3::float8, '{}', NULL),
  (3, NULL, NULL, NULL, NULL), (4, 'd', 4, NULL, NULL), (5, 'e', 5, NULL, NULL), (6, 'f', 6, NULL, NULL);
INSERT INTO lines VALUES (1, 1, 1), (1, 1, 2), (2, 2, 3), (3, 3, 4);

CREATE FUNCTION count_edit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.edits := OLD.edits + 1; RETURN NEW; END $$;
CREATE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired on %', TG_OP; END $$;
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'orders: % to %', OLD.tenant, NEW.tenant; RETURN NEW; END $$;
CREATE TRIGGER counts BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION count_edit();
CREATE TRIGGER tells AFTER UPDATE ON orders FOR EACH ROW WHEN (new.id = 1) EXECUTE FUNCTION tell();
CREATE TRIGGER forbids BEFORE INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION forbid();

SET extra_float_digits = -3;
SET DateStyle = 'SQL, DMY';
UPDATE orders SET tenant = 2 WHERE tenant = 1;
UPDATE orders SET tenant = 3 WHERE tenant = 2 AND id = 1 RETURNING *;
UPDATE orders SET tenant = 4 WHERE code = 'a';
RESET ALL;
UPDATE orders SET tenant = tenant + 1 RETURNING id, tenant, edits;
UPDATE orders SET tenant = tenant WHERE id = 2;
UPDATE orders o SET tenant = t.id FROM tenants t WHERE t.name = 't8' AND o.id = 2 RETURNING o.tenant, t.name;
UPDATE orders o SET tenant = t.id - 2 FROM tenants t WHERE t.id = o.tenant AND o.id > 3;
UPDATE orders SET tenant = 1 WHERE tenant = 8 RETURNING (SELECT name FROM tenants WHERE id = tenant);
WITH moved AS (UPDATE orders SET tenant = 7 WHERE tenant = 1 RETURNING id, tenant)
SELECT m.id, t.name FROM moved m JOIN tenants t ON t.id = m.tenant;
UPDATE orders SET tenant = NULL WHERE id = 6;
TABLE orders;
TABLE lines;
SELECT t.id, o.id, l.n FROM tenants t JOIN orders o ON o.tenant = t.id LEFT JOIN lines l ON (l.tenant, l.order_id) = (o.tenant, o.id);
SELECT id FROM orders WHERE code = 'a';

-- Constraints hold on the new shard.
-- @error 23503
UPDATE orders SET tenant = 99 WHERE id = 5;
-- @error 23503
UPDATE lines SET tenant = 1 WHERE n = 3;
UPDATE lines SET tenant = 5, order_id = 1 WHERE n = 3;
INSERT INTO lines VALUES (7, 2, 1);
-- @error 23505
UPDATE lines SET tenant = 5, order_id = 1 WHERE tenant = 7;
-- @error 23505
UPDATE orders SET tenant = 1, code = 'a' WHERE id = 5;
UPDATE tenants SET id = id + 100 WHERE id > 3;
SELECT t.id, o.id, l.n FROM tenants t JOIN orders o ON o.tenant = t.id LEFT JOIN lines l ON (l.tenant, l.order_id) = (o.tenant, o.id);

-- A deferred key lets parent and child move in either order.
INSERT INTO notes VALUES (105, 1, 'n');
BEGIN;
UPDATE notes SET tenant = 1;
UPDATE orders SET tenant = 1 WHERE id = 1;
COMMIT;
BEGIN;
UPDATE orders SET tenant = 2 WHERE id = 1;
UPDATE notes SET tenant = 2;
SAVEPOINT s;
UPDATE notes SET tenant = 3;
-- @error 23503
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK TO s;
COMMIT;
BEGIN;
UPDATE notes SET tenant = 1;
-- @error 23503
COMMIT;
-- @error 23503
UPDATE notes SET tenant = NULL;
-- @error 23503
UPDATE orders SET tenant = 1 WHERE id = 1;
TABLE notes;

-- Other ways to a new key.
CREATE TABLE words (k text, n int, v int, PRIMARY KEY (k, n));
-- @cluster
SELECT shoal.distribute('words', 'k');
INSERT INTO words SELECT chr(96 + n), n, 0 FROM generate_series(1, 8) n;
INSERT INTO words VALUES ('a', 1), ('b', 2), ('z', 9) ON CONFLICT (k, n) DO UPDATE SET k = words.k || 'x' RETURNING *;
INSERT INTO words VALUES ('c', 3) ON CONFLICT (k, n) DO UPDATE SET k = 'é' RETURNING *;
MERGE INTO words w USING (VALUES ('d', 'q'), ('e', 'r'), ('y', 's')) s (old, new) ON w.k = s.old
WHEN MATCHED THEN UPDATE SET k = s.new WHEN NOT MATCHED THEN INSERT VALUES (s.old, 10);
CREATE VIEW some_words AS SELECT k AS word, n FROM words WHERE n < 8;
UPDATE some_words SET word = upper(word);
UPDATE words SET (k, v) = (SELECT 'pair', 2) WHERE n = 8;
CREATE FUNCTION rekey() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.k := 'k' || NEW.v; RETURN NEW; END $$;
CREATE TRIGGER rekeys BEFORE UPDATE ON words FOR EACH ROW EXECUTE FUNCTION rekey();
UPDATE words SET v = 1 WHERE k = 'z' RETURNING k;
UPDATE words SET v = n + 1;
SELECT * FROM words WHERE k IN ('k2', 'k3', 'k4');
SELECT k, count(*) FROM words GROUP BY k;

CREATE TABLE parts (k int, n int) PARTITION BY RANGE (k);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE high (n int, k int);
ALTER TABLE parts ATTACH PARTITION high DEFAULT;
-- @cluster
SELECT shoal.distribute('parts', 'k');
INSERT INTO parts SELECT n, n FROM generate_series(1, 12) n;
UPDATE parts SET k = k + 5;
UPDATE low SET k = 0;
SELECT tableoid::regclass, * FROM parts WHERE k IN (0, 10, 11, 17);

-- A role needs no right to insert or delete, and policies judge the update alone.
CREATE ROLE keeper;
CREATE ROLE editor;
ALTER TABLE parts OWNER TO keeper;
ALTER TABLE low OWNER TO keeper;
ALTER TABLE high OWNER TO keeper;
GRANT SELECT, UPDATE ON parts TO editor;
ALTER TABLE parts ENABLE ROW LEVEL SECURITY;
CREATE POLICY reads ON parts FOR SELECT USING (true);
CREATE POLICY edits ON parts FOR UPDATE USING (n > 6) WITH CHECK (k < 50);
SET ROLE editor;
UPDATE parts SET k = k + 20;
-- @error 42501
UPDATE parts SET k = 50;
RESET ROLE;
SELECT k, sum(n) FROM parts GROUP BY k;

-- This trigger would look for the new tenant on the old one's shard.
CREATE FUNCTION touch_tenant() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN /* don't */ UPDATE tenants SET name = NULL WHERE id = NEW.tenant; /* won't */ RETURN NULL; END $$;
CREATE TRIGGER touches AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION touch_tenant();
-- @refused
UPDATE orders SET tenant = tenant % 3 + 1 WHERE id > 1;
DROP TRIGGER touches ON orders;
ALTER TABLE orders ENABLE ALWAYS TRIGGER forbids;
-- @refused
UPDATE orders SET tenant = tenant % 3 + 1 WHERE id > 1;
ALTER TABLE parts ADD UNIQUE (k, n) DEFERRABLE;
-- @refused
UPDATE parts SET k = k + 1;

-- A move neither shows hidden values nor passes a view's check by.
CREATE TABLE safes (id int PRIMARY KEY, tenant int, secret text, UNIQUE (tenant, secret));
-- @cluster
SELECT shoal.distribute('safes', 'tenant');
INSERT INTO safes VALUES (1, 0, 'hush'), (2, 1, 'hush');
CREATE ROLE porter;
GRANT SELECT (id), UPDATE (tenant) ON safes TO porter;
SET ROLE porter;
-- @error 23505
UPDATE safes SET tenant = 1 WHERE id = 1;
RESET ROLE;
CREATE VIEW lone_safes AS SELECT * FROM safes s
WHERE NOT EXISTS (SELECT FROM safes o WHERE o.tenant = s.tenant AND o.id <> s.id) WITH CHECK OPTION;
-- @refused
UPDATE lone_safes SET tenant = 42 WHERE id = 1;
