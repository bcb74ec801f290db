-- Drivers' multi-row INSERT, and test data, from sources without tables.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE posts (id bigserial, tenant int, mood mood, at date, score float8, PRIMARY KEY (tenant, id));
CREATE TABLE users (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text);
CREATE TABLE tags (name varchar(3) PRIMARY KEY, n int);
CREATE TABLE tokens (id uuid DEFAULT gen_random_uuid() PRIMARY KEY, n int);
-- @cluster
SELECT shoal.distribute('posts', 'tenant'), shoal.distribute('users', 'id'),
  shoal.distribute('tags', 'name'), shoal.distribute('tokens', 'id');

INSERT INTO posts (tenant, mood) /* ORDER BY position */
  SELECT * FROM unnest('{1,0,42,2,1}'::int[], '{sad,glad,sad,NULL,glad}'::mood[]) RETURNING *;
INSERT INTO posts (tenant, mood, at, score) SELECT g % 7, 'glad', '2020-02-02', NULL
  FROM generate_series(1, 50) g GROUP BY g % 7;
INSERT INTO posts (tenant, mood) (SELECT *, 'sad' FROM unnest(ARRAY[1, 0, 42]));
INSERT INTO posts SELECT g + 100, g / 2.0 FROM generate_series(1, 20) g ORDER BY g DESC LIMIT 9;
INSERT INTO posts (tenant, score) SELECT g, floor(random()) FROM generate_series(1, 30) g;
INSERT INTO posts (tenant) SELECT 1 UNION ALL SELECT 0 -- comment
  ON CONFLICT DO NOTHING;
INSERT INTO posts (tenant) SELECT 5 FROM generate_series(1, 3);
INSERT INTO posts (tenant) SELECT 1 WHERE false RETURNING id;
PREPARE many (int[], date[]) AS INSERT INTO posts (tenant, at) SELECT unnest($1), unnest($2);
EXECUTE many ('{1,0,42}', '{2020-01-01}');
TABLE posts;

INSERT INTO users (name) /* ORDER BY position */ SELECT 'user ' || g FROM generate_series(1, 20) g
  RETURNING id, name;
SELECT name FROM users WHERE id = 17;
-- @error 428C9
INSERT INTO users SELECT g, 'x' FROM generate_series(30, 40) g;
INSERT INTO users OVERRIDING SYSTEM VALUE SELECT g, 'x' FROM generate_series(30, 40) g;
TABLE users;

INSERT INTO tags WITH given AS (SELECT unnest('{a,b,c,é,"abc  "}'::text[])) SELECT *, 1 FROM given;
WITH given (n) AS (VALUES (701), (702), (703), (704)) INSERT INTO tags SELECT n, n FROM given;
INSERT INTO tags AS t SELECT * FROM unnest('{a,abc,z}'::text[], '{5,6,7}'::int[])
  ON CONFLICT (name) DO UPDATE SET n = t.n + excluded.n;
-- @error 23505
INSERT INTO tags SELECT g::text FROM generate_series(1, 20) g UNION ALL SELECT 'a';
-- @error 22001
INSERT INTO tags SELECT g::text FROM generate_series(990, 1000) g;
-- @error 42804
INSERT INTO tags SELECT g, g::text FROM generate_series(1, 9) g;
TABLE tags;

INSERT INTO tokens (n) SELECT generate_series(1, 40);
SELECT n FROM tokens;

-- A volatile key is computed once.
TRUNCATE tags;
INSERT INTO tags SELECT g * 10 + (random() * 9)::int FROM generate_series(1, 50) g;
SELECT count(*) FROM tags;
