-- @include spread.sql

-- Keys that are not simply selected columns.
SELECT name FROM customers ORDER BY credit DESC, id;
SELECT name FROM customers ORDER BY credit % 30 NULLS FIRST, -id;
SELECT id AS credit, credit AS id FROM customers ORDER BY id, 1;
SELECT -id AS id FROM customers ORDER BY id;
SELECT -id AS id FROM customers ORDER BY id + 0;
SELECT -id AS id FROM customers ORDER BY customers.id;
SELECT *, id % 3 FROM customers ORDER BY 5 DESC, (2);
SELECT c FROM customers c ORDER BY c DESC;
SELECT FROM customers ORDER BY id LIMIT 3;
SELECT id, id, id FROM staff ORDER BY id USING >;
SELECT id FROM staff ORDER BY (team, pay) DESC, id;
SELECT id FROM staff ORDER BY (SELECT count(*) FROM staff s WHERE s.boss = staff.id) DESC, id;
SELECT id, generate_series(1, id % 3) AS g FROM staff ORDER BY g DESC, id LIMIT 5;
SELECT id AS "order", pay AS limit /* LIMIT 1 */ FROM staff ORDER BY "order" DESC -- OFFSET 2
  LIMIT 4;
TABLE staff ORDER BY hired DESC NULLS LAST, id LIMIT 3;

-- Orders that are not those of the printed bytes.
SELECT title FROM items ORDER BY title;
SELECT title FROM items ORDER BY title COLLATE "C" DESC;
SELECT sku FROM items ORDER BY sku COLLATE "en-x-icu" LIMIT 9;
SELECT sku FROM items ORDER BY title || 'x', sku;
SELECT sku FROM items ORDER BY title USING ~<~, sku;
SELECT grade, sku FROM items ORDER BY grade DESC NULLS LAST, sku;
SELECT weight FROM items ORDER BY weight;
SELECT price FROM items ORDER BY price DESC;

-- Limits.
SELECT id FROM customers ORDER BY id LIMIT 3 OFFSET 11;
SELECT id FROM customers ORDER BY id OFFSET 14;
SELECT id FROM customers ORDER BY id LIMIT 0;
SELECT id FROM customers ORDER BY id LIMIT NULL OFFSET NULL;
SELECT id FROM customers ORDER BY id LIMIT 9223372036854775807 OFFSET 9;
SELECT id FROM customers ORDER BY id LIMIT 2.5 OFFSET '1';
SELECT id FROM customers ORDER BY id LIMIT (SELECT n FROM lonely) OFFSET (SELECT count(*) FROM notes);
SELECT 1 FROM customers LIMIT 5 OFFSET 13;
SELECT pay FROM staff ORDER BY pay DESC NULLS LAST FETCH FIRST 4 ROWS WITH TIES;
SELECT pay FROM staff ORDER BY pay OFFSET 2 FETCH FIRST 3 ROWS WITH TIES;
(SELECT id FROM staff ORDER BY id DESC) LIMIT 2;
SELECT * FROM (SELECT id, pay FROM staff ORDER BY id LIMIT 5) s WHERE pay < 70 ORDER BY id DESC;
SELECT customer_id, id FROM orders WHERE (customer_id, id) > (1, 2) ORDER BY customer_id, id LIMIT 4;
SELECT id FROM customers WHERE id IN (1, 2, 3, 42) ORDER BY id DESC LIMIT 2 OFFSET 1;
SELECT * FROM vacant ORDER BY n LIMIT 1;
SELECT * FROM visits ORDER BY day DESC, customer_id LIMIT 4;

-- DISTINCT.
SELECT DISTINCT team FROM staff;
SELECT DISTINCT pay / 20 FROM staff ORDER BY pay / 20 DESC LIMIT 3 OFFSET 1;
SELECT DISTINCT * FROM visits;
SELECT DISTINCT ON (team) id FROM staff ORDER BY team, pay DESC, id;
SELECT DISTINCT ON (1) grade, title FROM items ORDER BY 1, 2 DESC LIMIT 3 OFFSET 1;
SELECT DISTINCT ON (customer_id) id, total FROM orders ORDER BY customer_id DESC, total LIMIT 4;

-- @error 2201W
SELECT id FROM customers ORDER BY id LIMIT -1 OFFSET 3;
-- @error 2201X
SELECT id FROM customers ORDER BY id LIMIT 3 OFFSET -1;
-- @error 42P10
SELECT id FROM customers ORDER BY credit, 2;
-- @error 42P10
SELECT DISTINCT team FROM staff ORDER BY pay;
-- @error 42702
SELECT id AS x, pay AS x FROM staff ORDER BY x;
-- @error 42883
SELECT id FROM staff ORDER BY to_json(pay);
-- @error 22012
SELECT id FROM staff ORDER BY 1 / (id - 9) LIMIT 1;
