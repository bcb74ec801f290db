-- @include shop.sql
CREATE TABLE history (customer_id bigint, what text);
-- @cluster
SELECT shoal.distribute('history', 'customer_id');

CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.status := upper(NEW.status);
  INSERT INTO history VALUES (NEW.customer_id, TG_OP);
  RAISE NOTICE 'order % of %', NEW.id, NEW.customer_id USING HINT = 'from a trigger';
  RETURN NEW;
END $$;
CREATE TRIGGER remember BEFORE INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION remember();
INSERT INTO orders VALUES (1, 9);
INSERT INTO orders VALUES (0, 9), (42, 9), (2, 9);
UPDATE orders SET total = 1 WHERE id = 9;
TABLE history;
TABLE orders;
DROP TRIGGER remember ON orders;

CREATE FUNCTION doubled(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 2;
SELECT doubled(credit) FROM customers;
CREATE FUNCTION country_name(text) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT name FROM countries WHERE code = $1';
SELECT id, country_name(country) FROM customers;
CREATE PROCEDURE note(n int) LANGUAGE sql AS $$ INSERT INTO notes VALUES (n, 'called') $$;
CALL note(3);
DO $$ BEGIN INSERT INTO notes VALUES (4, 'done'); RAISE WARNING 'once'; END $$;
TABLE notes;

-- Code that runs on one shard sees only that shard's rows.
CREATE FUNCTION customer_count() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM customers';
-- @refusable
SELECT customer_count();
-- @refusable
DO $$ BEGIN UPDATE customers SET credit = 1; END $$;
-- @refused
ALTER TABLE notes ADD n bigint DEFAULT customer_count();
CREATE FUNCTION note_count() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM notes';
SELECT note_count();
-- @refusable
SELECT id, note_count() FROM customers;
TABLE customers;

-- A trigger finds only the rows that share its row's key.
CREATE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE customers c SET credit = (SELECT count(*) FROM orders o WHERE o.customer_id = c.id)
  WHERE c.id = coalesce(NEW.customer_id, OLD.customer_id);
  RETURN NULL;
END $$;
CREATE TRIGGER charge AFTER INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION charge();
INSERT INTO orders VALUES (1, 20), (0, 20), (42, 20);
DELETE FROM customers WHERE id = 3;
TABLE customers;
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN UPDATE customers SET credit = 0 WHERE id = NEW.id; RETURN NULL; END $$;
-- @refused
INSERT INTO orders VALUES (1, 42);
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN UPDATE customers SET credit = 0 WHERE id = 42; RETURN NULL; END $$;
-- @refused
INSERT INTO orders VALUES (1, 42);
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN UPDATE customers SET credit = 0 WHERE id <> NEW.customer_id; RETURN NULL; END $$;
-- @refused
INSERT INTO orders VALUES (1, 42);
CREATE FUNCTION reward(who bigint) RETURNS void LANGUAGE sql
  AS 'UPDATE customers SET credit = 7 WHERE id = who';
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM reward(NEW.id); RETURN NULL; END $$;
-- @refused
INSERT INTO orders VALUES (1, 42);
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM reward(NEW.customer_id); RETURN NULL; END $$;
INSERT INTO orders VALUES (1, 43), (0, 43);
TABLE customers;
CREATE TABLE log (id bigserial, customer_id bigint);
-- @cluster
SELECT shoal.distribute('log', 'customer_id');
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO log (customer_id) VALUES (NEW.customer_id); RETURN NULL; END $$;
INSERT INTO orders VALUES (1, 42);
TABLE log;

-- Values are followed through variables and SQL that is built at run time.
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE who bigint := NEW.customer_id; BEGIN
  IF NEW.id > 50 THEN who := NEW.id; END IF; PERFORM reward(who); RETURN NULL; END $$;
-- @refused
INSERT INTO orders VALUES (1, 44);
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE n int; BEGIN
  EXECUTE format('SELECT count(*) FROM %I', TG_TABLE_NAME) INTO n; RETURN NULL; END $$;
-- @refused
INSERT INTO orders VALUES (1, 44);
CREATE TRIGGER charge AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION charge();
-- @refused
INSERT INTO notes VALUES (44);
DROP TRIGGER charge ON notes;
CREATE OR REPLACE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE changed record; BEGIN
  changed := CASE WHEN TG_OP = 'DELETE' THEN OLD ELSE NEW END;
  EXECUTE format('UPDATE customers SET %I = 3 WHERE id = $1', 'credit') USING changed.customer_id;
  EXECUTE format('INSERT INTO %I VALUES ($1, %L)', 'history', TG_OP) USING changed.customer_id;
  RETURN NULL;
END $$;
INSERT INTO orders VALUES (1, 44), (0, 44), (42, 44);
DELETE FROM orders WHERE id = 44;
TABLE history;
TABLE customers;
DROP TRIGGER charge ON orders;

-- Each shard may fire a statement trigger only if the sum is the same as firing it once.
CREATE FUNCTION sum_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO history SELECT customer_id, 'batch' FROM added;
  UPDATE customers c SET credit = n
  FROM (SELECT customer_id, count(*) n FROM added GROUP BY 1) s WHERE c.id = s.customer_id;
  RETURN NULL;
END $$;
CREATE TRIGGER sum_up AFTER INSERT ON orders REFERENCING NEW TABLE AS added EXECUTE FUNCTION sum_up();
INSERT INTO orders VALUES (1, 45), (0, 45), (1, 46), (42, 45);
TABLE history;
TABLE customers;
CREATE OR REPLACE FUNCTION sum_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE NOTICE '% rows', (SELECT count(*) FROM added); RETURN NULL; END $$;
INSERT INTO orders VALUES (1, 47), (1, 48);
-- @refused
INSERT INTO orders VALUES (1, 49), (0, 49), (42, 49);
-- @refused
INSERT INTO orders SELECT id, 49 FROM notes;
UPDATE orders SET total = 2 WHERE id = 45;
CREATE OR REPLACE TRIGGER sum_up AFTER TRUNCATE ON orders EXECUTE FUNCTION sum_up();
-- @refused
TRUNCATE orders;
DROP TRIGGER sum_up ON orders;

-- Checks and defaults are judged as triggers are.
CREATE FUNCTION is_known(who bigint) RETURNS boolean LANGUAGE sql STABLE
  RETURN EXISTS (SELECT FROM customers WHERE id = who);
ALTER TABLE history ADD CHECK (is_known(customer_id)) NOT VALID;
INSERT INTO history VALUES (1), (0), (42);
-- @error 23514
INSERT INTO history VALUES (999);
ALTER TABLE history ALTER what SET DEFAULT is_known(1);
-- @refused
INSERT INTO history VALUES (0);

CREATE ROLE tenant;
GRANT SELECT ON orders, customers TO tenant;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON orders
  USING (customer_id = current_setting('app.tenant')::int AND is_known(customer_id));
SET ROLE tenant;
SET app.tenant = 42;
SELECT id FROM orders;
RESET ROLE;

CREATE POLICY own ON orders USING (customer_id IN (SELECT id FROM customers WHERE credit > 5));
SET ROLE tenant;
SELECT id FROM orders;
RESET ROLE;
CREATE POLICY other ON orders USING (EXISTS (SELECT FROM customers c WHERE c.id = orders.id));
SET ROLE tenant;
-- @refused
SELECT id FROM orders;
RESET ROLE;

-- Only the home shard would find the row, and add the column.
-- @refused
/* guarded */ DO $$ BEGIN IF EXISTS (SELECT FROM notes) THEN ALTER TABLE orders ADD x int; END IF; END $$;
DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_views WHERE viewname = 'v') THEN CREATE VIEW v AS SELECT * FROM notes; END IF;
END $$;
TABLE v;
