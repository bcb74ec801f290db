-- What is not built must say so, and leave the session usable.
-- @include shop.sql

-- @refused
SELECT name FROM customers ORDER BY credit;
-- @refused
SELECT name FROM customers LIMIT 3;
-- @refused
SELECT country, count(*) FROM customers GROUP BY country;
-- @refused
SELECT * FROM notes n LEFT JOIN customers c ON c.id = n.id;
-- @refused
ALTER TABLE customers ADD UNIQUE (name);
-- @refused
CREATE UNIQUE INDEX ON customers (name);
-- @refused
ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES customers;
-- @refused
ALTER TABLE notes ADD FOREIGN KEY (id) REFERENCES customers;
-- @refused
ALTER TABLE orders ADD COLUMN note int DEFAULT 1 REFERENCES notes;
-- @refused
UPDATE customers SET id = id + 1000;
-- @refused
UPDATE orders o SET customer_id = c.credit FROM customers c WHERE c.id = o.customer_id;

-- @refusable
SELECT DISTINCT country FROM customers;
-- @refusable
SELECT id FROM customers OFFSET 16;
-- @refusable
SELECT min(credit), max(credit), avg(credit) FROM customers;
-- @refusable
SELECT id, count(*) OVER () FROM customers;
-- @refusable
SELECT id FROM customers ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
-- @refusable
UPDATE customers SET credit = 1
  WHERE id = (SELECT id FROM customers ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
-- @refusable
INSERT INTO notes SELECT id + 100, name FROM customers WHERE id < 100;
-- @refusable
CREATE TABLE snapshot AS SELECT * FROM customers;
-- @refusable
INSERT INTO customers SELECT id + 100, name FROM customers;
INSERT INTO customers SELECT * FROM unnest(ARRAY[201, 202, 203, 204], ARRAY['a', 'b', 'c', 'd']);
-- @refusable
UPDATE countries SET name = (SELECT max(name) FROM customers);
TABLE customers;
TABLE notes;
TABLE countries;
SELECT name FROM customers WHERE id IN (101, 102, 201, 202, 203);
