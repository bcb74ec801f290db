-- Statements that name a globally indexed value and no shard key. Each SELECT runs twice, so the
-- second time its shard is remembered.
CREATE TABLE users (id serial PRIMARY KEY, tenant int, email text UNIQUE, city text, boss int, n int DEFAULT 0);
CREATE TABLE posts (id serial PRIMARY KEY, tenant int, author int, title text);
-- @cluster
SELECT shoal.distribute('users', 'tenant'), shoal.distribute('posts', 'tenant');
-- @cluster
SELECT shoal.create_index('users', 'city');
INSERT INTO users (tenant, email, city, boss)
SELECT n % 8, 'u' || n, CASE WHEN n < 4 THEN 'Oslo' WHEN n = 4 THEN 'Rome' WHEN n > 9 THEN 'Lima' END, nullif(n / 2, 0) FROM generate_series(1, 130) n;
INSERT INTO posts (tenant, author, title) SELECT n % 8, n % 16, 'p' || n FROM generate_series(1, 32) n;

-- @cluster
SET shoal.cross_shard = error;
SELECT * FROM users WHERE id = 7;
SELECT * FROM users WHERE id = 7 AND n = 1;
SELECT * FROM users WHERE id = 700;
SELECT * FROM users WHERE id = NULL;
SELECT * FROM users WHERE id = 7.5;
SELECT * FROM users WHERE id IN (6) LIMIT 21;
SELECT * FROM users WHERE id = 5 ORDER BY id LIMIT 1;
SELECT * FROM users WHERE id = 5 ORDER BY id OFFSET 1;
SELECT DISTINCT city FROM users WHERE 3 = id;
SELECT * FROM users WHERE email = 'u9' LIMIT 1;
SELECT * FROM users WHERE email = 'nobody';
SELECT count(*), max(id) FROM users WHERE email = 'u2';
SELECT count(*), max(id) FROM users WHERE email = 'nobody';
SELECT id FROM users WHERE city = 'Oslo';
SELECT id FROM users WHERE city = 'Oslo' ORDER BY id DESC LIMIT 2;
SELECT avg(id) FROM users WHERE city = 'Rome';
SELECT count(*) FROM users WHERE city = 'Lima';
SELECT count(*) FROM users WHERE city = 'Nowhere';
SELECT p.title FROM users u JOIN posts p ON p.tenant = u.tenant WHERE u.id = 3 ORDER BY 1 LIMIT 3;
SELECT u.id, p.title FROM users u LEFT JOIN posts p ON p.tenant = u.tenant AND p.author = u.id WHERE u.email = 'u40';
-- The partner is on the row's shard, on another, and missing.
SELECT p.title, u.email FROM posts p JOIN users u ON u.id = p.author WHERE p.id = 3;
SELECT u.id, b.id FROM users u JOIN users b ON b.id = u.boss WHERE u.id = 2 LIMIT 21;
SELECT p.title, u.email FROM posts p JOIN users u ON u.id = p.author WHERE p.id = 16;
-- @error 22012
SELECT 1 / n FROM users WHERE id = 7;

UPDATE users SET n = n + 1 WHERE id = 7;
UPDATE users SET n = n + 1 WHERE id = 20 RETURNING *;
UPDATE users SET n = n + 1 WHERE id = 700;
UPDATE users SET tenant = 5, n = n + 1 WHERE id = 21;
UPDATE users SET tenant = 1, n = n + 1 WHERE id = 7 RETURNING *;
UPDATE users SET email = 'new' WHERE email = 'u9';
UPDATE users SET email = 'u9' WHERE email = 'u10';
DELETE FROM users WHERE id = 6;
DELETE FROM users WHERE email = 'u6';
INSERT INTO users (id, tenant) VALUES (6, 1);
SELECT * FROM users WHERE id = 6;
SELECT * FROM users WHERE id = 7;
SELECT * FROM users WHERE email = 'u9';

BEGIN;
SELECT * FROM users WHERE id = 30 LIMIT 21 FOR UPDATE;
SELECT * FROM users WHERE email = 'u31' FOR SHARE;
SELECT * FROM users WHERE id = 700 FOR UPDATE;
SAVEPOINT s;
UPDATE users SET tenant = tenant + 1, city = 'Rome' WHERE id = 30;
SELECT * FROM users WHERE id = 30;
SELECT * FROM users WHERE email = 'u30';
SELECT id FROM users WHERE city = 'Rome';
ROLLBACK TO s;
SELECT * FROM users WHERE id = 30;
SELECT id FROM users WHERE city = 'Rome';
COMMIT;

-- An answer that is not empty proves nothing for these.
-- @cluster
RESET shoal.cross_shard;
SELECT count(*) FROM users WHERE id = 7;
SELECT n FROM users WHERE id = 7 GROUP BY ROLLUP (n);
SELECT p.title FROM users u JOIN posts p ON p.author = u.boss WHERE u.id = 4;
SELECT u.id, b.id FROM users u LEFT JOIN users b ON b.id = u.boss WHERE u.id = 2;
SELECT p.id, u.id FROM posts p LEFT JOIN users u ON u.tenant = p.tenant AND u.id = 3;
SELECT p.id, b.id FROM users u JOIN posts p ON p.tenant = u.tenant JOIN users b ON b.id = p.id - 1 WHERE u.id = 3;
SELECT id, (SELECT count(*) FROM posts) FROM users WHERE id = 7;
SELECT id FROM users WHERE id = 7 OR id = 8;
SELECT id FROM users WHERE email IS NULL;

-- A trigger that skips its row must not run twice.
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'kept %', OLD.id; RETURN NULL; END $$;
CREATE TRIGGER keeps BEFORE DELETE ON users FOR EACH ROW EXECUTE FUNCTION keep();
DELETE FROM users WHERE id = 7;
DELETE FROM users WHERE id = 50;
SELECT sum(n), count(*) FROM users;
