-- Chat 1 is salted in two tables, which then agree in their keys and not in their shards.
CREATE TABLE chat (id bigint PRIMARY KEY, title text);
CREATE TABLE message (chat bigint REFERENCES chat ON DELETE CASCADE ON UPDATE CASCADE, id serial, author int,
                      token text UNIQUE, PRIMARY KEY (chat, id));
CREATE TABLE reaction (chat bigint, message int, sign text, PRIMARY KEY (chat, message),
                       FOREIGN KEY (chat, message) REFERENCES message ON DELETE CASCADE ON UPDATE CASCADE);
CREATE VIEW talk AS SELECT chat, author FROM message;
-- @cluster
SELECT shoal.distribute('chat', 'id'), shoal.distribute('message', 'chat'), shoal.distribute('reaction', 'chat');
INSERT INTO chat SELECT n, 'chat ' || n FROM generate_series(1, 9) n;
INSERT INTO message (chat, author, token)
SELECT CASE WHEN n % 2 = 0 THEN 1 ELSE n % 9 + 1 END, n % 5, 't' || n FROM generate_series(1, 200) n;
INSERT INTO reaction SELECT chat, id, 'up' FROM message WHERE id % 3 = 0;
-- @cluster
SELECT shoal.wait(shoal.salt('message', '1', 5));
-- @cluster
SELECT shoal.wait(shoal.salt('reaction', '1', 3));

SELECT * FROM message WHERE chat = 1;
SELECT * FROM message WHERE chat = 1 AND id = 40;
SELECT * FROM message WHERE chat IN (1, 2) AND id IN (1, 2, 4, 6, 19);
SELECT * FROM message WHERE chat = 1 AND id BETWEEN 10 AND 14;
SELECT * FROM message WHERE chat = 1 AND (id = 2 OR author = 3);
SELECT * FROM message WHERE chat = 1 ORDER BY id DESC LIMIT 7 OFFSET 2;
SELECT * FROM message WHERE token = 't88';
SELECT chat, count(*), count(DISTINCT author), min(token) FROM message GROUP BY chat HAVING count(*) > 11;
SELECT DISTINCT chat, author FROM message;
SELECT DISTINCT ON (chat) chat, id FROM message ORDER BY chat, id DESC;
SELECT chat, id, row_number() OVER (PARTITION BY chat ORDER BY id) FROM message;
SELECT chat FROM message UNION SELECT id FROM chat;
SELECT id FROM chat EXCEPT SELECT chat FROM message WHERE id = 4;
SELECT chat, count(*) FROM talk GROUP BY chat;
SELECT title, m.id FROM chat c JOIN message m ON m.chat = c.id;
SELECT title, count(m.id) FROM chat c LEFT JOIN message m ON m.chat = c.id WHERE c.id = 1 GROUP BY title;
SELECT title, m.id FROM chat c JOIN message m ON m.chat = c.id WHERE c.id = 1 AND m.id IN (2, 4, 6, 8);
SELECT id, (SELECT max(id) FROM message WHERE chat = c.id) FROM chat c;
SELECT m.id, sign FROM message m JOIN reaction r ON (r.chat, r.message) = (m.chat, m.id);
SELECT m.id, sign FROM message m LEFT JOIN reaction r ON (r.chat, r.message) = (m.chat, m.id) WHERE m.chat = 1 AND m.id = 12;
SELECT count(*) FROM message a JOIN message b USING (chat);
SELECT count(*) FROM message a JOIN message b USING (chat, id);

