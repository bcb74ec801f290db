-- Code that runs on a shard which a row has left. Keys 2 and 4 share a shard; 3 and 8 have others.
CREATE TABLE orders (id int PRIMARY KEY, tenant int, n int DEFAULT 0);
CREATE TABLE lines (id int PRIMARY KEY, tenant int, order_id int REFERENCES orders INITIALLY DEFERRED, n int);
CREATE TABLE parcels (id int PRIMARY KEY, tenant int, orders int DEFAULT 0);
-- @cluster
SELECT shoal.distribute('orders', 'tenant'), shoal.distribute('lines', 'tenant'),
       shoal.distribute('parcels', 'tenant');
-- @cluster
SELECT shoal.scope_foreign_key('lines', 'lines_order_id_fkey', 'tenant');
INSERT INTO orders VALUES (1, 4), (2, 4);
INSERT INTO parcels VALUES (1, 4), (2, 4);

-- A table's name is no reading of it.
CREATE FUNCTION mention() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE one orders; two lines%ROWTYPE; BEGIN
  /* It's not FROM lines */ NEW.orders := OLD.orders + 1; -- Nor FROM orders
  IF NEW.id IS DISTINCT FROM OLD.id OR TG_TABLE_NAME = 'orders' THEN RAISE 'update lines'; END IF;
  SELECT g INTO one.n FROM generate_series(1, NEW.orders) g; RETURN NEW; END $$;
CREATE TRIGGER mentions BEFORE UPDATE ON parcels FOR EACH ROW EXECUTE FUNCTION mention();
UPDATE parcels SET tenant = 8 WHERE id = 2 RETURNING *;
CREATE VIEW "All orders" AS SELECT * FROM orders;
CREATE FUNCTION "Order count"(t int) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM "All orders" WHERE tenant = t';
CREATE OR REPLACE FUNCTION mention() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN /* ' */ NEW.orders := "Order count"(NEW.tenant); /* ' */ RETURN NEW; END $$;
-- @refused
UPDATE parcels SET tenant = 4 WHERE id = 2;
DROP TRIGGER mentions ON parcels;

-- A deferred trigger fires on the shard where its row was.
CREATE FUNCTION balance() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF (SELECT sum(n) FROM lines WHERE order_id = NEW.order_id) <> 0 THEN RAISE 'unbalanced'; END IF; RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER balances AFTER INSERT ON lines INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION balance();
BEGIN;
INSERT INTO lines VALUES (1, 4, 1, 5);
SAVEPOINT moving;
-- @refused
UPDATE orders SET tenant = 3 WHERE id = 1;
ROLLBACK TO moving;
-- @refused
UPDATE lines SET tenant = 3 WHERE id = 1;
ROLLBACK TO moving;
UPDATE parcels SET tenant = 3 WHERE id = 2;
-- @error P0001
COMMIT;
DROP TRIGGER balances ON lines;

-- So does one that the moving statement fires for another row.
CREATE FUNCTION count_parcels() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  UPDATE orders SET n = (SELECT count(*) FROM parcels WHERE tenant = NEW.tenant) WHERE tenant = NEW.tenant; RETURN NULL; END $$;
CREATE TRIGGER counts AFTER INSERT ON parcels FOR EACH ROW EXECUTE FUNCTION count_parcels();
-- @refused
INSERT INTO parcels VALUES (2, 4), (3, 4) ON CONFLICT (id) DO UPDATE SET tenant = excluded.tenant;
UPDATE parcels SET tenant = 4 WHERE id = 2;
DROP TRIGGER counts ON parcels;
SELECT * FROM parcels;

-- Code that changes a key must name the key wherever it uses that table.
CREATE FUNCTION by_id(a int, b int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE i int; BEGIN
  UPDATE parcels SET tenant = b WHERE tenant = a AND id = 1 RETURNING id INTO i; RETURN (SELECT count(*) FROM parcels WHERE id = i); END $$;
CREATE FUNCTION id_first(a int, b int) RETURNS void LANGUAGE plpgsql AS $$ DECLARE i int := (SELECT min(id) FROM parcels WHERE tenant = a); BEGIN
  UPDATE parcels SET tenant = b WHERE id = i; UPDATE parcels SET orders = 7 WHERE id = i; END $$;
CREATE FUNCTION by_key(a int, b int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
  UPDATE parcels SET tenant = b WHERE tenant = a AND id = 1; RETURN (SELECT count(*) FROM parcels WHERE tenant = a); END $$;
CREATE FUNCTION bump(a int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE i int := (SELECT min(id) FROM parcels WHERE tenant = a); BEGIN
  UPDATE parcels SET orders = orders + 1 WHERE id = i; RETURN (SELECT orders FROM parcels WHERE id = i); END $$;
-- @cluster
SELECT shoal.route_function(f, 'a') FROM unnest('{by_id, id_first, by_key, bump}'::regproc[]) f;
-- @refused
SELECT by_id(4, 8);
-- @refused
SELECT id_first(4, 8);
SELECT by_key(4, 8);
-- @refused
SELECT by_key(tenant, 3) FROM orders;

-- A trigger may change the key for it.
CREATE FUNCTION rekey() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.tenant := OLD.tenant; RETURN NEW; END $$;
CREATE TRIGGER rekeys BEFORE UPDATE ON parcels FOR EACH ROW EXECUTE FUNCTION rekey();
SELECT bump(8);
CREATE OR REPLACE FUNCTION rekey() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.tenant := 3; RETURN NEW; END $$;
-- @refused
SELECT bump(8);

-- Here one trigger moves the row, and another looks for it.
CREATE FUNCTION hand_over() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE orders SET tenant = NEW.n WHERE tenant = NEW.tenant AND id = 2; RETURN NULL; END $$;
CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE orders SET n = 100 WHERE id = NEW.order_id; RETURN NULL; END $$;
CREATE TRIGGER hands_over AFTER INSERT ON lines FOR EACH ROW EXECUTE FUNCTION hand_over();
CREATE TRIGGER marks AFTER INSERT ON lines FOR EACH ROW EXECUTE FUNCTION mark();
-- @refused
INSERT INTO lines VALUES (1, 4, 2, 8);
DROP TRIGGER marks ON lines;
-- @refused
INSERT INTO lines VALUES (1, 4, NULL, 8), (2, 8, NULL, 3);
CREATE OR REPLACE FUNCTION hand_over() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  EXECUTE format('UPDATE orders SET %I = $1 WHERE id = $2', 'tenant') USING NEW.n, NEW.order_id; RETURN NULL; END $$;
CREATE PROCEDURE add_line(a int, b int) LANGUAGE sql AS 'INSERT INTO lines VALUES (b, a, 2, b)';
-- @cluster
SELECT shoal.route_function('add_line(int, int)', 'a');
CALL add_line(4, 4);
-- @refused
CALL add_line(4, 8);
SELECT * FROM orders;
SELECT * FROM parcels;
