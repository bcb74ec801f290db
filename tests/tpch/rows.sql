-- Fills the tables on one server. :suppliers sets the scale, and is 10,000 at TPC-H's scale 1.
-- Each value is a hash of its row's number and a seed for the column, so every run gives the same.

-- From 0 to choices - 1.
CREATE FUNCTION pg_temp.draw(n bigint, seed int, choices int) RETURNS int IMMUTABLE
RETURN (hashint8extended(n, seed) & 2147483647) % choices;

CREATE FUNCTION pg_temp.pick(n bigint, seed int, words text[]) RETURNS text IMMUTABLE
RETURN words[1 + pg_temp.draw(n, seed, cardinality(words))];

CREATE FUNCTION pg_temp.word(n bigint, seed int) RETURNS text IMMUTABLE
RETURN pg_temp.pick(n, seed, '{amber,anchor,barnacle,beacon,breaker,channel,coral,current,damaged,
  delta,driftwood,estuary,fathom,harbour,inlet,island,jetty,kelp,lagoon,late,mooring,oyster,pebble,
  reef,refund,sandbar,seagrass,shingle,spray,tide}');

CREATE FUNCTION pg_temp.phrase(n bigint, seed int) RETURNS text IMMUTABLE
RETURN pg_temp.word(n, seed) || ' ' || pg_temp.word(n, seed + 100) || ' '
  || pg_temp.word(n, seed + 200) || ' ' || pg_temp.word(n, seed + 300);

CREATE FUNCTION pg_temp.phone(n bigint, nation int) RETURNS text IMMUTABLE
RETURN (10 + nation)::text || '-555-' || (10000000 + pg_temp.draw(n, 1, 90000000))::text;

CREATE FUNCTION pg_temp.balance(n bigint, seed int) RETURNS numeric IMMUTABLE
RETURN (pg_temp.draw(n, seed, 1100000) - 100000) * 0.01;

CREATE FUNCTION pg_temp.price(part int) RETURNS numeric IMMUTABLE
RETURN (90000 + pg_temp.draw(part, 2, 110000)) * 0.01;

-- A part has four suppliers, numbered from 0.
CREATE FUNCTION pg_temp.supplier_of(part int, which int) RETURNS int IMMUTABLE
RETURN 1 + (pg_temp.draw(part, 3, :suppliers) + which * (:suppliers / 4 - 1)) % :suppliers;

CREATE FUNCTION pg_temp.order_date(n bigint) RETURNS date IMMUTABLE
RETURN date '1992-01-01' + pg_temp.draw(n, 4, 2400);

INSERT INTO region
SELECT n - 1, name, pg_temp.phrase(n, 5)
FROM unnest('{AFRICA,AMERICA,ASIA,EUROPE,OCEANIA}'::text[]) WITH ORDINALITY AS names (name, n);

INSERT INTO nation
SELECT n - 1, name, (n - 1) / 5, pg_temp.phrase(n, 6)
FROM unnest('{GHANA,KENYA,NAMIBIA,SENEGAL,TUNISIA,BRAZIL,CANADA,CHILE,MEXICO,PERU,INDIA,JAPAN,KOREA,
  OMAN,VIETNAM,GREECE,IRELAND,NORWAY,POLAND,PORTUGAL,AUSTRALIA,FIJI,PALAU,SAMOA,TONGA}'::text[])
  WITH ORDINALITY AS names (name, n);

-- Suppliers are dealt out in turn, so that every nation has some at the smallest scale.
INSERT INTO supplier
SELECT n, 'Supplier ' || n, n || ' ' || pg_temp.word(n, 7) || ' quay', n % 25,
  pg_temp.phone(-n, n % 25), pg_temp.balance(n, 8), pg_temp.phrase(n, 9)
FROM generate_series(1, :suppliers) n;

INSERT INTO customer
SELECT n, 'Customer ' || n, n || ' ' || pg_temp.word(n, 10) || ' street', nation,
  pg_temp.phone(n, nation), pg_temp.balance(n, 11),
  pg_temp.pick(n, 12, '{FARMING,FISHING,MINING,RETAIL,SHIPPING}'), pg_temp.phrase(n, 13)
