-- q01: Totals of what has shipped, by return flag and status.
SELECT l_returnflag, l_linestatus, sum(l_quantity) AS units, sum(l_extendedprice) AS gross,
  sum(l_extendedprice * (1 - l_discount)) AS net,
  sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS taxed,
  avg(l_quantity) AS mean_units, avg(l_extendedprice) AS mean_gross,
  avg(l_discount) AS mean_discount, count(*) AS lines
FROM lineitem
WHERE l_shipdate <= date '1998-11-30' - interval '100 days'
GROUP BY l_returnflag, l_linestatus
ORDER BY l_returnflag, l_linestatus;

-- q02: A region's cheapest supplier of each part of one size and metal.
SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
FROM part
  JOIN partsupp ON ps_partkey = p_partkey
  JOIN supplier ON s_suppkey = ps_suppkey
  JOIN nation ON n_nationkey = s_nationkey
  JOIN region ON r_regionkey = n_regionkey
WHERE r_name = 'ASIA' AND p_size = 20 AND p_type LIKE '%ZINC'
  AND ps_supplycost = (
    SELECT min(offer.ps_supplycost)
    FROM partsupp offer
      JOIN supplier ON s_suppkey = offer.ps_suppkey
      JOIN nation ON n_nationkey = s_nationkey
      JOIN region ON r_regionkey = n_regionkey
    WHERE offer.ps_partkey = p_partkey AND r_name = 'ASIA')
ORDER BY s_acctbal DESC, n_name, s_name, p_partkey
LIMIT 100;

-- q03: A segment's most valuable orders that were waiting on one day.
SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS waiting, o_orderdate, o_shippriority
FROM customer, orders, lineitem
WHERE o_custkey = c_custkey AND l_orderkey = o_orderkey AND c_mktsegment = 'FISHING'
  AND o_orderdate < date '1995-04-10' AND l_shipdate > date '1995-04-10'
GROUP BY l_orderkey, o_orderdate, o_shippriority
ORDER BY waiting DESC, o_orderdate, l_orderkey
LIMIT 10;

-- q04: A quarter's orders with a late line, by priority.
SELECT o_orderpriority, count(*) AS late_orders
FROM orders
WHERE o_orderdate >= date '1994-04-01' AND o_orderdate < date '1994-04-01' + interval '3 months'
  AND EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = o_orderkey AND l_receiptdate > l_commitdate)
GROUP BY o_orderpriority
ORDER BY o_orderpriority;

-- q05: A year's sales within each nation of a region.
SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS domestic
FROM orders
  JOIN customer ON c_custkey = o_custkey
  JOIN lineitem ON l_orderkey = o_orderkey
  JOIN supplier ON s_suppkey = l_suppkey AND s_nationkey = c_nationkey
  JOIN nation ON n_nationkey = s_nationkey
  JOIN region ON r_regionkey = n_regionkey
WHERE r_name = 'EUROPE'
  AND o_orderdate >= date '1996-01-01' AND o_orderdate < date '1996-01-01' + interval '1 year'
GROUP BY n_name
ORDER BY domestic DESC, n_name;

-- q06: What a year's middling discounts on small lines cost.
SELECT sum(l_extendedprice * l_discount) AS forgone
FROM lineitem
WHERE l_shipdate >= date '1993-01-01' AND l_shipdate < date '1993-01-01' + interval '1 year'
  AND l_discount BETWEEN 0.04 AND 0.06 AND l_quantity < 25;

-- q07: Trade between two nations, each way, by year.
SELECT exporter, importer, ship_year, sum(net) AS trade
FROM (
  SELECT origin.n_name AS exporter, destination.n_name AS importer,
    extract(year FROM l_shipdate) AS ship_year, l_extendedprice * (1 - l_discount) AS net
  FROM lineitem
    JOIN orders ON o_orderkey = l_orderkey
    JOIN supplier ON s_suppkey = l_suppkey
    JOIN customer ON c_custkey = o_custkey
    JOIN nation origin ON origin.n_nationkey = s_nationkey
    JOIN nation destination ON destination.n_nationkey = c_nationkey
  WHERE l_shipdate BETWEEN date '1994-01-01' AND date '1995-12-31'
    AND (origin.n_name = 'CHILE' AND destination.n_name = 'JAPAN'
      OR origin.n_name = 'JAPAN' AND destination.n_name = 'CHILE')
) crossings
GROUP BY exporter, importer, ship_year
ORDER BY exporter, importer, ship_year;

