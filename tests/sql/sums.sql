-- @include shop.sql
CREATE TABLE amounts (k int, small smallint, big bigint, exact numeric, inexact float8, span interval);
-- @cluster
SELECT shoal.distribute('amounts', 'k');

SELECT count(*), count(big), sum(small), sum(big), sum(exact) FROM amounts;
INSERT INTO amounts VALUES (1, 32767, 9223372036854775807, 0.001, 0.5, '1 day');
SELECT count(*), count(big), sum(small), sum(big), sum(exact) FROM amounts;
INSERT INTO amounts VALUES (2, 32767, 9223372036854775807, -1e30, 0.25, '1 month'),
  (0, 32767, 9223372036854775807, 1e30, 4, '25 hours'), (42, NULL, NULL, -2.50000, NULL, NULL),
  (3, -5, -1, NULL, 1, '-1 day');
SELECT count(*), count(big), sum(small), sum(big), sum(exact) FROM amounts;
SELECT sum(exact) FROM amounts WHERE k IN (0, 2);
SELECT count(*) AS n, sum(small) AS "Total" FROM amounts WHERE false;
SELECT count(*) FILTER (WHERE status = 'paid'), sum(total * 2) FROM orders;
SELECT count(*), sum(o.total) FROM orders o JOIN customers c ON c.id = o.customer_id
  WHERE c.country = 'fr';
SELECT count(*) FROM countries;
SELECT count(*) FROM notes;
INSERT INTO amounts (k, exact) VALUES (4, 'Infinity');
SELECT sum(exact) FROM amounts;
INSERT INTO amounts (k, exact) VALUES (0, '-Infinity');
SELECT sum(exact) FROM amounts;
-- @refusable
SELECT sum(inexact) FROM amounts;
-- @refusable
SELECT sum(span) FROM amounts;
-- @refusable
SELECT sum(small::int::money) FROM amounts;
-- @refusable
SELECT count(DISTINCT status) FROM orders;
-- @refusable
SELECT count(*) + 1, coalesce(sum(total), 0), 7 FROM orders;
-- @refusable
SELECT count(*) FROM orders HAVING count(*) > 10;
-- @refusable
SELECT 1 FROM orders HAVING true;
-- @error 22012
SELECT sum(1 / id) FROM customers;
