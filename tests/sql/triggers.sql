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
-- @refused
INSERT INTO orders VALUES (1, 42);

CREATE POLICY own ON orders USING (customer_id IN (SELECT id FROM customers WHERE credit > 5));
SELECT id FROM orders;
CREATE POLICY other ON orders USING (EXISTS (SELECT FROM customers c WHERE c.id = orders.id));
-- @refused
SELECT id FROM orders;

-- Only the home shard would find the row, and add the column.
-- @refused
/* guarded */ DO $$ BEGIN IF EXISTS (SELECT FROM notes) THEN ALTER TABLE orders ADD x int; END IF; END $$;
DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_views WHERE viewname = 'v') THEN CREATE VIEW v AS SELECT * FROM notes; END IF;
END $$;
TABLE v;
