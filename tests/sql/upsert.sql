-- ON CONFLICT on unique indexes without the shard key. Tenants 0, 1 and 42 lie on three shards.
CREATE TYPE kind AS ENUM ('home', 'work');
CREATE TABLE users (
  id bigserial PRIMARY KEY, tenant int NOT NULL, email varchar(20) UNIQUE, nick text, visits int DEFAULT 1,
  gone boolean DEFAULT false, phone numeric(4), kind kind, CONSTRAINT one_phone UNIQUE (phone, kind),
  slug text, UNIQUE (tenant, slug));
CREATE UNIQUE INDEX ON users (lower(nick)) WHERE NOT gone;
-- @cluster
SELECT shoal.distribute('users', 'tenant');
INSERT INTO users (tenant, email, nick, phone, kind, slug)
VALUES (0, 'a', 'Ann', 1, 'home', 's'), (1, 'b', 'Bob', 2, 'home', 's'), (42, 'c', NULL, NULL, NULL, 's');

INSERT INTO users (tenant, email) VALUES (1, 'a') ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO users (tenant, email) VALUES (1, 'd') ON CONFLICT (email) DO NOTHING RETURNING *;
INSERT INTO users (tenant, email, visits) VALUES (1, 'a', 5)
ON CONFLICT (email) DO UPDATE SET visits = users.visits + excluded.visits RETURNING *;
-- @ordered
INSERT INTO users AS u (tenant, email) VALUES (0, 'c'), (0, 'e'), (42, 'a'), (1, NULL), (42, NULL), (1, 'b')
ON CONFLICT (email) DO UPDATE SET visits = u.visits + 1 RETURNING id, tenant, email, visits;
INSERT INTO users (tenant, email) VALUES (1, 'a') ON CONFLICT (email) DO UPDATE SET visits = 0 WHERE users.gone;
INSERT INTO users (tenant, nick) VALUES (42, 'ANN')
ON CONFLICT (lower(nick)) WHERE NOT gone DO UPDATE SET nick = excluded.nick RETURNING *;
INSERT INTO users (tenant, nick, gone) VALUES (42, 'ann', true)
ON CONFLICT (lower(nick)) WHERE NOT gone DO NOTHING RETURNING *;
INSERT INTO users (tenant, phone, kind) VALUES (42, 1.2, 'home'), (42, 2, 'work')
ON CONFLICT ON CONSTRAINT one_phone DO UPDATE SET visits = 99 RETURNING *;
INSERT INTO users (id, tenant) VALUES (1, 1), (500, 1) ON CONFLICT (id) DO UPDATE SET visits = 7 RETURNING *;
INSERT INTO users (tenant, slug) VALUES (1, 's') ON CONFLICT (tenant, slug) DO UPDATE SET visits = 8 RETURNING *;
INSERT INTO users (tenant, slug) VALUES (1, 's') ON CONFLICT DO NOTHING;

-- Rows of one statement that meet each other.
INSERT INTO users (tenant, email) VALUES (1, 'f'), (0, 'f'), (42, 'f') ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO users (tenant, email, nick) VALUES (1, 'a', 'Cy'), (42, 'g', 'cy'), (1, 'g', 'Di'), (0, 'h', 'di')
ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO users (tenant, email) SELECT n, 'm' || n % 7 FROM generate_series(1, 60) n ON CONFLICT DO NOTHING;
-- @error 21000
INSERT INTO users (id, tenant, email) VALUES (601, 1, 'i'), (602, 0, 'i') ON CONFLICT (email) DO UPDATE SET visits = 0;
-- @error 21000
INSERT INTO users (id, tenant, email) VALUES (601, 1, 'c'), (602, 0, 'c') ON CONFLICT (email) DO UPDATE SET visits = 0;

-- Only the arbiter's conflicts are forgiven.
INSERT INTO users (tenant, email, nick) VALUES (42, 'b', 'ann') ON CONFLICT (email) DO NOTHING;
-- @error 23505
INSERT INTO users (tenant, email, nick) VALUES (42, 'j', 'ann') ON CONFLICT (email) DO NOTHING;
-- @error 23505
INSERT INTO users (tenant, email) VALUES (42, 'b') ON CONFLICT (email) DO UPDATE SET email = 'a';
-- @error 23505
INSERT INTO users (tenant, email, slug) VALUES (1, 'a', 'new') ON CONFLICT (tenant, slug) DO NOTHING;
-- @error 42P10
INSERT INTO users (id, tenant, visits) VALUES (600, 1, 1) ON CONFLICT (visits) DO NOTHING;
-- @error 22001
INSERT INTO users (id, tenant, email) VALUES (600, 1, repeat('x', 21)) ON CONFLICT (email) DO NOTHING;

BEGIN;
INSERT INTO users (tenant, email) VALUES (0, 'k') ON CONFLICT (email) DO NOTHING;
WITH seen AS (
  INSERT INTO users (tenant, email) VALUES (1, 'k'), (1, 'l') ON CONFLICT (email) DO UPDATE SET visits = 2 RETURNING *)
SELECT tenant, email, visits FROM seen ORDER BY email;
SAVEPOINT own;
-- @error 23505
INSERT INTO users (tenant, email) VALUES (42, 'b') ON CONFLICT (email) DO UPDATE SET email = 'a';
ROLLBACK TO own;
COMMIT;

CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.email := lower(NEW.email); RETURN NEW; END $$;
CREATE TRIGGER tidy BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION tidy();
INSERT INTO users (tenant, email) VALUES (1, 'A') ON CONFLICT (email) DO UPDATE SET visits = -1 RETURNING *;
SELECT * FROM users ORDER BY id;

CREATE OR REPLACE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  /* It's */ NEW.visits := (SELECT count(*) FROM users WHERE tenant = NEW.tenant); /* that's */ RETURN NEW; END $$;
INSERT INTO users (tenant, email) VALUES (0, 'a') ON CONFLICT (email) DO UPDATE SET visits = excluded.visits RETURNING *;
-- @refused
INSERT INTO users (tenant, email) VALUES (1, 'a') ON CONFLICT (email) DO UPDATE SET visits = excluded.visits;
