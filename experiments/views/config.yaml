# What does a transaction cost, from one row to most of the table, and when is recomputing the view cheaper?
family: views
title: Full against delta maintenance of a four-table outer join

workload:
  tpch: {scale: 0.02}     # 120,000 line items
  seconds: 0.1

algorithms: [recompute, griffin-kumar, larson-zhou, term-delta, counting]
baseline: recompute

sweep:
  - workload.changes.tables: [lineitem]
    workload.changes.rows: [1, 100, 1000, 10_000, 60_000, 100_000]
  - workload.changes.tables: [orders, customer, part]
    workload.changes.rows: [100]

quick:
  workload.seconds: 0.03
  sweep:
    - {workload.changes.tables: [lineitem], workload.changes.rows: [1, 100, 60_000]}
    - {workload.changes.tables: [part], workload.changes.rows: [100]}

display:
  workload.changes.rows: Changed rows per transaction
  workload.changes.tables: Changed table
  griffin-kumar: Griffin–Kumar
  larson-zhou: Larson–Zhou
table: [transaction_seconds, rows_read, state_bytes]

plots:
  - {name: cost, x: workload.changes.rows, y: transaction_seconds, where: {workload.changes.tables: lineitem}}
  - {name: reads, x: workload.changes.rows, y: rows_read, where: {workload.changes.tables: lineitem}}
  - name: tables
    x: workload.changes.tables
    y: transaction_seconds
    where: {workload.changes.rows: 100}
    algorithms: [griffin-kumar, larson-zhou, term-delta, counting]

claims:
  - text: term-delta costs less than griffin-kumar
    source: Zou, Jia and Pan, 2011
    metric: transaction_seconds
    algorithm: term-delta
    versus: griffin-kumar
    at_most: 1
  - text: term-delta costs less than larson-zhou
    source: Zou, Jia and Pan, 2011
    metric: transaction_seconds
    algorithm: term-delta
    versus: larson-zhou
    at_most: 1
  - text: Recomputing is cheaper than any delta once half the table changes
    metric: transaction_seconds
    algorithm: recompute
    versus: [griffin-kumar, larson-zhou, term-delta, counting]
    where: {workload.changes.rows: 60_000}
    at_most: 1
