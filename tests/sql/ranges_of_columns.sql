-- A range key of two columns. Sensor 2 lies on three shards.
-- @include ranges.sql
CREATE TABLE reading (sensor int, at timestamptz, id serial UNIQUE, value int, PRIMARY KEY (sensor, at));
CREATE TABLE remark (at timestamptz, sensor bigint, text text,
                     FOREIGN KEY (sensor, at) REFERENCES reading ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE alarm (sensor int UNIQUE, at timestamptz, reading int REFERENCES reading (id));
CREATE TABLE parted (sensor int, at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE parted_old PARTITION OF parted FOR VALUES FROM (MINVALUE) TO ('2024-01-02 12:00+00');
CREATE TABLE parted_new PARTITION OF parted DEFAULT;
-- @cluster
SELECT shoal.distribute(t::regclass, 'sensor, at', keyspace => 'series')
FROM unnest('{reading, remark, alarm, parted}'::text[]) t;
SET TimeZone = 'UTC';

INSERT INTO reading (sensor, at, value)
SELECT s, timestamptz '2024-01-01' + h * interval '1 hour', h FROM generate_series(1, 4) s, generate_series(0, 70, 10) h;
INSERT INTO reading (at, sensor, value) VALUES ('2024-01-02', 2, 100), ('Jan 3 2024', 1 + 1, 101), ('2024-01-02', 9, 102);
INSERT INTO remark SELECT at, sensor, 'v' || value FROM reading WHERE value % 20 = 0;
INSERT INTO remark (sensor, text) VALUES (2, 'no time'), (NULL, 'no sensor');
INSERT INTO remark (at) VALUES ('2024-01-05');
INSERT INTO parted SELECT sensor, at FROM reading;
SELECT * FROM reading WHERE sensor = 2;
SELECT * FROM reading WHERE sensor = 2 AND at = '2024-01-02';
SELECT * FROM reading WHERE sensor IN (1, 2) AND at > '2024-01-02' AND at <= '2024-01-03';
SELECT * FROM reading WHERE sensor >= 2 AND at < '2024-01-02';
SELECT * FROM reading WHERE sensor > 2 OR at < '2024-01-02';
SELECT * FROM reading WHERE (sensor, at) > (2, '2024-01-02 12:00');
SELECT * FROM reading WHERE (sensor, at) IN ((1, '2024-01-01'), (2, '2024-01-03'));
SELECT * FROM remark WHERE sensor = 2 AND at IS NULL;
SELECT * FROM reading WHERE id = 14;
SELECT * FROM reading JOIN remark USING (sensor, at);
SELECT * FROM reading r LEFT JOIN remark m ON m.sensor = r.sensor AND m.at = r.at WHERE r.sensor = 2;
SELECT count(*) FROM reading JOIN remark USING (sensor);
SELECT count(*) FROM reading a, reading b, remark m WHERE m.sensor = a.sensor AND m.at = b.at;
SELECT * FROM reading WHERE (sensor, at) IN (SELECT sensor, at FROM remark);
SELECT sensor, count(*), max(at) FROM reading GROUP BY sensor;
SELECT DISTINCT ON (sensor) * FROM reading ORDER BY sensor, at DESC;
SELECT sensor, at, sum(value) OVER (PARTITION BY sensor ORDER BY at) FROM reading ORDER BY 1, 2;
SELECT * FROM reading ORDER BY sensor, at LIMIT 12;
SELECT * FROM reading ORDER BY sensor, at DESC LIMIT 10;
SELECT * FROM reading WHERE sensor = 2 ORDER BY at DESC LIMIT 5;
SELECT * FROM reading WHERE sensor IN (1, 2) ORDER BY at DESC, sensor LIMIT 5;
SELECT * FROM remark WHERE sensor = 2 ORDER BY sensor, at DESC LIMIT 2;
SELECT * FROM remark WHERE sensor = 2 ORDER BY at LIMIT 9;
SELECT * FROM parted WHERE sensor = 2 AND at >= '2024-01-02';

INSERT INTO alarm VALUES (2, '2024-01-01', 1), (3, '2024-01-01', 33);
-- @error 23505
INSERT INTO alarm VALUES (2, '2024-01-05', 1);
INSERT INTO alarm VALUES (2, '2024-01-05', 2) ON CONFLICT (sensor) DO UPDATE SET reading = excluded.reading;
INSERT INTO reading VALUES (2, '2024-01-03', 500, 0) ON CONFLICT (sensor, at) DO UPDATE SET value = -1;
-- @error 23503
INSERT INTO alarm VALUES (7, '2024-01-05', 999);
-- @error 23503
INSERT INTO remark VALUES ('2024-01-05', 2, 'of nothing');
UPDATE alarm SET at = '2024-01-04' WHERE sensor = 2 RETURNING *;
UPDATE reading SET at = at + interval '49 hours' WHERE sensor = 2 AND value = 0 RETURNING *;
UPDATE reading SET sensor = 7 WHERE sensor = 1 AND value = 20;
UPDATE reading r SET value = r.value + 1 FROM alarm a WHERE a.sensor = r.sensor;
MERGE INTO reading r USING (VALUES (2, timestamptz '2024-01-02'), (2, '2024-01-09'), (0, '2024-01-09')) AS s (sensor, at)
ON r.sensor = s.sensor AND r.at = s.at
WHEN MATCHED THEN UPDATE SET value = 7 WHEN NOT MATCHED THEN INSERT VALUES (s.sensor, s.at, 600 + s.sensor, 8);
MERGE INTO alarm a USING (VALUES (2), (5)) AS s (sensor) ON a.sensor = s.sensor
WHEN NOT MATCHED THEN INSERT VALUES (s.sensor, '2024-01-03');
DELETE FROM reading WHERE sensor = 4 AND at < '2024-01-02';
SELECT * FROM reading FULL JOIN remark USING (sensor, at);
SELECT * FROM alarm;

-- Code may not assume that a sensor's rows lie together.
CREATE FUNCTION count_siblings() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NEW.value := (SELECT count(*) FROM reading WHERE sensor = NEW.sensor); RETURN NEW; END $$;
CREATE TRIGGER siblings BEFORE INSERT ON reading FOR EACH ROW EXECUTE FUNCTION count_siblings();
-- @refused
INSERT INTO reading VALUES (2, '2024-05-05');
-- @refused
ALTER TABLE alarm DROP COLUMN at;
-- @refused
ALTER TABLE alarm ALTER at TYPE date;
-- @refused
SELECT shoal.scope_foreign_key('alarm', 'alarm_reading_fkey', 'tenant');
