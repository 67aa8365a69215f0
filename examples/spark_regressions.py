"""The job of regressions.sql on Spark, with `agent convert` as its map step.

    spark-submit --master 'local[2]' spark_regressions.py OUT TRACE...

A trace's file name is its id. On a cluster, every worker needs `agent` on its PATH, and the same view of the files.
"""

import subprocess
import sys
from pathlib import Path

from pyspark.sql import SparkSession


def convert(trace: Path, out: Path) -> None:
    command = ["agent", "convert", str(trace), "--to", "parquet", "--trace-id", trace.stem]
    subprocess.run([*command, "-o", str(out / trace.stem)], check=True)


def main() -> None:
    out, *traces = (Path(argument).resolve() for argument in sys.argv[1:])
    spark = SparkSession.builder.appName("regressions").getOrCreate()
    spark.sparkContext.parallelize(traces, len(traces)).foreach(lambda trace: convert(trace, out))

    spark.read.parquet(*map(str, out.glob("*/slices.parquet"))).createOrReplaceTempView("slices")
    query = Path(__file__).with_name("regressions.sql").read_text()
    query = query.replace("'runs/*/slices.parquet'", "slices").replace("DOUBLE[]", "ARRAY<DOUBLE>")
    spark.sql(query).show(truncate=False)


if __name__ == "__main__":
    main()
