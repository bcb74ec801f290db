-- Each row must be found again by its key, however the key was written.
CREATE DOMAIN code AS varchar(3);
CREATE TABLE words (k text, v int);
CREATE TABLE codes (k code, v int);
CREATE TABLE tokens (k uuid, v int);
CREATE TABLE smalls (k smallint, v int);
-- @cluster
SELECT shoal.distribute('words', 'k'), shoal.distribute('codes', 'k'),
  shoal.distribute('tokens', 'k'), shoal.distribute('smalls', 'k');

INSERT INTO words VALUES ('a', 1), ('é日', 2), ('', 3), (NULL, 4), ('it''s', 5), (E'a\\b\n', 6),
  ('a ', 7), (12, 8), (upper('x') || 'y', 9), (1.50, 10), (true, 11), (007, 12);
SELECT * FROM words WHERE k = 'a' ORDER BY v;
SELECT * FROM words WHERE k = 'é日' ORDER BY v;
SELECT * FROM words WHERE k = U&'\00e9\65e5';
SELECT * FROM words WHERE k = E'\xc3\xa9\u65e5';
SELECT * FROM words WHERE k = '';
SELECT * FROM words WHERE k IS NULL;
SELECT * FROM words WHERE k = $$it's$$;
SELECT * FROM words WHERE k = 'it'
  '''s';
SELECT * FROM words WHERE k = E'a\\b\n';
SELECT * FROM words WHERE k = 'a ';
SELECT * FROM words WHERE k = 'a  '::char(3);
SELECT * FROM words WHERE k = 'abc'::varchar(1);
SELECT * FROM words WHERE k = 'abc'::char;
SELECT * FROM words WHERE k = '12';
SELECT * FROM words WHERE k = '7';
SELECT * FROM words WHERE k = '1.50';
SELECT * FROM words WHERE k = 'true';
SELECT * FROM words WHERE k = 'Xy';
SELECT * FROM words WHERE k = 'a' COLLATE "C";
SELECT * FROM words WHERE k = ANY ('{a,"a ",é日,NULL,"it''s"}');
SELECT * FROM words WHERE k LIKE 'a%';

INSERT INTO codes VALUES ('abc    ', 1), ('de     ', 2), ('f', 3), ('ghijk'::code, 4);
SELECT * FROM codes WHERE k = 'abc';
SELECT * FROM codes WHERE k = 'de ';
SELECT * FROM codes WHERE k = 'ghi';
SELECT * FROM codes WHERE k = 'abc    ';
-- @error 22001
INSERT INTO codes VALUES ('toolong', 5);

INSERT INTO tokens VALUES ('00000000-0000-0000-0000-000000000000', 1),
  ('{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}', 2), (md5('x')::uuid, 3);
SELECT * FROM tokens WHERE k = '00000000000000000000000000000000' ORDER BY v;
SELECT * FROM tokens WHERE k = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' ORDER BY v;
SELECT * FROM tokens WHERE k = 'a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11'::uuid;
SELECT * FROM tokens WHERE k = '9dd4e461268c8034f5c8564e155c67a6';
-- @error 22P02
SELECT * FROM tokens WHERE k = 'not a uuid';

INSERT INTO smalls VALUES (1.5, 1), (2.5, 2), (-2.5, 3), (4.5::float8, 4), ('  5', 5), (-32768, 6);
SELECT * FROM smalls WHERE k = 2;
SELECT * FROM smalls WHERE k = 3;
SELECT * FROM smalls WHERE k = -3;
SELECT * FROM smalls WHERE k = 4;
SELECT * FROM smalls WHERE k = 5::bigint;
SELECT * FROM smalls WHERE k = -32768;
SELECT * FROM smalls WHERE k = 100000;
-- @error 22003
INSERT INTO smalls VALUES (1, 7), (100000, 8);
TABLE smalls;
