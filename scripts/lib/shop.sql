-- The demo's shop. A customer's orders live on that customer's shard, and every shard has a copy
-- of the products.
CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price numeric(8, 2) NOT NULL);
CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, city text NOT NULL);
CREATE TABLE orders (
  customer_id bigint NOT NULL REFERENCES customers,
  id bigint NOT NULL,
  product_id int NOT NULL REFERENCES products,
  quantity int NOT NULL CHECK (quantity > 0),
  placed date NOT NULL DEFAULT current_date,
  PRIMARY KEY (customer_id, id)
);

SELECT shoal.replicate('products');
SELECT shoal.distribute('customers', 'id');
SELECT shoal.distribute('orders', 'customer_id');

INSERT INTO products VALUES
  (1, 'Snorkel', 19.90), (2, 'Mask', 34.50), (3, 'Fins', 48.00), (4, 'Wetsuit', 159.00),
  (5, 'Dive light', 72.25);

-- The router splits each multi-row INSERT among the shards.
SELECT 'INSERT INTO customers VALUES ' || string_agg(
  format('(%s, %L, %L)', n, 'Customer ' || n, (ARRAY['Lima', 'Oslo', 'Accra', 'Hanoi'])[1 + n % 4]),
  ', ')
FROM generate_series(1, 1000) n \gexec

SELECT 'INSERT INTO orders VALUES ' || string_agg(
  format('(%s, %s, %s, %s, %L)', 1 + n % 1000, n, 1 + n % 7 % 5, 1 + n % 3, current_date - n % 365),
  ', ')
FROM generate_series(1, 10000) n GROUP BY n / 1000 \gexec
