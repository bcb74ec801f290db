-- Joins along a tenant-local key that rows have broken. Tenants 0, 1, -1 and 42 are on different
-- shards.
CREATE TABLE tenants (id int PRIMARY KEY);
CREATE TABLE orders (id int PRIMARY KEY, tenant int REFERENCES tenants, total int);
CREATE TABLE lines (id int PRIMARY KEY, tenant int REFERENCES tenants,
  order_id int REFERENCES orders INITIALLY DEFERRED);
CREATE TABLE notes (tenant int REFERENCES tenants, order_id int REFERENCES orders ON DELETE CASCADE);
CREATE VIEW joined AS
SELECT o.id, o.tenant, l.id AS line FROM orders o JOIN lines l ON l.order_id = o.id;
-- @cluster
SELECT shoal.distribute('tenants', 'id'), shoal.distribute('orders', 'tenant'),
  shoal.distribute('lines', 'tenant'), shoal.distribute('notes', 'tenant');
INSERT INTO tenants VALUES (0), (1), (-1), (42);
INSERT INTO orders VALUES (1, 0), (2, 1), (3, -1);
INSERT INTO lines VALUES (1, 0, 1), (2, 1, 2), (3, 1, 2);
PREPARE of_tenant AS SELECT * FROM joined WHERE tenant = $1;
EXECUTE of_tenant(42);

-- The parent goes ahead of its children.
BEGIN;
UPDATE orders SET tenant = 42 WHERE id = 2;
TABLE joined;
EXECUTE of_tenant(42);
UPDATE lines SET tenant = o.tenant FROM orders o WHERE o.id = order_id AND lines.tenant <> o.tenant;
COMMIT;

-- A child goes ahead, is born elsewhere, or comes before its parent.
BEGIN;
SAVEPOINT start;
UPDATE lines SET tenant = -1 WHERE id = 1;
TABLE joined;
ROLLBACK TO start;
INSERT INTO lines VALUES (4, 0, 3);
SAVEPOINT later;
ROLLBACK TO later;
TABLE joined;
ROLLBACK TO start;
INSERT INTO lines VALUES (4, 0, 9), (5, 1, 9);
SELECT a.id, b.id FROM lines a JOIN lines b USING (order_id);
INSERT INTO orders VALUES (9, 42);
TABLE joined;
ROLLBACK TO start;
DELETE FROM orders WHERE id = 1;
INSERT INTO orders VALUES (1, -1);
TABLE joined;
ROLLBACK;

-- With the checks off.
ALTER TABLE lines DISABLE TRIGGER ALL;
INSERT INTO lines VALUES (4, 0, 3);
ALTER TABLE lines ENABLE TRIGGER ALL;
TABLE joined;
DELETE FROM lines WHERE id = 4;
SET session_replication_role = replica;
INSERT INTO notes VALUES (1, 7) RETURNING *;
RESET session_replication_role;
INSERT INTO orders VALUES (7, 42);
SELECT o.id FROM orders o JOIN notes n ON n.order_id = o.id;
DELETE FROM notes;

-- A trigger that follows the key can only look on its own shard.
CREATE FUNCTION count_line() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN UPDATE orders SET total = coalesce(total, 0) + 1 WHERE id = NEW.order_id; RETURN NULL; END';
CREATE TRIGGER counts AFTER INSERT ON lines FOR EACH ROW EXECUTE FUNCTION count_line();
INSERT INTO lines VALUES (6, 0, 1);
BEGIN;
INSERT INTO lines VALUES (7, 0, 99);
-- @error 23503
COMMIT;
BEGIN;
UPDATE orders SET tenant = 1 WHERE id = 1;
-- @refused
INSERT INTO lines VALUES (7, 0, 1);
ROLLBACK;
-- @cluster
BEGIN;
-- @cluster
INSERT INTO lines VALUES (7, 0, 3);
-- @cluster
UPDATE orders SET tenant = 0 WHERE id = 3;
-- @refused
COMMIT;
TABLE orders;

-- Partitions, and text of several collations.
CREATE TABLE shops (name text PRIMARY KEY);
CREATE TABLE carts (id uuid PRIMARY KEY, item text COLLATE "C" REFERENCES shops);
CREATE TABLE picks (day int, shop varchar(9) COLLATE "en-x-icu" REFERENCES shops,
  item uuid REFERENCES carts DEFERRABLE) PARTITION BY LIST (day);
CREATE TABLE other_picks PARTITION OF picks DEFAULT;
-- @cluster
SELECT shoal.distribute('shops', 'name'), shoal.distribute('carts', 'item'),
  shoal.distribute('picks', 'shop');
INSERT INTO shops VALUES ('a'), ('é日');
INSERT INTO carts VALUES (md5('1')::uuid, 'a');
INSERT INTO picks VALUES (1, 'a', md5('1')::uuid);
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO picks VALUES (2, 'é日', md5('1')::uuid);
SELECT day FROM carts c JOIN picks p ON p.item = c.id;
SELECT day FROM carts c JOIN other_picks p ON p.item = c.id;
ROLLBACK;
