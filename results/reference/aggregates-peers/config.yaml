name: aggregates-peers
family: aggregates
seed: 1
repetitions: 6
timeout: 600
title: Compiled SQL aggregates against Python classes in SQLite, on 1,000 groups
workload:
  rows: 1000000
  groups: 1000
  size: 100
  zipf: 0.0
  arguments: []
  batch_rows: 16384
algorithms:
- compiled: {label: compiled}
- sqlite: {presorted: false, label: sqlite}
- sqlite: {presorted: true, label: sqlite-presorted}
baseline: sqlite
sweep:
  workload.aggregate: [mean, block-mean, window-sum, window-min, rising-run]
display: {workload.aggregate: Aggregate, sqlite: SQLite, sqlite-presorted: SQLite (presorted)}
table: [service_rate, prepare_seconds, rss_bytes]
plots:
- {name: rate, kind: bar, x: workload.aggregate, y: service_rate, log_y: true, size: page}
claims:
- {name: twenty, text: 'On rows in order of arrival, compiled is at least 20 times as fast as the same aggregate as a class
    in SQLite', algorithm: compiled, versus: sqlite, at_least: 20}
- {name: twenty-presorted, text: It is also 20 times as fast when SQLite's rows are sorted by key before the clock starts,
  algorithm: compiled, versus: sqlite-presorted, at_least: 20}
