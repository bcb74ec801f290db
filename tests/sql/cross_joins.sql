-- @include spread.sql

-- Rows that meet are on different shards.
SELECT c.name, i.sku FROM customers c JOIN items i ON i.maker = c.id;
SELECT c.name, i.sku FROM customers c LEFT JOIN items i ON i.maker = c.id;
SELECT c.name, i.sku FROM customers c RIGHT JOIN items i ON i.maker = c.id;
SELECT c.name, i.sku FROM customers c FULL JOIN items i ON i.maker = c.id;
SELECT s.id, b.id FROM staff s LEFT JOIN staff b ON b.id = s.boss;
SELECT c.name, s.team FROM customers c JOIN staff s USING (id);
SELECT a.id, b.id FROM customers a JOIN customers b ON a.id = b.id + 1;
SELECT c.id, o.total FROM customers c JOIN orders o ON o.customer_id = c.id OR o.id = c.id;
SELECT c.id, o.customer_id FROM customers c JOIN orders o ON o.id = c.id;
SELECT a.sku, b.sku FROM items a JOIN items b ON a.title < b.title AND a.grade > b.grade;
SELECT a.id, b.id FROM staff a JOIN staff b ON a.team IS NOT DISTINCT FROM b.team AND a.id < b.id;
SELECT count(*) FROM customers, orders, items;
SELECT count(*) FROM customers CROSS JOIN vacant;
SELECT a.name, b.name FROM customers a, customers b WHERE a.id = 1 AND b.id = 2;
SELECT v.*, i.sku FROM visits v JOIN items i ON i.maker = v.customer_id;

-- An unsharded side must appear once, not once for each shard.
SELECT k.name, c.name FROM countries k LEFT JOIN customers c ON c.country = k.code;
SELECT k.code, i.sku FROM items i FULL JOIN countries k ON i.country = k.code;
SELECT k.code FROM countries k LEFT JOIN customers c ON c.country = k.code WHERE c.id IS NULL;
SELECT k.code, c.id FROM countries k LEFT JOIN customers c ON c.country = k.code AND c.id = 42;
SELECT * FROM countries LEFT JOIN vacant ON true;
SELECT n.body, c.name FROM notes n JOIN customers c USING (id);
SELECT n.body, o.total FROM notes n FULL JOIN orders o ON o.id = n.id;
SELECT g, c.name FROM generate_series(10, 14) g LEFT JOIN customers c ON c.id = g;
SELECT * FROM (VALUES (1), (1), (99), (NULL)) v (id) LEFT JOIN customers USING (id);
SELECT c.name, t.typname FROM customers c JOIN pg_type t ON t.oid::bigint = c.credit AND c.id < 3;
CREATE TEMP TABLE wanted AS SELECT generate_series(11, 13) AS id;
SELECT * FROM wanted LEFT JOIN customers USING (id);
DROP TABLE wanted;

-- Filters that must stay on their side of an outer join.
SELECT c.id, i.sku FROM customers c LEFT JOIN items i ON i.maker = c.id AND c.id = 1;
SELECT c.id, i.sku FROM customers c LEFT JOIN items i ON i.maker = c.id WHERE i.price IS NULL;
SELECT c.id, i.sku FROM customers c LEFT JOIN items i ON i.maker = c.id WHERE coalesce(i.price, 0) < 2;
SELECT c.id, i.sku FROM customers c FULL JOIN items i ON i.maker = c.id AND i.price > 2 AND c.id > 1;
SELECT c.id, i.* FROM customers c
  LEFT JOIN (SELECT maker, 1 AS one, coalesce(price, 0) FROM items) i ON i.maker = c.id;
SELECT c.id, s.id, i.sku FROM customers c
  LEFT JOIN (staff s JOIN items i ON i.maker = s.boss) ON s.id = c.id;
SELECT c.id, o.id, v.pages FROM customers c LEFT JOIN orders o ON o.customer_id = c.id
  FULL JOIN visits v ON v.customer_id = o.customer_id;

-- Names, stars and whole rows.
SELECT * FROM customers FULL JOIN staff USING (id);
SELECT * FROM customers NATURAL JOIN items;
SELECT * FROM lonely NATURAL JOIN countries;
SELECT u.id, staff.id FROM customers LEFT JOIN staff USING (id) AS u;
SELECT j.a, j.sku FROM (staff JOIN items ON maker = staff.id) AS j (a, b);
SELECT x.a, y.b FROM staff x (a, b) JOIN staff y (b, a) ON x.b = y.b;
SELECT c, i, i IS NULL, to_jsonb(i) FROM customers c LEFT JOIN items i ON i.maker = c.id;
SELECT public.staff.id, public.items.* FROM public.staff JOIN public.items ON maker = boss;
-- @refused
SELECT v.tableoid::regclass::text, i.sku FROM visits v JOIN items i ON i.maker = v.customer_id;
SELECT count(*) FROM ONLY visits JOIN items ON maker = customer_id;

-- Lateral.
SELECT c.id, t.sku FROM customers c,
  LATERAL (SELECT sku FROM items WHERE maker = c.id ORDER BY price DESC LIMIT 1) t ORDER BY 1;
SELECT k.code, t.* FROM countries k
  LEFT JOIN LATERAL (SELECT id FROM customers WHERE country = k.code ORDER BY id LIMIT 2) t ON true
  ORDER BY 1, 2;
SELECT s.id, t.* FROM staff s, LATERAL (SELECT count(*), max(pay) FROM staff WHERE boss = s.id) t;
SELECT s.id, g, c.name FROM staff s, generate_series(1, s.boss) g JOIN customers c ON c.id = g;

-- @error 42702
SELECT id FROM customers JOIN staff ON boss = credit;
-- @error 42P01
SELECT staff.id FROM (staff JOIN items ON maker = staff.id) j;
-- @error 42883
SELECT 1 FROM customers JOIN items ON sku = id;

-- Only its schema tells the outer table from the inner one.
CREATE SCHEMA archive;
CREATE TABLE archive.staff (id int PRIMARY KEY, boss int);
-- @cluster
SELECT shoal.distribute('archive.staff', 'id');
INSERT INTO archive.staff VALUES (1, 2), (2, 8);
SELECT id FROM public.staff WHERE EXISTS (SELECT FROM archive.staff a WHERE a.boss = public.staff.boss);
-- @refused
SELECT id FROM public.staff WHERE EXISTS (SELECT FROM archive.staff WHERE archive.staff.boss = public.staff.boss);
-- @refused
SELECT id FROM public.staff WHERE EXISTS (SELECT FROM (SELECT 2 AS boss) staff, items WHERE maker = public.staff.boss);
