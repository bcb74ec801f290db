-- Code that cannot run on a shard stops only the statements that would run it.
CREATE TABLE tenants (id int PRIMARY KEY, name text);
CREATE TABLE orders (id int PRIMARY KEY, tenant int REFERENCES tenants ON DELETE CASCADE, n int);
CREATE TABLE parts (tenant int, n int) PARTITION BY RANGE (n);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20);
CREATE TABLE archive (id int);
CREATE TABLE members (tenant int, who text);
-- @cluster
SELECT shoal.distribute('tenants', 'id'), shoal.distribute('orders', 'tenant'), shoal.distribute('parts', 'tenant');

CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO archive VALUES (OLD.n); RETURN NULL; END $$;
CREATE FUNCTION count_all() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := (SELECT count(*) FROM orders); RETURN NEW; END $$;
CREATE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO orders VALUES (NEW.id, NEW.id, (inet_client_addr() IS DISTINCT FROM '192.0.2.1')::int); RETURN NULL; END $$;
CREATE TRIGGER keeps AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION keep();
CREATE TRIGGER counts BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION count_all();
CREATE TRIGGER welcomes AFTER INSERT ON tenants FOR EACH ROW EXECUTE FUNCTION welcome();
CREATE TRIGGER keeps AFTER DELETE ON low FOR EACH ROW EXECUTE FUNCTION keep();
INSERT INTO tenants SELECT generate_series(1, 8);
UPDATE tenants SET name = 'x';
INSERT INTO orders VALUES (9, 1, 0) ON CONFLICT DO NOTHING;
INSERT INTO parts VALUES (1, 1), (3, 11);
-- @refused
INSERT INTO orders VALUES (9, 1, 0) ON CONFLICT (id) DO UPDATE SET n = 2;
-- @refused
DELETE FROM orders WHERE tenant = 1;
-- @refused
DELETE FROM tenants WHERE id = 1;
-- @refused
UPDATE parts SET n = 12 WHERE tenant = 1;
ALTER TABLE orders DISABLE TRIGGER keeps;
DELETE FROM tenants WHERE id = 1;
ALTER TABLE orders ENABLE TRIGGER keeps, DISABLE TRIGGER counts;
-- @refused
DELETE FROM tenants WHERE id = 3;
UPDATE orders SET n = n + id;
SELECT * FROM orders;

-- A policy counts for the roles and commands that it binds.
CREATE ROLE proprietor;
CREATE ROLE staff;
CREATE ROLE clerk;
GRANT ALL ON orders, members TO PUBLIC;
ALTER TABLE orders OWNER TO proprietor;
CREATE POLICY open ON orders USING (n > 4);
CREATE POLICY by_member ON orders TO staff, proprietor USING (tenant IN (SELECT tenant FROM members WHERE who = current_user));
CREATE POLICY edits ON orders FOR UPDATE USING (n < (SELECT max(id) FROM tenants));
GRANT SELECT ON tenants TO PUBLIC;
CREATE VIEW for_staff AS SELECT * FROM orders;
ALTER VIEW for_staff OWNER TO staff;
SELECT count(*) FROM for_staff;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
SELECT count(*) FROM orders;
-- @refused
SELECT count(*) FROM for_staff WHERE tenant = 3;
SET ROLE proprietor;
UPDATE orders SET n = n + 1;
SET ROLE clerk;
SELECT * FROM orders;
-- @refused
UPDATE orders SET n = 9 WHERE tenant = 8;
-- @refused
SELECT * FROM orders WHERE tenant = 8 FOR SHARE;
RESET ROLE;
PREPARE edit AS UPDATE orders SET n = 9 WHERE tenant = 8;
EXECUTE edit;
SELECT set_config('role', 'clerk', false);
-- @refused
EXECUTE edit;
RESET ROLE;
GRANT staff TO clerk;
ALTER TABLE orders FORCE ROW LEVEL SECURITY;
SET ROLE proprietor;
-- @refused
SELECT * FROM orders WHERE tenant = 3;
SET ROLE clerk;
-- @refused
SELECT * FROM orders WHERE tenant = 3;
SET row_security = off;
-- @error 42501
SELECT * FROM orders WHERE tenant = 3;
RESET row_security;
RESET ROLE;
ALTER ROLE clerk BYPASSRLS;
SET ROLE clerk;
SELECT * FROM orders;
RESET ROLE;
