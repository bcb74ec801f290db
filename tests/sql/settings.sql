CREATE TABLE moments (k int PRIMARY KEY, at timestamptz, span interval, ratio float8, raw bytea);
-- @cluster
SELECT shoal.distribute('moments', 'k');
INSERT INTO moments VALUES (0, '2020-01-02 03:04Z', '1 day 2 hours', 0.1, 'a'),
  (1, '2020-06-02 03:04Z', '1 year', 1e-7, '\x00'), (2, NULL, '-3 minutes', 1.0 / 3, ''),
  (42, '1999-12-31 23:59Z', '0', 2, 'z');

SELECT * FROM moments WHERE k = 1;
SET TIME ZONE 'Asia/Tokyo';
SET intervalstyle = iso_8601;
SET datestyle TO German, DMY;
SET SESSION extra_float_digits = -3;
SET bytea_output = 'escape';
SET client_min_messages TO warning;
SELECT * FROM moments WHERE k = 1;
TABLE moments;
SHOW timezone;
UPDATE moments SET at = '03.04.2021 12:00';
RESET ALL;
TABLE moments;

BEGIN;
SELECT at FROM moments WHERE k = 1;
SET LOCAL timezone = 'America/Lima';
SELECT at FROM moments;
SAVEPOINT s;
SET timezone = 'Africa/Nairobi';
SELECT at FROM moments;
ROLLBACK TO s;
SELECT at FROM moments;
COMMIT;
SELECT at FROM moments;
BEGIN;
SET timezone = 'Asia/Kolkata';
ROLLBACK;
SELECT at FROM moments;
SET LOCAL timezone = 'Asia/Kolkata';
SELECT at FROM moments;

SELECT set_config('app.tenant', 'it''s \ 7', false);
SELECT current_setting('app.tenant') FROM moments;
BEGIN;
SELECT set_config('app.tenant', 'local', true);
SELECT current_setting('app.tenant') FROM moments;
COMMIT;
SELECT set_config('app.tenant', k::text, false) FROM moments WHERE k = 1;
SELECT current_setting('app.tenant') FROM moments;
SET app.tenant TO DEFAULT;
SELECT current_setting('app.tenant') FROM moments;

-- @error 22023
SET timezone = 'Nowhere/Land';
-- @error 42704
SET no_such_setting = 1;
SET application_name = 'settings test';
SELECT current_setting('application_name') FROM moments;
SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT 'a\'; b' FROM moments WHERE k = '\061';
RESET standard_conforming_strings;
SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY;
-- @error 25006
DELETE FROM moments WHERE k = 1;
SET default_transaction_read_only = off;
SET statement_timeout = '300ms';
-- @error 57014
SELECT pg_sleep(20) FROM moments WHERE k = 1;
DISCARD ALL;
SHOW statement_timeout;
SELECT current_setting('application_name') FROM moments;

-- A quoted name is a setting's, even if it is spelled like a statement.
-- @error 42704
SET "TRANSACTION SNAPSHOT" = 1;
-- @error 42704
RESET "TRANSACTION SNAPSHOT";
-- @error 42704
SET "SESSION CHARACTERISTICS" = 1;
-- @error 0A000
SET LOCAL TRANSACTION SNAPSHOT '';
