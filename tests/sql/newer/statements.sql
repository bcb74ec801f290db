-- What PostgreSQL 16, 17 and 18 have added, and an older parser may misread.
-- @include spread.sql

-- Syntax that looks like a call or a column.
SELECT json_array_length(json_arrayagg(id)) FROM customers;
SELECT json_arrayagg(id ORDER BY id)::text FROM customers;
SELECT country, json_array_length(json_arrayagg(credit)) FROM customers GROUP BY country;
SELECT json_arrayagg(id) FROM customers WHERE credit < -1000;
SELECT json_array(id, name, 'a', 1), json_scalar(credit), json_value(to_jsonb(name), '$') FROM customers;
SELECT json_array(id, 'a', 1), json_exists('{"a": 1}', '$.a'), json('[]') FROM customers WHERE id = 42;
SELECT DISTINCT system_user FROM customers;
SELECT system_user, count(*) FROM customers c JOIN items i ON i.maker = c.id;

-- New aggregates, and new types for old ones.
SELECT any_value(country), any_value(credit) FILTER (WHERE id = 42) FROM customers WHERE country = 'fr';
SELECT jsonb_object_agg_unique(id, name), json_array_length(json_agg_strict(credit)) FROM customers;
SELECT min(name::bytea), max(c)::text, min(ROW(credit, id))::text FROM customers c;
SELECT sum(span), avg(span), min(span)
FROM (SELECT CASE id WHEN 3 THEN 'infinity' ELSE id * interval '1 s' END FROM customers) s (span);
SELECT id FROM customers
ORDER BY CASE id WHEN 3 THEN '-infinity' WHEN 5 THEN 'infinity' ELSE id * interval '1 s' END;
SELECT count(DISTINCT uuidv7()), count(DISTINCT random(0, 1e18)) FROM customers;
SELECT title FROM items ORDER BY title COLLATE pg_c_utf8;
SELECT title FROM items ORDER BY title COLLATE pg_unicode_fast DESC;
SELECT title FROM items ORDER BY title COLLATE unicode;

-- Other spellings of numbers.
SELECT name FROM customers WHERE id = '0x2A';
SELECT name FROM customers WHERE id IN ('4_2', '0b11', '0o7', '-0x1');
SELECT name FROM customers WHERE id = ANY ('{0x2A, 1_0}');
INSERT INTO customers VALUES ('1_000', 'Kilo'), ('0xFF', 'Hex'), ('0b1_0000', 'Bits');
UPDATE customers SET credit = credit + '1_0' WHERE id = '0x1';
SELECT id, credit FROM customers WHERE id IN (1, 16, 255, 1000);
-- @refusable
SELECT name FROM customers WHERE id = 1_000;
-- @refusable
SELECT 0xFF, 0o17, 0b11 FROM customers;
-- @refusable
SELECT json_objectagg(id: name)::jsonb FROM customers;
-- @refusable
SELECT count(*) FROM (SELECT * FROM customers);
-- @refusable
MERGE INTO vacant USING (VALUES (8)) v (id) ON false WHEN NOT MATCHED BY SOURCE THEN DELETE;

-- Old and new rows.
UPDATE customers SET credit = credit + 1 WHERE id = 1 RETURNING old.credit, new.credit;
UPDATE customers SET credit = credit + 1 RETURNING old.*, new.credit;
UPDATE staff SET id = id + 100 WHERE id < 5 RETURNING old.id, new.id;
DELETE FROM orders WHERE total < 2 RETURNING old.total, new.total;
INSERT INTO lonely VALUES (7, 1), (8, 1), (9, 1) ON CONFLICT (id) DO UPDATE SET n = 5 RETURNING old.n, new.*;
UPDATE countries SET name = upper(name) RETURNING old.name, new.name;
-- @refusable
UPDATE customers c SET credit = 0 FROM items WHERE sku = 'b2' AND maker = c.id RETURNING old.credit, sku;
-- @refusable
WITH raised AS (UPDATE staff SET pay = pay + 1 RETURNING old.pay AS was, new.pay) SELECT sum(was), sum(pay) FROM raised;
-- @refusable
WITH moved AS (UPDATE lonely SET id = id + 1000 RETURNING old.id) SELECT name FROM moved JOIN customers USING (id);
CREATE TABLE logins (id int PRIMARY KEY, email text UNIQUE, n int);
-- @cluster
SELECT shoal.distribute('logins', 'id');
INSERT INTO logins VALUES (1, 'a', 0), (2, 'b', 0);
-- @refusable
INSERT INTO logins VALUES (3, 'a', 1), (4, 'b', 1), (5, 'c', 1)
ON CONFLICT (email) DO UPDATE SET n = excluded.n RETURNING old.id, old.n, new.n;

-- What schema.sql has made.
-- @refused
SELECT shoal.distribute('boxes', 'volume');
-- @refused
SELECT shoal.distribute('stays', 'guest');
-- @refused
SELECT shoal.distribute('meals', 'guest');
-- @refused
SELECT shoal.distribute('hints', 'k');
-- @refused
SELECT shoal.replicate('drafts');
DROP TABLE hints;
-- @cluster
SELECT shoal.distribute('boxes', 'k'), shoal.replicate('sizes');
INSERT INTO boxes (k, id, side) VALUES (1, 1, 1), (2, 1, 2), (3, 1, 3), (42, 1, 4) RETURNING *;
INSERT INTO sizes VALUES (1, 4), (2, 8);
UPDATE sizes SET n = n / 2 WHERE twice > 0;
UPDATE boxes SET k = k + 10 WHERE volume > 1 RETURNING k, volume;
SELECT k, twice FROM boxes JOIN sizes ON twice = volume ORDER BY volume;
SELECT b, count(*) FROM boxes b JOIN customers c ON c.id = b.side GROUP BY b;
-- @refusable
TABLE box_sides;
TABLE box_users;
-- @refusable
SELECT count_boxes();
-- @refused
SELECT shoal.create_index('boxes', 'volume');

SET transaction_timeout = '1min';
SET search_path = public, pg_temp;
SELECT DISTINCT current_setting('transaction_timeout') FROM customers;
RESET ALL;
-- @refused
COPY customers FROM STDIN (ON_ERROR ignore, REJECT_LIMIT 1);
