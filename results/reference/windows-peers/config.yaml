name: windows-peers
family: windows
seed: 1
repetitions: 6
timeout: 600
title: Window aggregates over 20 million events with 1,000 keys
workload:
  stream: {events: 20000000, keys: 1000, key_type: dense, zipf: 0.0, turnover: 0.0, values: 1000, value_type: integer, ties: 0.0,
    disorder: 0, time: time, op: op, shuffle_ties: false}
  query:
    window: {size: 100000, slide: 100000, kind: time, offset: 0}
    by: key
    aggregates: [count(*), sum(value), min(value), max(value)]
    columns: []
    variants: 1
  queries: []
  keep_late: false
  batch_rows: 262144
algorithms:
- shared-slices: {label: shared-slices}
- duckdb: {label: duckdb}
- polars: {label: polars}
- bytewax: {most_events: 100000, label: bytewax}
baseline: duckdb
sweep:
- workload.query.window.size: [100000, 1000000, 10000000]
- workload.query.window.slide: [10000]
  workload.query.window.size: [100000, 1000000]
- workload.stream.events: [100000]
  workload.query.window.size: [1000000]
table: [service_rate, rss_bytes]
display: {workload.query.window.size: Window size, workload.query.window.slide: Slide, workload.stream.events: Events, duckdb: DuckDB,
  polars: Polars, bytewax: Bytewax}
plots:
- kind: bar
  x: workload.query.window.size
  y: service_rate
  where: {workload.stream.events: 20000000}
  algorithms: [shared-slices, duckdb, polars]
claims:
- text: Twice the fastest peer on 10 and 100 slides of 100,000
  algorithm: shared-slices
  versus: [duckdb, polars, bytewax]
  where:
    workload.query.window.slide: 100000
    workload.query.window.size: [1000000, 10000000]
  at_least: 2
- text: Twice the fastest peer on 10 and 100 slides of 10,000
  algorithm: shared-slices
  versus: [duckdb, polars]
  where: {workload.query.window.slide: 10000}
  at_least: 2
- text: No slower than DuckDB on tumbling windows
  algorithm: shared-slices
  versus: duckdb
  where: {workload.query.window.slide: 100000, workload.query.window.size: 100000}
  at_least: 1
tolerance: 1.0e-09
