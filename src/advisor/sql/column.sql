-- Counts one column of `sample`, or gives no row if that is empty. `few` is a part of the sample.
(WITH keyed AS NOT MATERIALIZED (
   SELECT {hash} AS hash, key, page FROM (SELECT {key} AS key, page FROM sample) AS named
 ), value AS MATERIALIZED (
   SELECT hash, sum(rows)::int8 AS rows, count(*) AS pages
   FROM (SELECT hash, count(*)::int AS rows FROM keyed GROUP BY hash, page) AS sighting GROUP BY hash
 ), heaviest AS MATERIALIZED (
   SELECT * FROM value ORDER BY rows DESC LIMIT {listed}
 )
 SELECT {position} AS position, sum(rows) AS rows, count(*) AS distinct_values,
        count(*) FILTER (WHERE pages = 1) AS lone_values, sum(pages) AS sightings,
        (SELECT json_agg(json_build_array(hash, rows, pages) ORDER BY rows DESC) FROM heaviest) AS heaviest,
        (SELECT CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN regexp_replace(shown, '[^ -~]', '?', 'g')
                     ELSE shown END
         FROM (SELECT left(key::text, 40) COLLATE "C" FROM keyed
               WHERE hash = (SELECT hash FROM heaviest ORDER BY rows DESC LIMIT 1) LIMIT 1) AS top (shown)
        ) AS top_value,
        (SELECT coalesce(corr(turn, standing), 0)
         FROM (SELECT turn, percent_rank() OVER (PARTITION BY part ORDER BY {order}) AS standing FROM few) AS ranked
         HAVING count(*) FILTER (WHERE turn > 0) >= 20) AS rise,
        (SELECT coalesce(avg(({is_long})::int), 0) FROM few) AS long_share
 FROM value HAVING count(*) > 0)
