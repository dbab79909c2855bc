name: views
family: views
seed: 1
repetitions: 6
timeout: 600
title: Full against delta maintenance of a four-table outer join
workload:
  tpch: {scale: 0.02}
  seconds: 0.1
  changes: {inserts: 1.0, deletes: 1.0, updates: 1.0}
algorithms:
- recompute: {label: recompute}
- griffin-kumar: {label: griffin-kumar}
- larson-zhou: {label: larson-zhou}
- term-delta: {label: term-delta}
- counting: {label: counting}
baseline: recompute
sweep:
- workload.changes.tables: [lineitem]
  workload.changes.rows: [1, 100, 1000, 10000, 60000, 100000]
- workload.changes.tables: [orders, customer, part]
  workload.changes.rows: [100]
display: {workload.changes.rows: Changed rows per transaction, workload.changes.tables: Changed table, griffin-kumar: Griffin–Kumar,
  larson-zhou: Larson–Zhou}
table: [transaction_seconds, rows_read, state_bytes]
plots:
- name: cost
  x: workload.changes.rows
  y: transaction_seconds
  where: {workload.changes.tables: lineitem}
- name: reads
  x: workload.changes.rows
  y: rows_read
  where: {workload.changes.tables: lineitem}
- name: tables
  x: workload.changes.tables
  y: transaction_seconds
  where: {workload.changes.rows: 100}
  algorithms: [griffin-kumar, larson-zhou, term-delta, counting]
claims:
- {text: term-delta costs less than griffin-kumar, source: 'Zou, Jia and Pan, 2011', metric: transaction_seconds, algorithm: term-delta,
  versus: griffin-kumar, at_most: 1}
- {text: term-delta costs less than larson-zhou, source: 'Zou, Jia and Pan, 2011', metric: transaction_seconds, algorithm: term-delta,
  versus: larson-zhou, at_most: 1}
- text: Recomputing is cheaper than any delta once half the table changes
  metric: transaction_seconds
  algorithm: recompute
  versus: [griffin-kumar, larson-zhou, term-delta, counting]
  where: {workload.changes.rows: 60000}
  at_most: 1
tolerance: 1.0e-09
