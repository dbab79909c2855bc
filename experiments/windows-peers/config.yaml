# shared-slices on one core, against engines that get the whole input at once and every core.
family: windows
title: Window aggregates over 20 million events with 1,000 keys

workload:
  stream: {events: 20_000_000, keys: 1000}
  query:
    window: {size: 100_000, slide: 100_000}
    by: key
    aggregates: [count(*), sum(value), min(value), max(value)]

algorithms:
  - shared-slices
  - duckdb                        # each peer's formulations are timed first, and the fastest is kept
  - polars
  - bytewax: {most_events: 100_000}
baseline: duckdb

sweep:
  - workload.query.window.size: [100_000, 1_000_000, 10_000_000]     # 1, 10 and 100 slides; 100 events a key in each
  - workload.query.window.slide: [10_000]                            # 10 and 100 slides, with ten times the results
    workload.query.window.size: [100_000, 1_000_000]
  - workload.stream.events: [100_000]                                # short enough for Bytewax
    workload.query.window.size: [1_000_000]

table: [service_rate, rss_bytes]
display:
  workload.query.window.size: Window size
  workload.query.window.slide: Slide
  workload.stream.events: Events
  duckdb: DuckDB
  polars: Polars
  bytewax: Bytewax
plots:
  - kind: bar
    x: workload.query.window.size
    y: service_rate
    where: {workload.stream.events: 20_000_000}
    algorithms: [shared-slices, duckdb, polars]

claims:
  - text: Twice the fastest peer on 10 and 100 slides of 100,000
    algorithm: shared-slices
    versus: [duckdb, polars, bytewax]
    where: {workload.query.window.slide: 100_000, workload.query.window.size: [1_000_000, 10_000_000]}
    at_least: 2
  - text: Twice the fastest peer on 10 and 100 slides of 10,000
    algorithm: shared-slices
    versus: [duckdb, polars]
    where: {workload.query.window.slide: 10_000}
    at_least: 2
  - text: No slower than DuckDB on tumbling windows
    algorithm: shared-slices
    versus: duckdb
    where: {workload.query.window.slide: 100_000, workload.query.window.size: 100_000}
    at_least: 1

quick:
  workload.stream.events: 99_000
  workload.stream.keys: 100
