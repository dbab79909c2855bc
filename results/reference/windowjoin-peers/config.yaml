name: windowjoin-peers
family: windowjoin
seed: 1
repetitions: 6
timeout: 600
title: The sub-window join against DuckDB, on windows of 10 slides
workload:
  streams: 2
  duration: 2000000
  window: {size: 1000, slide: 100, kind: time, offset: 0}
  how: inner
  match: id
  zipf: 0.0
  lag: 0
  ahead_rows: 1000000
  batch_rows: 32768
algorithms:
- subwindow: {label: subwindow}
- duckdb: {label: duckdb}
baseline: duckdb
sweep:
- workload.window.size: [1000]
  workload.window.slide: [100]
  workload.keys: [1000, 10000]
- workload.window.size: [100000]
  workload.window.slide: [10000]
  workload.keys: [100000, 1000000]
- workload.window.size: [10]
  workload.window.slide: [1]
  workload.keys: [100]
display: {workload.window.size: Window (rows), workload.window.slide: Slide (rows), workload.keys: Keys, duckdb: DuckDB}
table: [service_rate, output_rate, rss_bytes]
plots:
- name: rate
  kind: bar
  x: workload.keys
  panels: [workload.window.size, workload.window.slide]
claims:
- name: twice
  text: With slides of 100 rows or more, subwindow on one core is at least twice as fast as DuckDB on all
  algorithm: subwindow
  versus: duckdb
  at_least: 2
  where:
    workload.window.size: [1000, 100000]
- name: twice-by-the-row
  text: With a slide of one row, subwindow on one core is at least twice as fast as DuckDB on all
  algorithm: subwindow
  versus: duckdb
  at_least: 2
  where: {workload.window.size: 10}
