name: semistream-latency
family: semistream
seed: 1
repetitions: 6
timeout: 600
title: Latency of semi-stream joins at a set rate
workload:
  relation: {rows: 500000, row_bytes: 120, keys: sparse, rows_per_key: 1}
  stream: {seconds: 0.15, arrivals: poisson, burst_period_seconds: 0.04, tuple_bytes: 20, zipf: 0.0, hot_keys: scattered,
    drift: 0.0, absent: 0.0, burst_share: 0.1, latency_percentile: 99.0}
  how: inner
memory: 5%
algorithms:
- index-lookup: {label: index-lookup}
- meshjoin: {read_ahead: true, label: meshjoin}
- rangemesh: {read_ahead: auto, label: rangemesh}
sweep:
- workload.stream.rate: [2000, 20000, 200000, 1000000]
- workload.stream.rate: [200000]
  workload.stream.arrivals: [steady, bursty]
- workload.stream.latency_bound_seconds: [0.1]
display: {workload.stream.rate: Arrivals (tuples/s), workload.stream.arrivals: Pattern, workload.stream.latency_bound_seconds: Bound
    on p99 (s), index-lookup: index lookup, meshjoin: MESHJOIN, rangemesh: RangeMesh}
table: [latency_p50_seconds, latency_p99_seconds, sustainable_rate, service_rate]
plots:
- name: latency
  x: workload.stream.rate
  y: latency_p99_seconds
  beside: latency_p50_seconds
  where:
    workload.stream.rate: [2000, 20000, 200000, 1000000]
    workload.stream.arrivals: poisson
- name: patterns
  kind: cdf
  panels: workload.stream.arrivals
  where: {workload.stream.rate: 200000}
- name: sustainable
  y: sustainable_rate
  beside: service_rate
  where: {workload.stream.latency_bound_seconds: 0.1}
claims:
- name: lookups
  text: On a slow stream, index lookups answer ten times sooner than a cyclic scan
  metric: latency_p50_seconds
  algorithm: index-lookup
  versus: meshjoin
  at_most: 0.1
  where: {workload.stream.rate: 2000}
- name: slow-stream
  text: On a slow stream, rangemesh answers within twice the time of index lookups
  metric: latency_p50_seconds
  algorithm: rangemesh
  versus: index-lookup
  at_most: 2
  where: {workload.stream.rate: 2000}
- name: sustainable
  text: Within a p99 of 100 ms, rangemesh sustains the highest rate
  metric: sustainable_rate
  algorithm: rangemesh
  versus: [meshjoin, index-lookup]
  at_least: 1
  where: {workload.stream.latency_bound_seconds: 0.1}
device: direct