-- q08: One nation's share of a region's purchases of one type of part, by year.
SELECT order_year, sum(CASE WHEN exporter = 'KENYA' THEN net ELSE 0 END) / sum(net) AS share
FROM (
  SELECT extract(year FROM o_orderdate) AS order_year, origin.n_name AS exporter,
    l_extendedprice * (1 - l_discount) AS net
  FROM part, lineitem, orders, customer, supplier, nation origin, nation destination, region
  WHERE l_partkey = p_partkey AND o_orderkey = l_orderkey AND c_custkey = o_custkey
    AND s_suppkey = l_suppkey AND origin.n_nationkey = s_nationkey
    AND destination.n_nationkey = c_nationkey AND r_regionkey = destination.n_regionkey
    AND r_name = 'AFRICA' AND p_type = 'HEAVY FORGED IRON'
    AND o_orderdate BETWEEN date '1994-01-01' AND date '1995-12-31'
) purchases
GROUP BY order_year
ORDER BY order_year;

-- q09: The margin on parts with a word in their name, by supplier's nation and year.
SELECT exporter, order_year, sum(margin) AS total_margin
FROM (
  SELECT n_name AS exporter, extract(year FROM o_orderdate) AS order_year,
    l_extendedprice * (1 - l_discount) - l_quantity * ps_supplycost AS margin
  FROM lineitem
    JOIN part ON p_partkey = l_partkey
    JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
    JOIN supplier ON s_suppkey = l_suppkey
    JOIN orders ON o_orderkey = l_orderkey
    JOIN nation ON n_nationkey = s_nationkey
  WHERE p_name LIKE '% coral %'
) sales
GROUP BY exporter, order_year
ORDER BY exporter, order_year DESC;

-- q10: The customers who returned the most of a quarter's orders.
SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS returned, c_acctbal, n_name,
  c_address, c_phone, c_comment
FROM customer
  JOIN nation ON n_nationkey = c_nationkey
  JOIN orders ON o_custkey = c_custkey
  JOIN lineitem ON l_orderkey = o_orderkey
WHERE l_returnflag = 'R'
  AND o_orderdate >= date '1994-07-01' AND o_orderdate < date '1994-07-01' + interval '3 months'
GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment
ORDER BY returned DESC, c_custkey
LIMIT 20;

-- q11: The parts in which a nation's suppliers hold unusually valuable stock.
SELECT ps_partkey, sum(ps_availqty * ps_supplycost) AS stock
FROM partsupp, supplier, nation
WHERE s_suppkey = ps_suppkey AND n_nationkey = s_nationkey AND n_name = 'NORWAY'
GROUP BY ps_partkey
HAVING sum(ps_availqty * ps_supplycost) > (
  SELECT 3 * avg(ps_availqty * ps_supplycost)
  FROM partsupp, supplier, nation
  WHERE s_suppkey = ps_suppkey AND n_nationkey = s_nationkey AND n_name = 'NORWAY')
ORDER BY stock DESC, ps_partkey;

-- q12: Lines that left in time and arrived late, by carrier and urgency.
SELECT l_shipmode,
  sum(CASE WHEN o_orderpriority IN ('1-RUSH', '2-SOON') THEN 1 ELSE 0 END) AS pressing,
  sum(CASE WHEN o_orderpriority NOT IN ('1-RUSH', '2-SOON') THEN 1 ELSE 0 END) AS routine
FROM lineitem JOIN orders ON o_orderkey = l_orderkey
WHERE l_shipmode IN ('BARGE', 'SEA') AND l_shipdate < l_commitdate AND l_commitdate < l_receiptdate
  AND l_receiptdate >= date '1996-01-01' AND l_receiptdate < date '1996-01-01' + interval '1 year'
GROUP BY l_shipmode
ORDER BY l_shipmode;

-- q13: How many customers have each number of untroubled orders, none included.
SELECT placed, count(*) AS customers
FROM (
  SELECT c_custkey, count(o_orderkey) AS placed
  FROM customer LEFT JOIN orders ON o_custkey = c_custkey AND o_comment NOT LIKE '%damaged%refund%'
  GROUP BY c_custkey
) histories
GROUP BY placed
ORDER BY customers DESC, placed DESC;

