name: aggregates-blocking
family: aggregates
seed: 1
repetitions: 6
timeout: 600
title: Memory and time to first result, blocking against non-blocking
workload:
  groups: 100
  size: 100
  zipf: 0.0
  arguments: []
  batch_rows: 16384
algorithms:
- compiled: {label: compiled}
sweep:
  workload.aggregate: [mean, block-mean, median, block-median]
  workload.rows: [200000, 600000, 1800000]
display: {workload.aggregate: Aggregate, workload.rows: Rows, mean: Mean (blocking), median: Median (blocking), block-mean: Mean
    of each 100, block-median: Median of each 100}
table: [first_result_seconds, first_result_rows, state_bytes, service_rate]
plots:
- {name: first-result, x: workload.rows, y: first_result_seconds, panels: workload.aggregate, log_y: true}
- {name: memory, x: workload.rows, y: state_bytes, panels: workload.aggregate, log_y: true}
claims:
- name: blocking-waits
  text: A blocking aggregate's time to its first result grows with its input, at least threefold for nine times the rows
  algorithm: compiled
  metric: first_result_seconds
  where:
    workload.aggregate: [mean, median]
    workload.rows: 1800000
  versus_where: {workload.rows: 200000}
  at_least: 3
- name: non-blocking-does-not
  text: A non-blocking aggregate's time to its first result grows by less than half
  algorithm: compiled
  metric: first_result_seconds
  where:
    workload.aggregate: [block-mean, block-median]
    workload.rows: 1800000
  versus_where: {workload.rows: 200000}
  at_most: 1.5
- name: mean-is-small
  text: Blocking itself costs no memory, as the two means keep the same
  algorithm: compiled
  metric: state_bytes
  where: {workload.aggregate: mean}
  versus_where: {workload.aggregate: block-mean}
  at_most: 1.1
- name: median-grows
  text: The blocking median's memory grows with its input, at least fivefold for nine times the rows
  algorithm: compiled
  metric: state_bytes
  where: {workload.aggregate: median, workload.rows: 1800000}
  versus_where: {workload.rows: 200000}
  at_least: 5
- name: block-median-is-bounded
  text: The non-blocking median's memory does not grow
  algorithm: compiled
  metric: state_bytes
  where: {workload.aggregate: block-median, workload.rows: 1800000}
  versus_where: {workload.rows: 200000}
  at_most: 1.1
