-- @include shop.sql

-- A sort over several shards would be refused, so these also show that one shard was chosen.
SELECT * FROM orders WHERE customer_id = 1 ORDER BY id;
SELECT * FROM orders WHERE customer_id = 42 ORDER BY id;
SELECT * FROM orders WHERE customer_id = -1 ORDER BY id;
SELECT * FROM orders WHERE customer_id = 0 ORDER BY id;
SELECT * FROM orders WHERE 42 = customer_id ORDER BY id DESC;
SELECT * FROM orders WHERE customer_id = '42' ORDER BY id;
SELECT * FROM orders WHERE customer_id = 42::smallint ORDER BY id;
SELECT * FROM orders WHERE customer_id = CAST('42' AS bigint) ORDER BY id;
SELECT * FROM orders WHERE customer_id = bigint '42' ORDER BY id;
SELECT * FROM orders WHERE ((customer_id) = (42)) ORDER BY id;
SELECT * FROM orders o WHERE o.customer_id = 1 AND status = 'new' ORDER BY id;
SELECT * FROM public.orders WHERE public.orders.customer_id = 1 ORDER BY id;
SELECT * FROM orders WHERE customer_id IN (1) ORDER BY id;
SELECT * FROM orders WHERE customer_id = ANY (ARRAY[1, 1]) ORDER BY id;
SELECT * FROM orders WHERE customer_id = ANY ('{1}') ORDER BY id;
SELECT * FROM orders WHERE (customer_id = 1 AND id = 1) OR (customer_id = 1 AND id = 3) ORDER BY id;
SELECT id FROM orders WHERE customer_id = 1 ORDER BY total DESC NULLS LAST LIMIT 1 OFFSET 1;
SELECT status, avg(total), array_agg(id ORDER BY id) FROM orders WHERE customer_id = 1
  GROUP BY 1 ORDER BY 1;
SELECT id, rank() OVER (ORDER BY total) FROM orders WHERE customer_id = 1 ORDER BY 1;
SELECT id FROM orders WHERE customer_id = 1 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;

-- Other spellings may ask every shard, but must find the same rows.
SELECT * FROM customers WHERE id = 5000000000;
SELECT * FROM customers WHERE id = ' +042 ';
SELECT * FROM customers WHERE id = 42.0;
SELECT * FROM customers WHERE id = 4.2e1;
SELECT * FROM customers WHERE id = 41.6;
SELECT * FROM customers WHERE id = 41.6::int;
SELECT * FROM customers WHERE id = 2.5::float8::int;
SELECT * FROM customers WHERE id = 41.96::numeric(3, 1);
SELECT * FROM customers WHERE id = 99999999999999999999;
SELECT * FROM customers WHERE id = 40 + 2;
SELECT * FROM customers WHERE id = - -1;
SELECT * FROM customers WHERE id = 2 -1;
SELECT * FROM customers WHERE -id = 1;
SELECT * FROM customers WHERE id = abs(-7);
SELECT * FROM customers WHERE id::text = '42';
SELECT * FROM customers WHERE id::float4 = 5000000001::float4;
SELECT * FROM customers WHERE id OPERATOR(pg_catalog.=) 42;
SELECT * FROM customers WHERE id = NULL;
SELECT * FROM customers WHERE id IS NOT DISTINCT FROM 3;
SELECT * FROM customers WHERE id BETWEEN 2 AND 9;
SELECT * FROM customers WHERE id IN (1, 2, 3, 42, NULL, 1000);
SELECT * FROM customers WHERE id IN (1, credit / 10);
SELECT * FROM customers WHERE id NOT IN (1, 2);
SELECT * FROM customers WHERE id = ANY ('{1,2,NULL,"42"}');
SELECT * FROM customers WHERE id = ANY ('{{1,2},{3,4}}'::int[]);
SELECT * FROM customers WHERE id = ANY ('{}'::int[]);
SELECT * FROM customers WHERE id = ALL ('{}'::int[]);
SELECT * FROM customers WHERE id <> ALL (ARRAY[1, 2]);
SELECT * FROM customers WHERE id = 1 OR id = 2 OR id = 42;
SELECT * FROM customers WHERE id = 1 OR name = 'Gus';
SELECT * FROM customers WHERE id = 1 AND id = 2;
SELECT * FROM customers WHERE NOT id = 1;
SELECT * FROM customers WHERE (id = 1) IS NOT TRUE;
SELECT * FROM customers WHERE (id = 1 OR credit = 20) IS NULL;
SELECT * FROM customers WHERE CASE WHEN id = 1 THEN false ELSE true END;
SELECT * FROM orders WHERE (customer_id, id) = (42, 2);
SELECT * FROM orders WHERE (id, customer_id) IN ((1, 2), (2, 3), (2, 42));
SELECT * FROM customers /* WHERE id = 1 */ WHERE name <> 'id = 1';
TABLE customers;

-- One shape, with literals that mean different things.
SELECT name, 1, 'a', 1.5, NULL FROM customers WHERE id = 1;
SELECT name, 3000000000, 'b', 2e3, NULL FROM customers WHERE id = 2;
SELECT id, total FROM orders WHERE customer_id = 42 ORDER BY 1;
SELECT id, total FROM orders WHERE customer_id = 42 ORDER BY 2;
SELECT name::varchar(2) FROM customers WHERE id = 1;
SELECT name::varchar(1) FROM customers WHERE id = 1;
SELECT credit / 3 FROM customers WHERE id = 1;
SELECT credit / 3.0 FROM customers WHERE id = 1;
SELECT -2147483648, 2147483648 FROM customers WHERE id = 1;
-- @error 22012
SELECT credit / 0 FROM customers WHERE id = 1;
SELECT name FROM customers WHERE id = '1';
-- @error 22P02
SELECT name FROM customers WHERE id = 'one';
-- @error 42703
SELECT 'é日本', 12345678, missing FROM customers WHERE id = 1;
-- @error 42883
SELECT name FROM customers WHERE id = 1 AND name = 1;
-- @error 42601
SELECT name FROM customers WHERE id = = 1;
