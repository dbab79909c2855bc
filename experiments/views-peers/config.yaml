# Delta maintenance against DuckDB's full refresh. Pathway needs minutes to load this scale: see views-pathway.
family: views
title: A four-table outer join of TPC-H against a full refresh

workload:
  tpch: {scale: 1}
  changes: {rows: 1000, transactions: 120}
  seconds: 2     # three or four of DuckDB's refreshes

algorithms: [counting, duckdb]
baseline: duckdb

sweep:
  workload.changes.tables:
    - all     # in proportion to their sizes
    - part    # a hard case: each part has 30 rows in the view

display:
  workload.changes.tables: Changed tables
  duckdb: DuckDB
table: [service_rate, transaction_seconds, transaction_p99_seconds, rss_bytes]
plots:
  - {x: workload.changes.tables, y: service_rate, log_y: true}

claims:
  - {text: At least 200 times DuckDB's full refresh, algorithm: counting, versus: duckdb, at_least: 200}
  - {text: In under 6 GB, metric: rss_bytes, algorithm: counting, at_most: 6_000_000_000}

quick:
  workload.tpch.scale: 0.1
