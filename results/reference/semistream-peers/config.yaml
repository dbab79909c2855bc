name: semistream-peers
family: semistream
seed: 1
repetitions: 6
timeout: 600
title: RangeMesh against DuckDB, Polars, SQLite and LMDB
workload:
  relation: {rows: 3500000, row_bytes: 120, keys: sparse, rows_per_key: 1}
  stream: {seconds: 0.15, tuple_bytes: 20, hot_keys: scattered, drift: 0.0, absent: 0.0, arrivals: steady, burst_period_seconds: 0.1,
    burst_share: 0.1, latency_percentile: 99.0}
  how: inner
memory: 10%
algorithms:
- rangemesh: {read_ahead: auto, label: rangemesh}
- duckdb: {batch_rows: 320000, held: true, label: duckdb}
- sqlite: {batch_rows: 850000, held: true, label: sqlite}
- duckdb: {held: false, label: duckdb-unlimited}
- polars: {label: polars}
- lmdb: {label: lmdb}
baseline: duckdb
sweep:
  workload.stream.zipf: [0, 1]
display: {workload.stream.zipf: Zipf exponent, rangemesh: RangeMesh, duckdb: DuckDB, sqlite: SQLite, duckdb-unlimited: DuckDB
    (no limit), polars: Polars, lmdb: LMDB}
table: [service_rate, rss_bytes, prepare_seconds]
plots:
- {name: rate, kind: bar, x: workload.stream.zipf}
- {name: memory, kind: bar, x: workload.stream.zipf, y: rss_bytes, log_y: true}
claims:
- name: held
  text: RangeMesh is 5 times as fast as any peer that is held to the same memory
  algorithm: rangemesh
  versus: [duckdb, sqlite]
  at_least: 5
- {name: duckdb, text: RangeMesh is 5 times as fast as DuckDB in the same memory, algorithm: rangemesh, versus: duckdb, at_least: 5}
- name: unlimited
  text: RangeMesh is twice as fast as any peer that is not held to the memory
  algorithm: rangemesh
  versus: [duckdb-unlimited, polars, lmdb]
  at_least: 2
- {name: duckdb-memory, text: DuckDB stays within the memory, algorithm: duckdb, metric: rss_bytes, at_most: 46000000}
- {name: sqlite-memory, text: SQLite stays within the memory, algorithm: sqlite, metric: rss_bytes, at_most: 46000000}
- {name: own-memory, text: RangeMesh stays within the memory, algorithm: rangemesh, metric: rss_bytes, at_most: 46000000}
device: direct
