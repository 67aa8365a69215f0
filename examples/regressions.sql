-- Which build regressed? Run it with DuckDB in the folder that holds runs/, one Parquet export for each build.
WITH totals AS (
    SELECT trace_id, name, sum(dur_ns) AS total_ns
    FROM 'runs/*/slices.parquet'
    GROUP BY trace_id, name
), steps AS (
    SELECT trace_id, name, lag(total_ns) OVER (PARTITION BY name ORDER BY trace_id) AS before_ns, total_ns
    FROM totals
)
SELECT * FROM steps WHERE total_ns > 1.1 * before_ns ORDER BY total_ns - before_ns DESC