-- q14: The percentage of a month's sales that came from parts on sale.
SELECT 100.0 * sum(CASE WHEN p_type LIKE 'SALE%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
  / sum(l_extendedprice * (1 - l_discount)) AS on_sale
FROM lineitem JOIN part ON p_partkey = l_partkey
WHERE l_shipdate >= date '1996-03-01' AND l_shipdate < date '1996-03-01' + interval '1 month';

-- q15: The supplier that sold the most in a quarter.
WITH takings AS (
  SELECT l_suppkey AS seller, sum(l_extendedprice * (1 - l_discount)) AS sold
  FROM lineitem
  WHERE l_shipdate >= date '1997-01-01' AND l_shipdate < date '1997-01-01' + interval '3 months'
  GROUP BY l_suppkey)
SELECT s_suppkey, s_name, s_address, s_phone, sold
FROM takings JOIN supplier ON s_suppkey = seller
WHERE sold = (SELECT max(sold) FROM takings)
ORDER BY s_suppkey;

-- q16: How many suppliers without complaints offer each kind of part.
SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS sources
FROM part JOIN partsupp ON ps_partkey = p_partkey
WHERE p_brand <> 'Brand 32' AND p_type NOT LIKE 'LIGHT CAST%'
  AND p_size IN (2, 7, 11, 18, 26, 33, 41, 47)
  AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%late%refund%')
GROUP BY p_brand, p_type, p_size
ORDER BY sources DESC, p_brand, p_type, p_size;

-- q17: Yearly sales in lines far smaller than is usual for their part.
SELECT sum(l_extendedprice) / 7.0 AS yearly
FROM part JOIN lineitem ON l_partkey = p_partkey
WHERE p_brand = 'Brand 14' AND p_container = 'MID CRATE'
  AND l_quantity < (SELECT avg(usual.l_quantity) / 5 FROM lineitem usual WHERE usual.l_partkey = p_partkey);

-- q18: The largest orders, and who placed them.
SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) AS units
FROM orders
  JOIN customer ON c_custkey = o_custkey
  JOIN lineitem ON l_orderkey = o_orderkey
WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 270)
GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice
ORDER BY o_totalprice DESC, o_orderdate, o_orderkey
LIMIT 100;

-- q19: Sales that meet one of three sets of conditions, each of which repeats the join.
SELECT sum(l_extendedprice * (1 - l_discount)) AS net
FROM lineitem, part
WHERE (l_partkey = p_partkey AND l_shipmode IN ('AIR', 'COURIER') AND l_shipinstruct = 'SIGNATURE'
    AND p_brand = 'Brand 21' AND p_container IN ('TINY BAG', 'TINY BOX', 'TINY TUBE')
    AND p_size BETWEEN 1 AND 15 AND l_quantity BETWEEN 1 AND 15)
  OR (l_partkey = p_partkey AND l_shipmode IN ('AIR', 'COURIER') AND l_shipinstruct = 'SIGNATURE'
    AND p_brand = 'Brand 33' AND p_container IN ('MID BAG', 'MID BOX', 'MID CRATE')
    AND p_size BETWEEN 1 AND 25 AND l_quantity BETWEEN 10 AND 25)
  OR (l_partkey = p_partkey AND l_shipmode IN ('AIR', 'COURIER') AND l_shipinstruct = 'SIGNATURE'
    AND p_brand = 'Brand 52' AND p_container IN ('BIG BOX', 'BIG CRATE', 'BIG DRUM')
    AND p_size BETWEEN 1 AND 35 AND l_quantity BETWEEN 20 AND 35);

-- q20: A nation's suppliers that stock over half a year's shipments of certain parts.
SELECT s_name, s_address
FROM supplier JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'PERU'
  AND s_suppkey IN (
    SELECT ps_suppkey
    FROM partsupp
    WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'kelp%')
      AND ps_availqty > (
        SELECT sum(l_quantity) / 2
        FROM lineitem
        WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey
          AND l_shipdate >= date '1995-01-01' AND l_shipdate < date '1995-01-01' + interval '1 year'))
ORDER BY s_name;

-- q21: A nation's suppliers that alone were late for an order shared with others.
SELECT s_name, count(*) AS delays
FROM lineitem late
  JOIN orders ON o_orderkey = late.l_orderkey
  JOIN supplier ON s_suppkey = late.l_suppkey
  JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'FIJI' AND o_orderstatus = 'F' AND late.l_receiptdate > late.l_commitdate
  AND EXISTS (
    SELECT 1 FROM lineitem other
    WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey)
  AND NOT EXISTS (
    SELECT 1 FROM lineitem other
    WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey
      AND other.l_receiptdate > other.l_commitdate)
GROUP BY s_name
ORDER BY delays DESC, s_name
LIMIT 100;

-- q22: Customers with high balances and no orders, by dialling code.
SELECT code, count(*) AS customers, sum(c_acctbal) AS balance
FROM (
  SELECT substring(c_phone FROM 1 FOR 2) AS code, c_acctbal
  FROM customer
  WHERE substring(c_phone FROM 1 FOR 2) IN ('11', '14', '19', '22', '26', '28', '33')
    AND c_acctbal > (
      SELECT avg(c_acctbal) FROM customer
      WHERE c_acctbal > 0
        AND substring(c_phone FROM 1 FOR 2) IN ('11', '14', '19', '22', '26', '28', '33'))
    AND NOT EXISTS (SELECT 1 FROM orders WHERE o_custkey = c_custkey)
) dormant
GROUP BY code
ORDER BY code;
