name: views-peers
family: views
seed: 1
repetitions: 6
timeout: 600
title: A four-table outer join of TPC-H against a full refresh
workload:
  tpch: {scale: 1}
  changes: {rows: 1000, transactions: 120, inserts: 1.0, deletes: 1.0, updates: 1.0}
  seconds: 2
algorithms:
- counting: {label: counting}
- duckdb: {label: duckdb}
baseline: duckdb
sweep:
  workload.changes.tables: [all, part]
display: {workload.changes.tables: Changed tables, duckdb: DuckDB}
table: [service_rate, transaction_seconds, transaction_p99_seconds, rss_bytes]
plots:
- {x: workload.changes.tables, y: service_rate, log_y: true}
claims:
- {text: At least 200 times DuckDB's full refresh, algorithm: counting, versus: duckdb, at_least: 200}
- {text: In under 6 GB, metric: rss_bytes, algorithm: counting, at_most: 6000000000}
tolerance: 1.0e-09
