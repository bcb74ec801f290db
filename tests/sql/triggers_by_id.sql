-- An ORM's schema: ids are unique by themselves, and foreign keys leave the tenant out.
CREATE TABLE tenants (id bigint PRIMARY KEY, lines int NOT NULL DEFAULT 0);
CREATE TABLE orders (
  id bigint PRIMARY KEY, tenant_id bigint NOT NULL REFERENCES tenants, total numeric);
CREATE TABLE order_items (
  id bigint PRIMARY KEY,
  tenant_id bigint NOT NULL REFERENCES tenants,
  order_id bigint NOT NULL REFERENCES orders ON DELETE CASCADE,
  price numeric);
CREATE TABLE audit (tenant_id bigint, what text, item jsonb);
CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  item order_items := CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
BEGIN
  UPDATE orders SET total = (SELECT sum(price) FROM order_items WHERE order_id = orders.id)
  WHERE id IN (NEW.order_id, OLD.order_id);
  UPDATE tenants SET lines = lines + 1 WHERE id = item.tenant_id;
  INSERT INTO audit VALUES (item.tenant_id, TG_OP, to_jsonb(item));
  RETURN NULL;
END $$;
CREATE TRIGGER add_up AFTER INSERT OR UPDATE OR DELETE ON order_items
  FOR EACH ROW EXECUTE FUNCTION add_up();
CREATE FUNCTION item_count(tenant bigint) RETURNS bigint LANGUAGE sql STABLE
  AS 'SELECT count(*) FROM orders o JOIN order_items i ON i.order_id = o.id WHERE o.tenant_id = $1';
-- @cluster
SELECT shoal.distribute('tenants', 'id'), shoal.distribute('orders', 'tenant_id'),
  shoal.distribute('order_items', 'tenant_id'), shoal.distribute('audit', 'tenant_id'),
  shoal.route_function('item_count(bigint)', 'tenant');
INSERT INTO tenants VALUES (0), (1), (42), (-1);
INSERT INTO orders VALUES (1, 0), (2, 1), (3, 42), (4, -1), (5, 1);
INSERT INTO order_items VALUES (1, 0, 1, 5), (2, 1, 2, 7), (3, 1, 2, 1), (4, 42, 3, 9), (5, -1, 4, 2);
UPDATE order_items SET price = price + 1;
UPDATE order_items SET order_id = 5 WHERE id = 3;
DELETE FROM order_items WHERE id = 4;
DELETE FROM orders WHERE id = 4;
TABLE orders;
TABLE audit;
SELECT *, item_count(id) FROM tenants;
SELECT item_count(tenant_id) FROM orders WHERE id = 2;
-- @refusable
SELECT item_count(1) FROM orders WHERE id = 3;
-- @refusable
SELECT item_count(1) FROM orders WHERE id = 1;

-- An item's id says nothing about the order that has the same one.
CREATE OR REPLACE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN UPDATE orders SET total = 0 WHERE id = NEW.id; RETURN NULL; END $$;
-- @refused
INSERT INTO order_items VALUES (6, 0, 1, 5);
CREATE OR REPLACE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO audit VALUES (NEW.tenant_id + 1); RETURN NULL; END $$;
-- @refused
INSERT INTO order_items VALUES (6, 0, 1, 5);
TABLE audit;