INSERT INTO message (chat, author) VALUES (1, 1) RETURNING *;
INSERT INTO message (chat, author) VALUES (1, 2), (2, 2), (1, 3), (0 + 1, 4), (1, 5) RETURNING *;
INSERT INTO message VALUES (1, 1000), (1, 1000 + 1), (1, '1002'), (3, 1000), (1, DEFAULT), (1, 1003.4);
INSERT INTO message (chat, author) SELECT id, 9 FROM chat ORDER BY id;
INSERT INTO message (chat, id) SELECT chat, id + 2000 FROM message WHERE chat = 1 AND id < 30;
INSERT INTO reaction SELECT chat, id, 'new' FROM message WHERE id > 2000;
-- @error 23505
INSERT INTO message VALUES (1, 40);
-- @error 23505
INSERT INTO message VALUES (1, 3000, 0, 't2');
-- @error 23505
INSERT INTO message VALUES (2, 3000, 0, 't4');
-- @error 23503
INSERT INTO reaction VALUES (1, 3000);
-- @error 23503
INSERT INTO message VALUES (77, 3000);
INSERT INTO message VALUES (1, 2, 7), (1, 4, 7), (1, 3001, 7) ON CONFLICT (chat, id) DO UPDATE SET author = 70;
INSERT INTO message VALUES (1, 3002, 8, 't6'), (1, 3003, 8, 't8') ON CONFLICT (token) DO UPDATE SET author = 80;
INSERT INTO reaction VALUES (1, 6), (1, 8), (1, 12) ON CONFLICT DO NOTHING;
UPDATE message SET author = author + 1 WHERE chat = 1;
UPDATE message SET id = id + 4000 WHERE chat = 1 AND id < 20;
UPDATE message SET id = 5000 WHERE chat = 1 AND id = 24 RETURNING *;
UPDATE message SET chat = 2 WHERE chat = 1 AND id BETWEEN 30 AND 40;
UPDATE message SET chat = 1 WHERE chat = 3 AND id < 100;
UPDATE message m SET author = length(title) FROM chat c WHERE c.id = m.chat AND m.id % 7 = 0;
MERGE INTO message m USING (VALUES (1, 50), (1, 52), (1, 6000), (1, 6001), (4, 6002)) AS s (chat, id)
ON m.chat = s.chat AND m.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.chat, s.id);
DELETE FROM message WHERE (chat, id) IN (SELECT chat, id FROM message WHERE chat = 1 ORDER BY id LIMIT 5 FOR UPDATE);
SELECT * FROM message WHERE token = 't12';
SELECT * FROM message WHERE chat = 1 AND id IN (1000, 1001, 1002, 1003, 4002, 4004, 5000, 6000, 6001);

CREATE UNIQUE INDEX by_author ON message (chat, author) WHERE author > 1000;
UPDATE message SET author = 1001 WHERE chat = 1 AND id = 100;
-- @error 23505
UPDATE message SET author = 1001 WHERE chat = 1 AND id = 102;
-- @error 23505
UPDATE message SET author = 1001 WHERE chat = 1 AND id = 104;
CREATE FUNCTION length_of(wanted bigint) RETURNS bigint LANGUAGE sql STABLE
AS 'SELECT count(*) FROM message WHERE chat = wanted';
-- @cluster
SELECT shoal.route_function('length_of(bigint)', 'wanted');
-- @refused
SELECT length_of(1);
BEGIN;
UPDATE chat SET id = 10 WHERE id = 1;
SELECT chat, count(*) FROM reaction GROUP BY chat;
ROLLBACK;
BEGIN;
DELETE FROM chat WHERE id = 1;
SELECT (SELECT count(*) FROM message), count(*) FROM reaction;
ROLLBACK;
SELECT * FROM message;
SELECT * FROM reaction;

-- @cluster
SELECT shoal.wait(shoal.unsalt('message', '1'));
SELECT length_of(1);
SELECT * FROM message;
SELECT title, m.id, sign FROM chat c JOIN message m ON m.chat = c.id LEFT JOIN reaction r ON r.message = m.id;
-- @error 23505
UPDATE message SET author = 1001 WHERE chat = 1 AND id = 102;
-- @error 23503
INSERT INTO message VALUES (77, 3000);
DELETE FROM chat WHERE id = 1;
SELECT * FROM reaction;
