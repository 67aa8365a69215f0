-- Which build regressed? Run it with DuckDB in the folder that holds runs/, one Parquet export for each build.
WITH totals AS (
    SELECT trace_id, name, sum(dur_ns) AS total_ns
    FROM 'runs/*/slices.parquet'
    GROUP BY trace_id, name
), numbered AS (
    -- An id is text, in which 10 comes before 9. So builds are ordered by the numbers in their ids, from left to right.
    SELECT *, CAST(regexp_extract_all(trace_id, '([0-9]+)', 1) AS DOUBLE[]) AS numbers
    FROM totals
), steps AS (
    SELECT trace_id, name, lag(total_ns) OVER (PARTITION BY name ORDER BY numbers, trace_id) AS before_ns, total_ns
    FROM numbered
)
SELECT * FROM steps WHERE total_ns > 1.1 * before_ns ORDER BY total_ns - before_ns DESC
