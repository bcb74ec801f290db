-- A shop that has not been sharded, on which to try `shoal advise`.
CREATE TABLE countries (code text PRIMARY KEY, name text NOT NULL);
CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price numeric NOT NULL);
CREATE TABLE users (id bigserial PRIMARY KEY, email text NOT NULL UNIQUE);
CREATE TABLE orders (
  id bigserial PRIMARY KEY,
  user_id bigint NOT NULL,
  country text NOT NULL,
  is_paid boolean NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE items (
  order_id bigint NOT NULL,
  line int NOT NULL,
  user_id bigint NOT NULL,
  product_id int NOT NULL,
  PRIMARY KEY (order_id, line)
);
CREATE TABLE migrations (version text PRIMARY KEY);

INSERT INTO countries SELECT 'c' || n, 'Country ' || n FROM generate_series(0, 40) n;
INSERT INTO products SELECT n, 'Product ' || n, n FROM generate_series(1, 50) n;
INSERT INTO users (email) SELECT n || '@example.com' FROM generate_series(1, 2000) n;
INSERT INTO orders (user_id, country, is_paid, created_at)
SELECT 1 + abs(hashint4(n) % 2000), 'c' || CASE WHEN n % 5 < 3 THEN 0 ELSE 1 + n / 5 % 40 END,
       n % 2 = 0, timestamptz '2024-01-01' + n * interval '1 minute'
FROM generate_series(1, 10000) n;
INSERT INTO items SELECT id, 1, user_id, 1 + id % 50 FROM orders;
INSERT INTO migrations VALUES ('1');

ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users,
                   ADD FOREIGN KEY (country) REFERENCES countries;
ALTER TABLE items ADD FOREIGN KEY (order_id) REFERENCES orders,
                  ADD FOREIGN KEY (user_id) REFERENCES users,
                  ADD FOREIGN KEY (product_id) REFERENCES products;
CREATE INDEX ON orders (user_id);
