-- @include shop.sql

PREPARE find (bigint) AS SELECT * FROM orders WHERE customer_id = $1 ORDER BY id;
EXECUTE find (1);
EXECUTE find ('42');
EXECUTE find (1 + 2);
EXECUTE find (41.6);
EXECUTE find (NULL);
PREPARE page AS SELECT id FROM orders WHERE customer_id = $1 ORDER BY id LIMIT $2 OFFSET $3;
EXECUTE page (1, 1, 1);
PREPARE add (bigint, text) AS INSERT INTO customers VALUES ($1, $2), ($1 + 1, $2) RETURNING id;
PREPARE everyone AS SELECT count(*) FROM customers;
EXECUTE add (100, 'a');
EXECUTE everyone;
SELECT name FROM customers WHERE id = 101;

-- @error 42P05
PREPARE find AS SELECT 1;
-- @error 42601
EXECUTE find (1, 2);
-- @error 42703
PREPARE broken AS SELECT missing FROM customers;
-- @error 26000
EXECUTE broken;

-- A prepared statement outlives a rollback, and keeps its result type.
BEGIN;
PREPARE kept AS SELECT * FROM customers WHERE id = 1;
ROLLBACK;
EXECUTE kept;
ALTER TABLE customers ADD extra int;
-- @error 0A000
EXECUTE kept;

DEALLOCATE find;
-- @error 26000
EXECUTE find (1);
-- @error 26000
DEALLOCATE find;
DEALLOCATE ALL;
PREPARE page AS SELECT 'reused';
EXECUTE page;