FROM generate_series(1, 15 * :suppliers) n, pg_temp.draw(n, 14, 25) nation;

INSERT INTO part
SELECT n, pg_temp.phrase(n, 15), 'Maker ' || maker, 'Brand ' || maker || 1 + pg_temp.draw(n, 16, 5),
  pg_temp.pick(n, 17, '{BASIC,COMPACT,DELUXE,HEAVY,LIGHT,SALE}') || ' '
    || pg_temp.pick(n, 18, '{CAST,COATED,FORGED,MILLED,ROLLED}') || ' '
    || pg_temp.pick(n, 19, '{BRONZE,IRON,LEAD,PEWTER,ZINC}'),
  1 + pg_temp.draw(n, 20, 50),
  pg_temp.pick(n, 21, '{TINY,MID,BIG,HUGE}') || ' '
    || pg_temp.pick(n, 22, '{BAG,BOX,CRATE,DRUM,TUBE}'),
  pg_temp.price(n), pg_temp.word(n, 23)
FROM generate_series(1, 20 * :suppliers) n, LATERAL (SELECT 1 + pg_temp.draw(n, 24, 5)) m (maker);

INSERT INTO partsupp
SELECT 1 + n / 4, pg_temp.supplier_of(1 + n / 4, n % 4), 1 + pg_temp.draw(n, 25, 9999),
  (100 + pg_temp.draw(n, 26, 99900)) * 0.01, pg_temp.phrase(n, 27)
FROM generate_series(0, 80 * :suppliers - 1) n;

-- An order has 1 to 7 lines. The data stands as of the middle of 1995: later lines are open.
INSERT INTO lineitem
SELECT order_key, part, pg_temp.supplier_of(part, pg_temp.draw(n, 28, 4)), line,
  quantity, quantity * pg_temp.price(part),
  pg_temp.draw(n, 29, 11) * 0.01, pg_temp.draw(n, 30, 9) * 0.01,
  CASE WHEN received > '1995-06-30' THEN 'N' ELSE pg_temp.pick(n, 31, '{A,R}') END,
  CASE WHEN shipped > '1995-06-30' THEN 'O' ELSE 'F' END,
  shipped, pg_temp.order_date(order_key) + 30 + pg_temp.draw(n, 32, 61), received,
  pg_temp.pick(n, 33, '{CALL FIRST,LEAVE AT DOOR,NONE,SIGNATURE}'),
  pg_temp.pick(n, 34, '{AIR,BARGE,COURIER,POST,RAIL,ROAD,SEA}'), pg_temp.phrase(n, 35)
FROM generate_series(1, 150 * :suppliers) order_key,
  generate_series(1, 1 + pg_temp.draw(order_key, 36, 7)) line,
  LATERAL (SELECT order_key * 8 + line) numbered (n),
  LATERAL (
    SELECT 1 + pg_temp.draw(n, 37, 20 * :suppliers), 1 + pg_temp.draw(n, 38, 50),
      pg_temp.order_date(order_key) + 1 + pg_temp.draw(n, 39, 120)
  ) drawn (part, quantity, shipped),
  LATERAL (SELECT shipped + 1 + pg_temp.draw(n, 40, 30)) arrival (received);

-- Every third customer has no orders.
INSERT INTO orders
SELECT n, 3 * pg_temp.draw(n, 41, 5 * :suppliers) + 1 + pg_temp.draw(n, 42, 2), status, total,
  pg_temp.order_date(n), pg_temp.pick(n, 43, '{1-RUSH,2-SOON,3-NORMAL,4-RELAXED,5-WHENEVER}'),
  'Clerk ' || pg_temp.draw(n, 44, 100), 0, pg_temp.phrase(n, 45)
FROM (
  SELECT l_orderkey, CASE min(l_linestatus) WHEN max(l_linestatus) THEN min(l_linestatus) ELSE 'P' END,
    sum(l_extendedprice * (1 - l_discount) * (1 + l_tax))
  FROM lineitem GROUP BY l_orderkey ORDER BY l_orderkey
) totals (n, status, total);
