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
CREATE FUNCTION note_count() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM notes';
SELECT note_count();
-- @refusable
SELECT id, note_count() FROM customers;
TABLE customers;
